"""A data set in memory, and what a source of one provides."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pandas as pd

from faceage.storage.cache import Cache

EYES = ["left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y"]
GROUPS = ["gender", "race"]


@dataclass(frozen=True)
class Dataset:
    """A row per image, in the manifest's order and indexed by its row numbers.

    `images` always has `path`, `subject`, `date` and `age`; the last two may be missing.
    """

    images: pd.DataFrame
    root: Path  # what the paths are relative to
    name: str  # for the report, so no path
    population: str  # a subject ID means the same person only within one population
    synthetic: bool = False

    def files(self) -> list[Path]:
        """Where each image is."""
        return [self.root / path for path in self.images["path"]]


class Source(Protocol):
    """Anything that `data=` can name."""

    def load(self, cache: Cache) -> Dataset: ...
