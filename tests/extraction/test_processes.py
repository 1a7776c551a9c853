"""Extraction by several processes, on one command or on several that share a cache."""

import os
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import faceage
from faceage.extraction.predict import WithinMemory
from tests.matchers.samples import facenet


@pytest.fixture
def embed(few_photos, tmp_path):
    """The words of an `embed` of eleven images."""
    pd.read_csv(few_photos).head(11).to_csv(few_photos, index=False)
    matcher = [*facenet.overrides(tmp_path), "matcher.precision=float32"]
    return ["embed", f"data.path={few_photos}", *matcher, "device=cpu", "loader.batch_size=4"]


def cached_rows(cache, kind):
    """The number of rows in each file of a kind."""
    return sorted(len(np.load(file)["digests"]) for file in (cache / kind).glob("*/*.npz"))


def start(words, **variables):
    return subprocess.Popen([sys.executable, "-m", "faceage", *words], env=os.environ | variables)


@pytest.mark.slow
@pytest.mark.parametrize("started_by", ["faceage", "srun"])
def test_two_processes_embed_each_image_once_and_as_one_does(
    faceage_command, embed, tmp_path, started_by
):
    faceage_command(*embed, "out=one", "cache=cache-one")
    words = [*embed, "out=two", "cache=cache-two"]
    if started_by == "faceage":
        processes = [start([*words, "trainer.devices=2"])]
    else:
        with socket.create_server(("127.0.0.1", 0)) as free:
            meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
        job = meeting | {
            "SLURM_NTASKS": "2",
            "SLURM_STEP_NUM_TASKS": "2",
            "SLURM_NTASKS_PER_NODE": "1",
            "SLURM_LOCALID": "0",
        }
        processes = [
            start([*words, "trainer.num_nodes=2"], SLURM_PROCID=n, SLURM_NODEID=n, **job)
            for n in "01"
        ]
    assert [process.wait(200) for process in processes] == [0] * len(processes)
    one, two = (np.load(tmp_path / name / "embeddings.npy") for name in ("one", "two"))
    np.testing.assert_allclose(two, one, atol=1e-3)
    assert sum(cached_rows(tmp_path / "cache-two", "templates")) == 11
    assert max(cached_rows(tmp_path / "cache-two", "templates")) <= 6


@pytest.mark.slow
def test_runs_that_share_a_cache_detect_each_image_once(embed, tmp_path):
    shared = [*embed, f"cache={tmp_path / 'cache'}"]
    processes = [
        start([*shared, f"matcher.crop.margin={margin}", f"out={tmp_path / margin}"])
        for margin in ("0", "14")
    ]
    assert [process.wait(200) for process in processes] == [0, 0]
    assert sum(cached_rows(tmp_path / "cache", "faces")) == 11
    assert sum(cached_rows(tmp_path / "cache", "templates")) == 22


def test_a_batch_is_halved_until_it_fits():
    sizes = []

    def double(batch):
        sizes.append(len(batch))
        if len(batch) > 3:
            raise torch.OutOfMemoryError
        return 2 * batch

    assert WithinMemory(double)(np.arange(13)) == list(range(0, 26, 2))
    assert sizes == [13, 6, 3, 3, 3, 3, 1]


@pytest.mark.gpu
def test_a_batch_is_halved_when_cuda_memory_runs_out():
    row = torch.cuda.mem_get_info()[0] // 3

    def greedy(batch):
        torch.empty(len(batch) * row, dtype=torch.uint8, device="cuda")
        return batch

    assert WithinMemory(greedy)(list(range(8))) == list(range(8))


@pytest.mark.gpu
def test_cuda_embeddings_match_the_cpus(few_photos, real_weights, tmp_path):
    data, matcher = faceage.Manifest(few_photos), faceage.FaceNet(str(real_weights))
    runs = [
        faceage.embed(data, matcher, device=name, out=tmp_path / name, cache=tmp_path)
        for name in ("cpu", "cuda")
    ]
    assert np.vecdot(*(np.load(run.folder / "embeddings.npy") for run in runs)).min() > 0.995
