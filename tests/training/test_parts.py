"""The age head, the augmentation, the batches, the schedule and the validation figure."""

import pickle
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from faceage.devices import Devices
from faceage.errors import FaceageError
from faceage.training.data import CropsDataModule, Examples
from faceage.training.module import FMRS, AgeHead, augment, schedule, verification
from faceage.training.settings import Augmentation, Training

STILL = Augmentation(*[0.0] * len(fields(Augmentation)))


def test_the_age_head_descends_its_loss_and_the_embedding_climbs_it():
    torch.manual_seed(0)
    head, embeddings, ages = AgeHead(8), torch.randn(6, 8, requires_grad=True), torch.randn(6)
    ages[0] = torch.nan
    guesses = head.layers(8**0.5 * embeddings / embeddings.norm(dim=1, keepdim=True))[1:, 0]
    plain, loss = torch.nn.functional.huber_loss(guesses, ages[1:]), head(embeddings, ages, 0.3)
    (ours, own), (theirs, other) = (
        torch.autograd.grad(value, [embeddings, head.layers[0].weight]) for value in (loss, plain)
    )
    torch.testing.assert_close([loss, ours, own], [plain, -0.3 * theirs, other])
    assert head(embeddings, torch.full((6,), torch.nan), 1) == 0


def test_augmentation_can_do_nothing_or_only_mirror():
    pixels = 255 * torch.rand(3, 3, 12, 8)
    np.testing.assert_allclose(augment(pixels, STILL), pixels, atol=1e-3)
    np.testing.assert_allclose(augment(pixels, replace(STILL, flip=1)), pixels.flip(3), atol=1e-3)


@pytest.mark.parametrize("name", [field.name for field in fields(Augmentation)])
def test_each_augmentation_changes_copies_differently(name):
    torch.manual_seed(0)
    copies = (255 * torch.rand(1, 3, 12, 8)).expand(16, -1, -1, -1)
    changed = augment(copies, replace(STILL, **{name: 0.5}))
    assert changed.std(dim=0).mean() > 0.5
    assert 0 <= changed.min() <= changed.max() <= 255


def test_rotation_keeps_a_disk_round_in_a_tall_crop():
    y, x = np.mgrid[-29.5:30, -14.5:15]
    disk = torch.tensor(255 * np.exp(-(x**2 + y**2) / 50)).float().expand(4, 3, -1, -1)
    np.testing.assert_allclose(augment(disk, replace(STILL, rotation_degrees=90)), disk, atol=6)


@given(subjects=st.integers(4, 20), each=st.integers(2, 5), processes=st.sampled_from([1, 2, 4]))
def test_an_epoch_shows_each_training_image_once_whatever_the_devices(subjects, each, processes):
    images = pd.DataFrame({"subject": [f"s{n}" for n in range(subjects)] * each, "age": np.nan})
    data = CropsDataModule(np.zeros(len(images)), images, Training(batch_size=8), 0, processes)
    size = len(data.training)
    steps = [[data.positions(step, rank) for rank in range(processes)] for step in range(size)]
    epochs = np.transpose(steps, (0, 2, 1)).reshape(8, size)
    assert (np.sort(epochs) == data.training).all()
    assert len(np.unique(epochs, axis=0)) > 1
    assert not set(images["subject"][data.training]) & set(images["subject"][data.validation])
    assert set(data.examples[data.training].subjects.tolist()) == set(range(data.subjects))


def test_mapped_crops_go_to_another_process_by_name(tmp_path):
    crops = np.random.default_rng(0).integers(256, size=(50, 32, 32, 3), dtype=np.uint8)
    np.save(tmp_path / "crops.npy", crops)
    mapped, labels, at = np.load(tmp_path / "crops.npy", mmap_mode="c"), np.arange(50), np.r_[3, 1]
    whole, part = (pickle.dumps(Examples(own, labels, labels)) for own in (mapped, mapped[10:]))
    assert len(whole) < crops.nbytes / 50
    np.testing.assert_array_equal(pickle.loads(whole)[at].crops, crops[at])
    np.testing.assert_array_equal(pickle.loads(part)[at].crops, crops[10 + at])


def test_the_schedule_rises_and_then_falls_to_zero():
    shares = [schedule(step, 100, 0.2) for step in (0, 9, 19, 20, 60, 100)]
    assert shares == pytest.approx([0.05, 0.5, 1, 1, 0.5, 0])


def test_validation_is_the_mean_accept_rate_by_brute_force():
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(20), 4)
    vectors = rng.normal(size=(20, 16))[subjects] + rng.normal(size=(80, 16))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    scores = {True: [], False: []}
    for i, j in zip(*np.tril_indices(80, -1), strict=True):
        scores[bool(subjects[i] == subjects[j])].append(vectors[i] @ vectors[j])
    impostors = np.sort(scores[False])[::-1]
    rates = [np.mean(scores[True] > impostors[int(fmr * len(impostors))]) for fmr in FMRS]
    expected = {"validation": np.mean(rates), "tar_at_fmr_0.01": rates[4]}
    assert verification(vectors, subjects) == pytest.approx(expected)


def test_only_a_launcher_gives_ranks(monkeypatch):
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    monkeypatch.delenv("SLURM_STEP_NUM_TASKS", raising=False)
    monkeypatch.setenv("SLURM_PROCID", "3")
    assert (Devices(2).launcher, Devices(2).rank) == (None, 0)  # a batch script, outside srun
    with pytest.raises(FaceageError, match="needs srun"):
        _ = Devices(2, 2).rank
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert (Devices(2, 2).launcher, Devices(2, 2).rank, Devices().rank) == ("srun", 3, 0)
    with pytest.raises(FaceageError, match="started 4 processes"):
        _ = Devices(2).rank
