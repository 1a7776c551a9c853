"""The user's own list of images: `data=manifest`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from faceage.data.consistency import BAD_DATES, OLDEST, lookalike_ids, settle_ages, settle_groups
from faceage.data.dataset import EYES, GROUPS, Dataset, Population
from faceage.data.faults import Fault
from faceage.data.reading import Reading
from faceage.data.tables import Table
from faceage.errors import FaceageError, require
from faceage.storage.cache import Cache

DATES, NUMBERS = ["date", "birth_date"], ["age", "quality", *EYES]
COLUMNS = ["path", "subject", *DATES, *NUMBERS, *GROUPS]
# faceage makes columns with these names, so a manifest's own become `manifest_NAME`.
RESERVED = ["status", "file", "digest", "sha256", "studied", "left_out", "failed", "share", "score"]
RESERVED += ["lapse", "lapse_years", "lapse_calendar", "best_impostor", "enroll_age", "probe_age"]
RESERVED += ["rank", "gallery"]


class FaultyManifest(FaceageError):
    """Faults that stop a run. `dataset` is what could be read, in which to look for more."""

    dataset: Dataset


@dataclass(frozen=True)
class Manifest(Reading):
    """A table with a row per image. Its paths are relative to `root`, or else to the file.

    Manifests with the same `population` share their subject IDs. By default, those in one
    folder do.
    """

    path: Path
    population: str | None = None
    root: Path | None = None

    def load(self, cache: Cache) -> Dataset:
        path = Path(self.path).expanduser()
        require(
            not path.is_dir(),
            f"{path} is a folder. Name the manifest in it, or its layout: data=fgnet, agedb, "
            "cacd, morph, or folders for one folder per subject.",
        )
        root = Path(self.root).expanduser() if self.root else path.parent
        table = Table.read(path, COLUMNS, self)
        require(root.is_dir(), f"data.root={root} is not a folder.")
        population = Population.of(self.population, path.resolve().parent)
        return dataset_of(table, root, "the supplied photographs", population)


@dataclass(frozen=True, eq=False)
class Frame:
    """A manifest in memory, with paths relative to `root`. Its rows are numbered from 1."""

    table: pd.DataFrame
    root: Path = Path()
    population: str | None = None

    def load(self, cache: Cache) -> Dataset:
        root = Path(self.root).expanduser()
        names = Reading().names(self.table.columns, COLUMNS)
        table = Table(self.table.set_axis(names, axis=1), "The table")
        population = Population.of(self.population, root)
        return dataset_of(table, root, "the supplied photographs", population)


def dataset_of(table: Table, root: Path, name: str, population: Population) -> Dataset:
    """The data set that a table of images describes, with the faults that a run works around."""
    images, faults = _parse(table)
    dataset = Dataset(
        images, root, name, population, faults=tuple(faults), notes=tuple(table.cautions)
    )
    try:
        table.finish()
    except FaceageError as error:
        faulty = FaultyManifest(str(error))
        faulty.dataset = dataset
        raise faulty from None
    return dataset


def _parse(table: Table) -> tuple[pd.DataFrame, list[Fault]]:
    table.need("path", "subject")
    readers = {
        "path": table.paths,
        "subject": table.identifiers,
        **dict.fromkeys(GROUPS, table.labels),
        **dict.fromkeys(DATES, table.dates),
        **dict.fromkeys(NUMBERS, table.numbers),
    }
    images = pd.DataFrame({name: readers.get(name, table.covariate)(name) for name in table.cells})
    images = images.assign(date=images.get("date", pd.NaT), age=images.get("age", np.nan))
    wrong_age = (images["age"] < 0) | (images["age"] > OLDEST)
    table.reject(wrong_age, f"age is not between 0 and {OLDEST}", "age")
    header = (images["path"].str.lower() == "path") & (images["subject"].str.lower() == "subject")
    table.reject(header, "the header is repeated")

    images, of_ages = settle_ages(images)
    images, of_groups = settle_groups(images)
    for found in of_ages:
        if found.status == BAD_DATES and len(found.rows) > images["date"].count() / 2:
            fix = "That is most of the rows, so check what these columns hold."
            table.reject(images.index.to_series().isin(found.rows), found.cause, "date", fix)
    faults = [*of_ages, *of_groups, *lookalike_ids(images)]
    return images.rename(columns={name: f"manifest_{name}" for name in RESERVED}), faults
