"""Matchers that learn from the user's images, and remember whose they were."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from faceage.devices.settings import Devices
from faceage.errors import require
from faceage.matchers.contract import Card, ImageMatcher
from faceage.storage.cache import Cache
from faceage.storage.digests import settings_digest
from faceage.storage.saved import Saved

SHORT = 20  # hex digits of a remembered digest


@dataclass(frozen=True)
class TrainingSet:
    """Crops (n, h, w, 3), and their manifest rows with each file's `digest`.

    The last three fields say where a long training runs, and keeps its checkpoints.
    """

    crops: np.ndarray
    images: pd.DataFrame
    name: str
    population: str
    seed: int
    cache: Cache = field(default_factory=lambda: Cache.at(None))
    device: str = "cpu"
    devices: Devices = field(default_factory=Devices)


class TrainableMatcher(ImageMatcher):
    """`weights` is the folder that `fit` wrote, or None before fitting."""

    kind: ClassVar[str]
    learned_with: ClassVar[tuple[str, ...]]  # settings that belong to the weights from then on
    distributed: ClassVar[bool] = False  # it trains on several devices
    weights: Path | None

    def learn(self, training: TrainingSet) -> dict[str, np.ndarray]:
        """The arrays to save. A matcher defines this, or else its own `fit`."""
        raise NotImplementedError

    def recipe(self, cache: Cache) -> object:
        """All that fitting depends on, besides the training set."""
        return self.identity()

    def results(self) -> dict[str, Any]:
        """What fitting measured. `validation`, if it has one, is higher for a better matcher."""
        return {"validation": None}

    def training_rows(self, images: pd.DataFrame) -> pd.DataFrame:
        """Of the usable images on offer, those to learn from. Refuse here what cannot work."""
        return images

    def fit(self, training: TrainingSet, folder: Path) -> Self:
        """Learn, save to `folder`, and return the fitted matcher."""
        self.save(self.learn(training), training, folder)
        return self.with_weights(folder)

    def save(
        self, arrays: dict[str, np.ndarray], training: TrainingSet, folder: Path, **facts: Any
    ) -> None:
        """Write the arrays, with the settings, any more facts, and who was trained on."""
        images = training.images
        settings: Any = self
        record = {
            "settings": {name: dataclasses.asdict(settings)[name] for name in self.learned_with},
            **facts,
            "training_set": f"{images['subject'].nunique():,} subjects of {training.name}",
            "subjects": sorted(set(_subject_digests(images, training.population))),
            "images": sorted(set(images["digest"].str[:SHORT])),
        }
        Saved(folder, self.kind).write(record, arrays)

    def with_weights(self, folder: Path) -> Self:
        """This matcher with a folder's weights, and the settings that they were learned with."""
        folder = Path(folder).expanduser()
        settings: dict[str, Any] = {"weights": folder}
        for name, value in Saved(folder, self.kind).record()["settings"].items():
            own = getattr(self, name)
            settings[name] = dataclasses.replace(own, **value) if isinstance(value, dict) else value
        matcher: Any = self
        return dataclasses.replace(matcher, **settings)

    def prepared(self, cache: Cache, device: str) -> Self:
        return self.with_weights(self._saved.folder)

    def has_seen(self, images: pd.DataFrame, population: str) -> pd.Series:
        """Mark every image of a training subject, known by their ID or by any one photograph."""
        by_id = _subject_digests(images, population).isin(self.record["subjects"])
        by_photograph = images["digest"].str[:SHORT].isin(self.record["images"])
        return (by_id | by_photograph).groupby(images["subject"]).transform("any")

    def card(self) -> Card:
        record = self.record
        return Card(self.kind, record["training_set"], "that of its training set", record["sha256"])

    @cached_property
    def record(self) -> dict[str, Any]:
        return self._saved.record()

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        return self._saved.arrays()

    @property
    def _saved(self) -> Saved:
        require(self.weights, f"This {self.kind} matcher is not fitted. Give it matcher.weights.")
        return Saved(Path(str(self.weights)), self.kind)


def _subject_digests(images: pd.DataFrame, population: str) -> pd.Series:
    subjects = images["subject"]
    return subjects.map({s: settings_digest(population, s)[:SHORT] for s in subjects.unique()})
