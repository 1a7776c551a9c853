"""The user's own list of images, `data=manifest`, checked for rows that contradict one another."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from faceage.datasets.dataset import (
    EYES,
    GROUPS,
    Dataset,
    Fault,
    Population,
    Source,
    Status,
    fault,
    majority,
)
from faceage.datasets.protocols import calendar_years
from faceage.errors import FaceageError, require
from faceage.settings import settings
from faceage.storage.cache import Cache
from faceage.tables import Reading
from faceage.tables.cells import Converter, InputTable
from faceage.tables.files import open_sheet
from faceage.tables.sheets import Sheet

OLDEST = 125  # years; nobody has lived longer


class Column(NamedTuple):
    """A column that faceage knows in a table of images. Any other is a covariate."""

    # How a manifest's is read. With None faceage makes it, and a manifest's is `manifest_NAME`.
    convert: Converter | None = None
    # Whether the genuine-score table has it for both images, once for the subject, or not at all.
    per: Literal["image", "subject"] | None = None


SCHEMA = {
    "path": Column(InputTable.paths, "image"),
    "subject": Column(InputTable.identifiers),
    **dict.fromkeys(["date", "birth_date"], Column(InputTable.dates)),
    "age": Column(InputTable.years, "image"),
    "quality": Column(InputTable.numbers, "image"),
    **dict.fromkeys(EYES, Column(InputTable.numbers)),
    **dict.fromkeys(GROUPS, Column(InputTable.labels, "subject")),
    "sha256": Column(per="image"),
    **dict.fromkeys(["status", "file", "digest", "studied", "left_out", "failed"], Column()),
    **dict.fromkeys(
        ["lapse", "lapse_years", "lapse_calendar", "enroll_age", "probe_age"], Column()
    ),
    **dict.fromkeys(["score", "share", "rank", "best_impostor", "gallery"], Column()),
}
CONVERTERS = {name: column.convert for name, column in SCHEMA.items() if column.convert}
SUPPLIED = "the supplied photographs"


class FaultyManifest(FaceageError):
    """Faults that stop a run. `dataset` is what could be read, in which to look for more."""

    dataset: Dataset


@settings("data")
class Manifest(Reading):
    """A table with a row per image: its `path`, its `subject`, and a `date` or an `age`.

    Args:
        path: The table, as delimited text, a workbook or Parquet.
        population: Manifests with the same one share subject IDs; by default, those in one folder.
        root: What the table's paths are relative to; by default, the table's folder.

    Example:
        >>> rows = pd.DataFrame({"path": ["1.jpg", "2.jpg"], "subject": "ann", "age": [20, 31]})
        >>> rows.to_csv("photos.csv", index=False)
        >>> faceage.check(faceage.Manifest("photos.csv")).statistics["All"]["Images"].item()
        2.0
    """

    path: str | Path
    population: str | None = None
    root: str | Path | None = None

    def load(self, cache: Cache) -> Dataset:
        """Read the table."""
        path = Path(self.path).expanduser()
        require(
            not path.is_dir(),
            f"{path} is a folder. Name the manifest in it, or its layout, such as data=fgnet, or "
            "data=folders for one folder per subject.",
        )
        sheet = open_sheet(path, CONVERTERS, self)
        self.require_columns(sheet.header, sheet.source)
        require(
            "score" not in sheet.names or "path" in sheet.names,
            f"{path} has a score column and no path. If it is a table of scores, give it to check "
            f"or analyze as scores={shlex.quote(str(path))}. Or name its images' column, as in "
            "data.columns.path=NAME.",
        )
        root = path.parent if self.root is None else Path(self.root).expanduser()
        require(root.is_dir(), f"data.root={root} is not a folder.")
        population = Population.of(self.population, path.resolve().parent)
        return dataset_of(sheet, root, SUPPLIED, population)


@settings("data", eq=False)
class Frame:
    """A manifest in memory. Messages number its rows from 1.

    Args:
        table: A DataFrame with a manifest's columns.
        root: What its paths are relative to.
        population: Data sets with the same one share subject IDs; by default, those with one root.

    Example:
        >>> rows = pd.DataFrame({"path": ["1.jpg", "2.jpg"], "subject": "ann", "age": [20, 31]})
        >>> faceage.check(faceage.Frame(rows)).statistics["All"]["Images"].item()
        2.0
    """

    table: pd.DataFrame
    root: str | Path = "."
    population: str | None = None

    def load(self, cache: Cache) -> Dataset:
        """Read the DataFrame as a file would be read."""
        root = Path(self.root).expanduser()
        population = Population.of(self.population, root)
        return dataset_of(open_sheet(self.table, CONVERTERS), root, SUPPLIED, population)


def dataset_of(
    sheet: Sheet, root: Path, name: str, population: Population, *, rows_are_files: bool = False
) -> Dataset:
    """The data set that a table of images describes, with the faults that a run works around."""
    table = sheet.table(sheet.whole())
    table.rows_are_files = rows_are_files
    images, faults = _checked_images(table)
    dataset = Dataset(
        images,
        root,
        name,
        population,
        faults=tuple(faults),
        notes=sheet.cautions,
        rows_are_files=rows_are_files,
    )
    try:
        table.finish()
    except FaceageError as error:
        faulty = FaultyManifest(str(error))
        faulty.dataset = dataset
        raise faulty from None
    return dataset


def load_despite_faults(data: Source, cache: Cache) -> tuple[Dataset, str]:
    """What can be read of a data set, and the message of the faults that stop a run, or ''."""
    try:
        return data.load(cache), ""
    except FaultyManifest as error:
        named = error.dataset.images.dropna(subset=["path", "subject"])
        return replace(error.dataset, images=named), str(error)


def _checked_images(table: InputTable) -> tuple[pd.DataFrame, list[Fault]]:
    table.need("path", "subject")
    images = table.convert(CONVERTERS)
    images = images.assign(date=images.get("date", pd.NaT), age=images.get("age", np.nan))
    wrong_age = (images["age"] < 0) | (images["age"] > OLDEST)
    table.reject(wrong_age, f"age is not between 0 and {OLDEST}", "age")
    header = (images["path"].str.lower() == "path") & (images["subject"].str.lower() == "subject")
    table.reject(header, "the header is repeated")

    images, age_faults = _settle_ages(images)
    images, group_faults = settle_groups(images)
    for each in age_faults:
        if each.status and len(each.rows) > images["date"].count() / 2:
            fix = "That is most of the rows, so check what these columns hold."
            table.reject(images.index.to_series().isin(each.rows), each.cause, "date", fix)
    reserved = {name: f"manifest_{name}" for name in SCHEMA if name not in CONVERTERS}
    return images.rename(columns=reserved), [*age_faults, *group_faults, *lookalike_ids(images)]


def settle_groups(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Fault]]:
    """Give a subject whose gender or race changes their most frequent one, or none in a tie."""
    faults = []
    for group in rows.columns.intersection(GROUPS):
        changes = rows.groupby("subject")[group].transform("nunique") > 1
        if changes.any():
            usual = majority(rows[changes], group, tie=False)
            rows = rows.assign(**{group: rows[group].mask(changes, usual)})
        outcome = f"The subject's most frequent {group} is used, and in a tie it is unknown."
        faults += fault(changes, f"{group} changes within a subject", outcome=outcome)
    return rows, faults


def _settle_ages(images: pd.DataFrame) -> tuple[pd.DataFrame, list[Fault]]:
    """Work out ages from birth dates, and find those that the dates contradict."""
    born = images.get("birth_date", pd.Series(pd.NaT, images.index))
    by_subject = born.groupby(images["subject"])
    changes, usual = by_subject.transform("nunique") > 1, by_subject.transform("first")
    if changes.any():
        usual = usual.mask(changes, majority(images[changes], "birth_date", tie="last"))
    taken, stated, born = calendar_years(images["date"]), images["age"], born.fillna(usual)
    own, age = ((taken - calendar_years(birth)).round(6) for birth in (born, usual))

    # With no birth date, the subject's other images say when they were born.
    implied = taken - (taken - stated).groupby(images["subject"]).transform("median")
    # A stated age may be rounded, and the first of January may stand for a whole year.
    slack = np.where((taken % 1 == 0) | (calendar_years(born) % 1 == 0), 2, 1)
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


def bare_ids(ids: pd.Series) -> pd.Series:
    """IDs without letter case, spaces, leading zeros or a final `.0`."""
    return ids.str.lower().str.replace(r"^0+|\s|\.0$", "", regex=True)


def lookalike_ids(rows: pd.DataFrame) -> list[Fault]:
    """Subjects whose IDs differ, but not as `bare_ids`."""
    ids = rows["subject"].dropna().drop_duplicates()
    return fault(
        rows["subject"].isin(ids[bare_ids(ids).duplicated(keep=False)]),
        "subject IDs differ only in case, spaces or zeros",
        outcome="They are taken to be different people.",
    )
