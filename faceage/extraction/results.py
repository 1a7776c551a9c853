"""The results of `embed` and `train`."""

import shlex
import shutil
from collections import Counter
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, JsonValue

import faceage
from faceage.datasets.dataset import Status
from faceage.devices import Devices
from faceage.errors import Caution, require
from faceage.extraction.acquisition import TrainingIds
from faceage.extraction.extractor import Faces, Loader
from faceage.faces.decode import explain_failures
from faceage.matchers.embeddings import FILE, save_embeddings
from faceage.matchers.trainable import TrainableMatcher
from faceage.page.numbers import plural
from faceage.quality.measures import Quality
from faceage.results import Record, Result, Run, read_cautions, record_cautions
from faceage.settings import describe
from faceage.storage.atomic import require_unchanged
from faceage.storage.weights import ARRAYS, RECORD


class RunSettings(BaseModel):
    """The arguments of `embed` or `train`, less `out`, which each saving of a result sets anew.

    The data and the matcher stay descriptions, since opening a folder must not build its classes.
    """

    data: JsonValue
    matcher: JsonValue
    quality: Quality | None
    faces: Faces
    loader: Loader
    trainer: Devices
    train_share: float
    training_ids: TrainingIds = None
    cache: str | None
    seed: int
    device: str
    weights_sha256: str | None = None

    @classmethod
    def of(cls, config: Record) -> Self:
        """From the content of `config.yaml`."""
        return cls.model_validate(describe(config))

    def given(self) -> Record:
        """For `config.yaml`, without the keys that this command does not have."""
        return {name: value for name, value in self if name in self.model_fields_set}


@dataclass(frozen=True, eq=False)
class Embedded(Result):
    """The result of `embed`.

    Args:
        images: The manifest, with each image's `status`, face position and `trained_on` mark.
        embeddings: A template for each row of `images`. Use those whose `status` is `ok`.
        matcher_name: The matcher, as a report names it.
        cautions: What was wrong with the data set.
        settings: What the command was given, as `config.yaml` has it.

    Example:
        >>> matcher, faces = faceage.Eigenfaces(components=3), faceage.Faces(cropped=True)
        >>> folder = faceage.embed(faceage.Synthetic(6), matcher, faces=faces).folder
        >>> faceage.Run(folder).result.counts["failed_images"]
        0
    """

    images: pd.DataFrame = field(repr=False)
    embeddings: np.ndarray = field(repr=False)
    matcher_name: str
    cautions: list[Caution]
    settings: RunSettings = field(repr=False)

    @property
    def counts(self) -> dict[str, int]:
        """The usable `images`, and the `failed_images`."""
        usable = int((self.images["status"] == Status.OK).sum())
        return {"images": usable, "failed_images": len(self.images) - usable}

    def summary(self) -> list[str]:
        share = f"{self.counts['images']:,} of {len(self.images):,} images"
        failures = explain_failures(Counter(self.images["status"]))
        lines = [f"Embedded {share} with {self.matcher_name}. {failures}".strip()]
        lines += map(str, self.cautions)
        if trained := self.images["subject"][self.images["trained_on"]].nunique():
            lines.append(
                f"The matcher was trained on {plural(trained, 'subject')} of these. A study of the "
                "embeddings leaves them out."
            )
        return lines

    def record(self) -> Record:
        return {
            "counts": self.counts,
            "matcher": self.matcher_name,
            **record_cautions(self.cautions),
        }

    def config(self) -> Record:
        return self.settings.given()

    def write_data(self, folder: Path) -> None:
        self.images.to_parquet(folder / "images.parquet", index=False)
        save_embeddings(self.embeddings, self.images["trained_on"].to_numpy(), folder)

    @classmethod
    def read(cls, run: Run[Any]) -> Self:
        require_unchanged(run.folder, FILE)
        name = run.results.get("matcher") or _matcher_class(run)  # release 0.1.0 has no name
        embeddings, settings = np.load(run.folder / FILE), RunSettings.of(run.config)
        return cls(run.table("images"), embeddings, name, read_cautions(run.results), settings)


