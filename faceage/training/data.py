"""The Lightning data module: batches of cached crops, as a function of the seed and the step."""

import math
import mmap
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader

from faceage.errors import require
from faceage.training.settings import MOST_VALIDATION_IMAGES_EACH, Training

EXEMPLARS_EACH = 4  # images whose mean starts a subject's center, when fine-tuning


class Batch(NamedTuple):
    """The crops of one step, with their labels."""

    crops: Tensor  # uint8 RGB (n, h, w, 3)
    subjects: Tensor  # numbered from 0, the training subjects first
    ages: Tensor  # log(1 + age), z-scored; NaN if unknown


class Examples:
    """Gives the `Batch` at some positions. Processes share crops that are mapped from a file."""

    def __init__(self, crops: np.ndarray, subjects: np.ndarray, ages: np.ndarray) -> None:
        self._arrays = crops, subjects, ages

    def __getitem__(self, positions: np.ndarray) -> Batch:
        return Batch(*(torch.from_numpy(array[positions]) for array in self._arrays))

    def __getstate__(self) -> tuple:
        crops, *labels = self._arrays
        whole_file = isinstance(crops, np.memmap) and isinstance(crops.base, mmap.mmap)
        return getattr(crops, "filename", None) if whole_file else crops, *labels

    def __setstate__(self, state: tuple) -> None:
        crops, subjects, ages = state
        crops = crops if isinstance(crops, np.ndarray) else np.load(crops, mmap_mode="r")
        self._arrays = crops, subjects, ages


class CropsDataModule(LightningDataModule):
    """Splits the subjects, and cuts the run into `rounds`, each ending in a check.

    A round is what Lightning calls an epoch. It is short however large the data set, and the
    start of a round is the one place where a run has to resume.
    """

    def __init__(
        self, crops: np.ndarray, images: pd.DataFrame, settings: Training, seed: int, processes: int
    ) -> None:
        super().__init__()
        images = images.reset_index(drop=True)
        held = images["subject"].isin(settings.held_out(images["subject"], seed))
        subjects = images.groupby([held, "subject"]).ngroup()
        place, ages = images.groupby("subject").cumcount(), np.log1p(images["age"].astype(float))
        ages = (ages - ages[~held].mean()) / ages[~held].std()
        self.examples = Examples(crops, subjects.to_numpy(np.int64), ages.to_numpy(np.float32))
        self.training = np.flatnonzero(~held)
        self.exemplars = np.flatnonzero(~held & (place < EXEMPLARS_EACH))
        self.validation = np.flatnonzero(held & (place < MOST_VALIDATION_IMAGES_EACH))
        self.subjects, self.validation_subjects = (subjects[m].nunique() for m in (~held, held))

        self.batch_size, self.processes, self.seed = settings.batch_size, processes, seed
        require(
            self.batch_size % processes == 0 and self.batch_size >= 2 * processes,
            f"matcher.training.batch_size must be a multiple of {processes}, the number of "
            f"devices, and at least {2 * processes}.",
        )
        steps = math.ceil(settings.epochs * len(self.training) / self.batch_size)
        self.rounds = math.ceil(steps / settings.check_every)
        self.round_steps = math.ceil(steps / self.rounds)
        self.steps = self.rounds * self.round_steps

    def positions(self, step: int, rank: int) -> np.ndarray:
        """One process's part of a step's batch, from an endless series of shuffled epochs."""
        places = np.arange(step * self.batch_size, (step + 1) * self.batch_size)
        epochs, places = np.divmod(places[rank :: self.processes], len(self.training))
        shuffles = {e: _shuffle(len(self.training), self.seed, e) for e in set(epochs.tolist())}
        return self.training[[shuffles[e][at] for e, at in zip(epochs, places, strict=True)]]

    def train_dataloader(self) -> DataLoader:
        return self._loader(_Round(self))

    def val_dataloader(self) -> DataLoader:
        return self.in_order(self.validation)

    def in_order(self, positions: np.ndarray) -> DataLoader:
        """A loader of the images at these positions, not shuffled."""
        size = self.batch_size // self.processes
        return self._loader([positions[at : at + size] for at in range(0, len(positions), size)])

    def _loader(self, batches: Any) -> DataLoader:
        examples: Any = self.examples
        return DataLoader(examples, batch_size=None, sampler=batches)


class _Round:
    """The batches of the trainer's current round."""

    def __init__(self, data: CropsDataModule) -> None:
        self._data, self._round = data, 0

    def set_epoch(self, epoch: int) -> None:
        self._round = epoch

    def __len__(self) -> int:
        return self._data.round_steps

    def __iter__(self) -> Iterator[np.ndarray]:
        assert self._data.trainer is not None
        for step in range(self._round * len(self), (self._round + 1) * len(self)):
            yield self._data.positions(step, self._data.trainer.global_rank)


@lru_cache(maxsize=2)
def _shuffle(size: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)
