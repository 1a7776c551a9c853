"""`auto` takes only hardware that works, float32 is exact, and private operators may vanish."""

import numpy as np
import pandas as pd
import pytest
import torch

import faceage
from faceage import devices as choice
from faceage.devices import resolve_device
from faceage.networks import fast_paths as fusion
from faceage.networks.fast_paths import full_float32
from faceage.scores import scorer as scorers
from faceage.scores.impostors import summarize
from faceage.scores.pairs import AllPairs
from faceage.scores.scorer import VectorScorer
from faceage.scores.screening import ScreeningScorer
from tests.matchers.samples.facenet import random_network

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="it pretends to have a bad GPU")


def broken(*_, **__):
    raise RuntimeError("not supported here")


@without_gpu
def test_a_gpu_that_is_counted_but_cannot_run_is_not_taken(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert resolve_device("auto") == "cpu"
    assert "Device: cpu, because the GPU failed a trial: " in capsys.readouterr().err
    with pytest.raises(faceage.FaceageError, match=r"failed a trial.*device=cpu"):
        resolve_device("cuda")


def test_a_gpu_that_passes_is_taken(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(choice, "_own_gpu", lambda: "cpu")  # the trial's work runs there
    assert resolve_device("auto") == "cuda"
    assert capsys.readouterr().err == "Device: cuda\n"


@pytest.mark.gpu
def test_a_real_gpu_passes():
    assert resolve_device("auto") == "cuda"


@without_gpu
def test_mps_is_taken_only_when_asked(monkeypatch):
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    monkeypatch.setattr(choice, "trial_failure", lambda device: "")
    assert (resolve_device("auto"), resolve_device("mps")) == ("cpu", "mps")


class Flags(faceage.ImageMatcher, faceage.VectorMatcher):
    """Its template says whether TF32 was off while it was made."""

    crop = faceage.Crop(8, 8)

    def extractor(self, device):
        def extract(crops):
            settings = [torch.backends.cudnn.conv.fp32_precision == "ieee"]
            settings.append(not torch.backends.cuda.matmul.allow_tf32)
            return np.tile(np.array([1, *settings], float), (len(crops), 1))

        return extract


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="it needs torch 2.9")
@pytest.mark.parametrize("style", ["none", "older", "newer"])
def test_tf32_is_off_during_a_run_and_the_users_setting_comes_back(few_photos, tmp_path, style):
    def state():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision

    with full_float32():  # so that this test's settings do not outlive it
        torch.backends.cudnn.conv.fp32_precision = "tf32"
        if style == "older":
            torch.set_float32_matmul_precision("high")
        elif style == "newer":
            torch.backends.cuda.matmul.fp32_precision = "tf32"
        before, places = state(), {"out": tmp_path / "run", "cache": tmp_path / "cache"}
        run = faceage.embed(faceage.Manifest(few_photos), Flags(), device="cpu", **places)
        assert state() == before
    assert np.load(run.folder / "embeddings.npy").all()
    assert run.config["device"] == "cpu"


@pytest.mark.parametrize("fault", ["missing", "raises", "wrong"])
def test_thresholds_do_without_the_integer_product(monkeypatch, fault):
    vectors = np.random.default_rng(0).choice([-1.0, 1.0], (300, 64)).astype(np.float32)
    subjects, matcher = pd.Series(np.arange(300) // 5), faceage.Eigenfaces(metric="cosine")
    monkeypatch.setattr(scorers, "WORTH_SCREENING", 0)
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: True)
    under_way = ScreeningScorer(matcher, vectors, "cpu")
    if fault == "missing":
        monkeypatch.delattr(torch, "_int_mm")
    else:
        monkeypatch.setattr(
            torch, "_int_mm", broken if fault == "raises" else lambda a, b, **_: a @ b
        )
    tried = [scorers.scorer(matcher, vectors, "cpu"), *([under_way] if fault == "raises" else [])]
    expected = summarize(AllPairs(subjects, VectorScorer(matcher, vectors)), 0.01).tail.tally
    for scorer in tried:
        tally = summarize(AllPairs(subjects, scorer), 0.01).tail.tally
        np.testing.assert_array_equal(tally.at_least, expected.at_least)


@pytest.fixture(scope="module")
def facenet(tmp_path_factory):
    """Random weights, crops, and the templates that the plain network gives."""
    network, file = random_network(), tmp_path_factory.mktemp("weights") / "random.pt"
    torch.save(network.state_dict(), file)
    crops = np.random.default_rng(0).integers(256, size=(2, 160, 160, 3), dtype=np.uint8)
    with torch.no_grad():
        return str(file), crops, network((torch.tensor(crops).permute(0, 3, 1, 2) - 127.5) / 128)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (torch.cpu, "_is_avx2_supported"),
        (torch.cpu, "_is_avx512_bf16_supported"),
        (torch.ops.mkldnn, "_reorder_convolution_weight"),
        (torch.ops.mkldnn, "_convolution_pointwise"),
        (torch.ops.mkldnn, "_convolution_pointwise_"),
    ],
)
@pytest.mark.slow
def test_facenet_does_without_each_private_call(facenet, monkeypatch, cache, owner, name):
    file, crops, expected = facenet
    monkeypatch.setattr(owner, name, broken, raising=False)
    precision = "auto" if "bf16" in name else "float32"
    matcher = faceage.FaceNet(file, precision)
    if precision == "auto":
        matcher = matcher.with_precision(cache, "cpu", crops)
    np.testing.assert_allclose(matcher.extractor("cpu")(crops), expected, atol=2e-4)


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability()[:3] != "AVX", reason="it needs AVX2")
def test_the_fused_path_passes_its_trial():
    assert fusion.can_fuse(torch.float32)