@dataclass(frozen=True)
class Trained(Result):
    """The result of `train`. Only a CNN has the last four figures, and a `log`.

    Args:
        folder: Where the weights are.
        unfitted: The matcher that was trained, without its weights. None for the quality measure.
        cautions: What was wrong with the data set.
        settings: What the command was given, as `config.yaml` has it.
        counts: The `images` and `subjects` that a matcher was given.
        validation: The share of held-out genuine pairs accepted, over FMRs from 0.1% to 10%.
        validation_subjects: How many subjects were held out for that.
        best: The step, the losses and the validation of the weights that `matcher` has.
        last: The same at the end of training. Those weights are in `folder / "last"`.

    Example:
        >>> matcher, faces = faceage.Eigenfaces(components=3), faceage.Faces(cropped=True)
        >>> trained = faceage.train(faceage.Synthetic(6), matcher, faces=faces).result
        >>> trained.counts["subjects"], trained.matcher.components
        (6, 3)
    """

    folder: Path
    unfitted: TrainableMatcher | None = field(repr=False)
    cautions: list[Caution]
    settings: RunSettings = field(repr=False)
    counts: dict[str, int] | None = None
    validation: float | None = None
    validation_subjects: int | None = None
    best: dict[str, float] | None = None
    last: dict[str, float] | None = None

    @property
    def matcher(self) -> TrainableMatcher | None:
        """The fitted matcher, ready for any command. None if the quality measure was trained."""
        return self.unfitted.with_weights(self.folder) if self.unfitted else None

    @property
    def quality(self) -> Quality | None:
        """The trained quality measure, ready for any command. None if a matcher was trained."""
        return None if self.unfitted else Quality("rqs", weights=self.folder)

    @property
    def log(self) -> pd.DataFrame | None:
        """The losses and the validation at each check, if `CSVLogger` recorded them."""
        file = self.folder / "logs" / "metrics.csv"
        return pd.read_csv(file) if file.exists() else None

    def summary(self) -> list[str]:
        folder = shlex.quote(str(self.folder))
        if matcher := self.matcher:
            card, use = matcher.card(), f"matcher={matcher.kind} matcher.weights={folder}"
            lines = [f"Trained {card.name} on {card.training_set}. Use it with {use}"]
        else:
            lines = [
                f"Trained the quality measure. Use it with quality=rqs quality.weights={folder}"
            ]
        if self.validation is not None and self.best and self.last:
            lines.append(
                f"On the {self.validation_subjects} of them held out for validation, the best "
                f"weights (step {self.best['step']:,} of {self.last['step']:,}) accept "
                f"{self.validation:.1%} of genuine pairs, averaged over FMRs from 0.1% to 10%."
            )
        return [*lines, *map(str, self.cautions)]

    def record(self) -> Record:
        figures = {name: value for name in FIGURES if (value := getattr(self, name)) is not None}
        return {"validation": None} | figures | record_cautions(self.cautions)

    def config(self) -> Record:
        return self.settings.given()

    def write_data(self, folder: Path) -> None:
        if (folder / RECORD).exists():  # `train` itself has put the weights there
            return
        for file in (RECORD, ARRAYS):
            shutil.copy(self.folder / file, folder)
        for part in ("last", "logs"):
            if (self.folder / part).is_dir():
                shutil.copytree(self.folder / part, folder / part)

    def save(self, folder: str | PathLike[str] | None = None) -> Run[Self]:
        """Copy the weights to a new run folder. The result of that run uses the copy."""
        copy = super().save(folder).folder
        return Run(copy, replace(self, folder=copy))

    @classmethod
    def read(cls, run: Run[Any]) -> Self:
        unfitted = None
        if run.config["matcher"]:
            name = _matcher_class(run)
            kind: Any = getattr(faceage, name, None)  # never an import that the folder asks for
            require(
                isinstance(kind, type) and issubclass(kind, TrainableMatcher),
                f"{run.folder} holds the weights of {name}, which is not one of faceage's "
                "matchers. Give the folder to that class as `weights`.",
            )
            unfitted = kind()
        figures = {name: run.results.get(name) for name in FIGURES}
        settings = RunSettings.of(run.config)
        return cls(run.folder, unfitted, read_cautions(run.results), settings, **figures)


FIGURES = ("counts", "validation", "validation_subjects", "best", "last")  # keys of `results.json`


def _matcher_class(run: Run[Any]) -> str:
    return run.config["matcher"]["_target_"].rpartition(".")[2]
