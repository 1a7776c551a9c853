"""Matchers that learn from the user's images, and remember whose they were."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self, TypedDict

import numpy as np
import pandas as pd
import yaml

from faceage.datasets.dataset import Population
from faceage.devices import Devices
from faceage.errors import require
from faceage.matchers.contract import Card, ImageMatcher
from faceage.settings import flattened, settings
from faceage.storage.atomic import naming_damage
from faceage.storage.cache import Cache
from faceage.storage.keys import settings_digest
from faceage.storage.weights import ModelRecord, SavedModel

DIGITS = 20  # of a saved digest: 80 bits, so that two never collide
ANY_POPULATION = ""


class MatcherRecord(ModelRecord):
    """The `model.json` of a trained matcher. Its lists hold digests, and no names."""

    settings: dict[str, object]  # those in the matcher's `learned_with`
    training_set: str
    subjects: list[str]  # each ID with its population
    ids: list[str] | None = None  # each ID alone; release 0.1.0 has neither this nor the next
    population_from: str | None = None
    images: list[str]

    @classmethod
    def of(
        cls, settings: dict[str, object], images: pd.DataFrame, name: str, population: Population
    ) -> Self:
        """For a model that learned from these rows, with their `digest`, of the data `name`."""
        subjects = images["subject"].drop_duplicates()
        return cls(
            settings=settings,
            training_set=f"{len(subjects):,} subjects of {name}",
            subjects=sorted(_digests(subjects, population.name)),
            ids=sorted(_digests(subjects, ANY_POPULATION)),
            population_from=population.origin,
            images=sorted(set(images["digest"].str[:DIGITS])),
        )


class Measured(TypedDict, total=False):
    """What fitting measured, as `Trained` describes it. A higher `validation` is better."""

    validation: float | None
    validation_subjects: int
    best: dict[str, float]
    last: dict[str, float]


@dataclass(frozen=True)
class TrainingSubjects:
    """Who a saved matcher was trained on, known by the digests in its `record`."""

    record: MatcherRecord
    folder: Path

    def among(self, images: pd.DataFrame, population: Population, answer: str | None) -> pd.Series:
        """Mark every image of a training subject.

        One shared photograph gives a subject away. A shared ID does if the IDs mean the same
        people in both data sets, which the user's `answer` may say. If nothing says, this raises.
        """
        subjects = images["subject"]
        shared_photograph = images["digest"].str[:DIGITS].isin(self.record.images)
        by_photograph = shared_photograph.groupby(subjects).transform("any")
        same_population = _digests(subjects, population.name).isin(self.record.subjects)
        by_id = same_population | self._has_id(subjects)
        if answer:
            return by_photograph | by_id if answer == "same" else by_photograph
        if same_population.any():
            return by_photograph | by_id
        if self._is_named_apart(population):
            return by_photograph
        if (by_id & by_photograph).any():  # one ID with one photograph in both: the IDs are shared
            return by_photograph | by_id
        shared = sorted(subjects[by_id].unique())
        examples = [*shared[:3], "..."] if len(shared) > 3 else shared
        require(
            not shared,
            f"The matcher was trained on {len(shared):,} of these subject IDs "
            f"({', '.join(examples)}), and nothing says "
            "whether they are the same people. If they are, pass training_ids=same to leave them "
            "out. If the IDs only coincide, pass training_ids=different.",
        )
        return by_photograph

    def _is_named_apart(self, population: Population) -> bool:
        """Whether another name for the population means other people. A folder says nothing."""
        if population.origin == "layout":
            return self.record.population_from != "folder"
        return population.origin == "user"

    def _has_id(self, subjects: pd.Series) -> pd.Series:
        """Mark the IDs that were trained on, in whatever population."""
        if self.record.ids is not None:
            return _digests(subjects, ANY_POPULATION).isin(self.record.ids)
        marks = pd.Series(False, subjects.index)
        for name in self._possible_populations():
            marks |= _digests(subjects, name).isin(self.record.subjects)
        return marks

    def _possible_populations(self) -> set[str]:
        """Release 0.1.0 hashed each ID only with its population, which `config.yaml` lets us find.

        A relative path there is tried from the working folder, and from each above the matcher.
        """
        for folder in (self.folder, self.folder.parent):  # a CNN's `last` is one level down
            with suppress(OSError, yaml.YAMLError, KeyError, TypeError):
                data = yaml.safe_load((folder / "config.yaml").read_bytes())["data"]
                path = Path(data.get("path") or data.get("root") or "").expanduser()
                places = [(base / path).resolve() for base in (Path(), *folder.resolve().parents)]
                names = [data.get("population"), data["_target_"].rpartition(".")[2].lower()]
                return set(map(str, [*names, *places, *(place.parent for place in places)]))
        return set()


def _digests(subjects: pd.Series, population: str) -> pd.Series:
    return subjects.map({s: settings_digest(population, s)[:DIGITS] for s in subjects.unique()})


@dataclass(frozen=True)
class TrainingSet:
    """Crops (n, h, w, 3), and their manifest rows with each file's `digest`.

    `cache`, `device` and `devices` say where a long training runs and keeps its checkpoints. If
    the model's folder is only a draft, `once_saved` collects what must wait until it is in place.
    """

    crops: np.ndarray
    images: pd.DataFrame
    name: str
    population: Population
    seed: int
    cache: Cache = field(default_factory=lambda: Cache.at(None))
    device: str = "cpu"
    devices: Devices = field(default_factory=Devices)
    once_saved: list[Callable[[], object]] | None = None


@settings("matcher")
class TrainableMatcher(ImageMatcher):
    """The base of a matcher that is fitted on the user's images, and saved in a folder.

    Args:
        weights: A folder from `faceage train`. With none, it is fitted on `train_share` first.
    """

    thread_safe = True  # an extractor only reads what was learned
    kind: ClassVar[str]  # its name in `model.json`
    learned_with: ClassVar[tuple[str, ...]]  # settings that belong to the weights from then on
    distributed: ClassVar[bool] = False  # it trains on several devices

    weights: str | Path | None = None

    def learn(self, training: TrainingSet) -> dict[str, np.ndarray]:
        """The arrays to save. A matcher defines this, or else its own `fit`."""
        raise NotImplementedError

    def recipe(self, cache: Cache) -> object:
        """All that fitting depends on, besides the training set."""
        return self.identity()

    def results(self) -> Measured:
        """What fitting measured, if anything."""
        return {}

    def training_rows(self, images: pd.DataFrame) -> pd.DataFrame:
        """Of the usable images on offer, those to learn from. Refuse here what cannot work."""
        return images

    def fit(self, training: TrainingSet, folder: Path) -> Self:
        """Learn, save to `folder`, and return the fitted matcher."""
        SavedModel(folder, self.kind).write(self.new_record(training), self.learn(training))
        return self.with_weights(folder)

    def new_record(self, training: TrainingSet) -> MatcherRecord:
        """What to save beside the arrays: the settings, and who was trained on."""
        return MatcherRecord.of(
            self._learned(), training.images, training.name, training.population
        )

    def with_weights(self, folder: str | Path) -> Self:
        """This matcher with a folder's weights, and the settings that they were learned with."""
        folder = Path(folder).expanduser()
        record, learned = replace(self, weights=folder).record, {}
        with naming_damage(folder):
            for name in self.learned_with:
                own, value = getattr(self, name), record.settings[name]
                learned[name] = replace(own, **value) if isinstance(value, dict) else value
        return replace(self, weights=folder, **learned)

    def prepared(self, cache: Cache, device: str) -> Self:
        self.require_agreement()
        return self.with_weights(self._saved.folder)

    def require_agreement(self, typed: Collection[str] = ()) -> None:
        """Refuse a setting that contradicts the saved weights, which it cannot change.

        A setting counts if it is not at its default, or if its key, as `crop.width`, is `typed`.
        """
        saved = self.with_weights(self._saved.folder).learned_settings()
        defaults = self.at_defaults().learned_settings()
        conflicts = [
            f"matcher.{key}={saved[key]}, not {value}"
            for key, value in self.learned_settings().items()
            if value != saved[key] and (key in typed or value != defaults[key])
        ]
        require(
            not conflicts,
            f"The weights in {self.weights} were trained with {'; '.join(conflicts)}. Leave such "
            "settings out, or train again with them.",
        )

    def at_defaults(self) -> Self:
        """This matcher as it would be if the user had set nothing."""
        return type(self)()

    def learned_settings(self) -> dict[str, object]:
        """The settings that belong to the weights, under dotted keys such as `crop.width`."""
        return flattened(self._learned())

    def _learned(self) -> dict[str, object]:
        values = asdict(self)
        return {name: values[name] for name in self.learned_with}

    def has_seen(
        self, images: pd.DataFrame, population: Population, training_ids: str | None = None
    ) -> pd.Series:
        """Mark every image of a training subject, known by their ID or by any one photograph."""
        trained_on = TrainingSubjects(self.record, self._saved.folder)
        return trained_on.among(images, population, training_ids)

    def card(self) -> Card:
        record = self.record
        return Card(self.kind, record.training_set, "that of its training set", record.sha256)

    @cached_property
    def record(self) -> MatcherRecord:
        """The saved `model.json`."""
        return self._saved.record(MatcherRecord)

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The saved arrays, as `learn` returned them."""
        return self._saved.arrays()

    @property
    def _saved(self) -> SavedModel:
        require(self.weights, f"This {self.kind} matcher is not fitted. Give it matcher.weights.")
        return SavedModel(Path(str(self.weights)), self.kind)
