"""Fit an age adapter to a data set's templates and save it, or put a saved one before a matcher."""

import hashlib
import shlex
import shutil
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from faceage.datasets.dataset import Dataset, Status
from faceage.errors import Caution, require
from faceage.extraction.acquisition import Acquired
from faceage.matchers.age_adapter import AgeAdapter, Sums
from faceage.matchers.contract import Card, ImageMatcher, Matcher, VectorMatcher
from faceage.matchers.trainable import MatcherRecord, TrainableMatcher, TrainingSubjects
from faceage.results import Record, Result, Run, read_cautions, record_cautions
from faceage.storage.weights import ARRAYS, RECORD, SavedModel

KIND = "age_adapter"
FEWEST_SUBJECTS = 5  # who have two images of known age


def require_adaptable(matcher: Matcher, dataset: Dataset) -> None:
    """Refuse, before any image is read, what an adapter cannot serve."""
    require(
        isinstance(matcher, VectorMatcher),
        f"An age adapter needs vectors, and {type(matcher).__name__} has other templates.",
    )
    require(
        dataset.images["age"].notna().any(),
        "An age adapter needs ages: an age column, or date and birth_date.",
    )


def require_fitted(matcher: Matcher) -> None:
    """An adapter belongs to one set of weights, so they must exist first."""
    require(
        not isinstance(matcher, TrainableMatcher) or matcher.weights,
        "An age adapter goes before a matcher that is trained already. Train this one first, and "
        "give its folder as matcher.weights.",
    )


@dataclass(frozen=True)
class Adapted(VectorMatcher):
    """A matcher with an adapter before its comparison, which is then the cosine."""

    base: Matcher
    record: MatcherRecord

    def card(self) -> Card:
        card = self.base.card()
        trained_on = f"{card.training_set}; for the adapter, {self.record.training_set}"
        return replace(card, name=f"{card.name} with an age adapter", training_set=trained_on)


def adapted(
    acquired: Acquired, dataset: Dataset, folder: str | Path, training_ids: str | None
) -> Acquired:
    """The same images with adapted templates, and with the adapter's subjects marked."""
    saved = saved_adapter(folder)
    record, wanted = saved.record(MatcherRecord), _source_of(acquired)
    differences = [
        f"its {name} is {record.settings.get(name)}, and here it is {value}"
        for name, value in wanted.items()
        if record.settings.get(name) != value
    ]
    require(
        not differences,
        f"The adapter in {folder} was fitted to another matcher: {'; '.join(differences)}. Use "
        "that matcher, or train an adapter for this one.",
    )
    images = _with_digests(acquired)
    seen = TrainingSubjects(record, saved.folder).among(images, dataset.population, training_ids)
    return replace(
        acquired,
        templates=AgeAdapter(**saved.arrays())(acquired.templates, images["age"].to_numpy(float)),
        training=acquired.training | seen,
        adapted=Adapted(acquired.matcher, record),
    )


def saved_adapter(folder: str | Path) -> SavedModel:
    """The folder that `train` wrote, once it is known to hold an adapter."""
    saved = SavedModel(Path(folder).expanduser(), KIND)
    saved.record(MatcherRecord)
    return saved


def fit_adapter(
    acquired: Acquired, dataset: Dataset, offered: pd.Series, folder: Path
) -> dict[str, int]:
    """Fit to the usable ones of the marked images, save it, and count what it learned from."""
    images = _with_digests(acquired)
    images = images[offered & (images["status"] == Status.OK) & images["age"].notna()]
    images = images.sort_values(["subject", "digest"])
    repeated = (images["subject"].value_counts() > 1).sum()
    require(
        repeated >= FEWEST_SUBJECTS,
        f"An age adapter needs {FEWEST_SUBJECTS} subjects who have two usable images of known age, "
        f"and there are {repeated}.",
    )
    subjects, ages = pd.factorize(images["subject"])[0], images["age"].to_numpy(float)
    adapter = AgeAdapter.fit(Sums.of(acquired.templates_of(images.index), ages, subjects))
    record = MatcherRecord.of(_source_of(acquired), images, dataset.name, dataset.population)
    SavedModel(folder, KIND).write(record, asdict(adapter))
    return {"images": len(images), "subjects": images["subject"].nunique()}


def _source_of(acquired: Acquired) -> dict[str, object]:
    """What must be the same wherever an adapter is used. Of supplied vectors, little is known."""
    matcher = acquired.matcher
    source: dict[str, object] = {"name": matcher.card().name}
    source["length of a template"] = int(np.prod(acquired.templates.shape[1:]))
    if isinstance(matcher, ImageMatcher):
        source["digest of the weights"] = matcher.card().weights_sha256
        source["input"] = matcher.input_form(cropped=False)
    return source


def _with_digests(acquired: Acquired) -> pd.DataFrame:
    """Each image is known by its file's digest or, if no file was read, by its vector's."""
    if "sha256" in acquired.images:
        return acquired.images.assign(digest=acquired.images["sha256"].fillna(""))
    digests = [hashlib.sha256(vector.tobytes()).hexdigest() for vector in acquired.templates]
    return acquired.images.assign(digest=digests)


@dataclass(frozen=True)
class TrainedAdapter(Result):
    """The result of `train` with `adapter=true`.

    Args:
        folder: What `evaluate` takes as `adapter`.
        matcher_name: The matcher that it belongs to.
        counts: The `images` and `subjects` that it was fitted to.
        cautions: What was wrong with the data set.

    Example:
        >>> rows = pd.DataFrame({"path": range(24), "subject": [*"abcdef"] * 4, "age": range(24)})
        >>> vectors = faceage.Embeddings(np.random.default_rng(0).normal(size=(24, 8)))
        >>> faceage.train(faceage.Frame(rows), vectors, adapter=True).result.counts
        {'images': 24, 'subjects': 6}
    """

    folder: Path
    matcher_name: str
    counts: dict[str, int]
    cautions: list[Caution] = field(repr=False)

    def summary(self) -> list[str]:
        done = (
            f"Fitted an age adapter for {self.matcher_name} to {self.counts['subjects']:,} "
            f"subjects. Use it with the same matcher and adapter={shlex.quote(str(self.folder))}"
        )
        return [done, *map(str, self.cautions)]

    def record(self) -> Record:
        cautions = record_cautions(self.cautions)
        return {"adapter_for": self.matcher_name, "counts": self.counts, **cautions}

    def write_data(self, folder: Path) -> None:
        if not (folder / RECORD).exists():  # `train` itself has put them there
            for file in (RECORD, ARRAYS):
                shutil.copy(self.folder / file, folder)

    def save(self, folder: str | PathLike[str] | None = None) -> Run[Self]:
        """Copy the adapter to a new run folder. The result of that run uses the copy."""
        copy = super().save(folder).folder
        return Run(copy, replace(self, folder=copy))

    @classmethod
    def read(cls, run: Run[Any]) -> Self:
        record = run.results
        return cls(run.folder, record["adapter_for"], record["counts"], read_cautions(record))
