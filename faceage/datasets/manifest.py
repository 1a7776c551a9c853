"""The user's own list of images, `data=manifest`, checked for rows that contradict one another."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from faceage.datasets.dataset import EYES, GROUPS, Dataset, Fault, Population, Status, fault
from faceage.datasets.protocols import calendar_years
from faceage.errors import FaceageError, require
from faceage.storage.cache import Cache
from faceage.tables import Reading, Table

OLDEST = 125


def settle_groups(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Fault]]:
    """Give a subject whose gender or race changes their most frequent one, or none in a tie."""
    faults = []
    for group in rows.columns.intersection(GROUPS):
        changes, votes = _votes(rows, group)
        if changes.any():
            winners = votes.drop_duplicates("subject", keep=False).set_index("subject")[group]
            rows = rows.assign(**{group: rows[group].mask(changes, rows["subject"].map(winners))})
        outcome = f"The subject's most frequent {group} is used, and in a tie it is unknown."
        faults += fault(changes, f"{group} changes within a subject", outcome=outcome)
    return rows, faults


def settle_ages(images: pd.DataFrame) -> tuple[pd.DataFrame, list[Fault]]:
    """Work out ages from birth dates, and find those that the dates contradict."""
    born = images.get("birth_date", pd.Series(pd.NaT, images.index))
    changes, votes = _votes(images.assign(birth_date=born), "birth_date")
    usual = born.groupby(images["subject"]).transform("first")
    if changes.any():
        latest = votes.groupby("subject")["birth_date"].max()
        usual = usual.mask(changes, images["subject"].map(latest))
    taken, stated, born = calendar_years(images["date"]), images["age"], born.fillna(usual)
    own, age = ((taken - calendar_years(birth)).round(6) for birth in (born, usual))

    # With no birth date, the subject's other images say when they were born.
    implied = taken - (taken - stated).groupby(images["subject"]).transform("median")
    # A stated age may be rounded, and the first of January may stand for a whole year.
    slack = 1 + ((taken % 1 == 0) | (calendar_years(born) % 1 == 0))
    unborn, ancient = (own < 0) | (age < 0), age > OLDEST
    contradicted = ((own.fillna(implied) - stated).abs() > slack) & ~unborn & ~ancient
    outcome = "Ages follow the subject's most frequent birth date, and in a tie the latest."
    faults = [
        *fault(unborn, "the birth date is after the photograph", Status.BAD_DATES),
        *fault(
            ancient,
            f"the birth date is over {OLDEST} years before the photograph",
            Status.BAD_DATES,
        ),
        *fault(contradicted, "the age contradicts the dates", Status.BAD_DATES),
        *fault(changes, "the birth date changes within a subject", outcome=outcome),
    ]
    age = age.mask(unborn | ancient)
    return images.assign(age=stated.mask(changes & age.notna()).fillna(age)), faults


def lookalike_ids(rows: pd.DataFrame) -> list[Fault]:
    """Subjects whose IDs differ only in letter case, spaces, leading zeros or a final `.0`."""
    ids = rows["subject"].dropna().drop_duplicates()
    bare = ids.str.lower().str.replace(r"^0+|\s|\.0$", "", regex=True)
    return fault(
        rows["subject"].isin(ids[bare.duplicated(keep=False)]),
        "subject IDs differ only in case, spaces or zeros",
        outcome="They are taken to be different people.",
    )


def _votes(rows: pd.DataFrame, column: str) -> tuple[pd.Series, pd.DataFrame]:
    """The rows of subjects with several values, and each such subject's most frequent ones."""
    changes = rows.groupby("subject")[column].transform("nunique") > 1
    counts = rows[changes].groupby(["subject", column]).size()
    most = counts[counts == counts.groupby("subject").transform("max")]
    return changes, most.index.to_frame(index=False)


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
        if found.status == Status.BAD_DATES and len(found.rows) > images["date"].count() / 2:
            fix = "That is most of the rows, so check what these columns hold."
            table.reject(images.index.to_series().isin(found.rows), found.cause, "date", fix)
    faults = [*of_ages, *of_groups, *lookalike_ids(images)]
    return images.rename(columns={name: f"manifest_{name}" for name in RESERVED}), faults
