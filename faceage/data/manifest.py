"""The user's own list of images: `data=manifest`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from faceage.data.dataset import EYES, GROUPS, Dataset
from faceage.data.tables import Table
from faceage.data.timeline import calendar_years
from faceage.storage.cache import Cache

OLDEST = 125
# faceage makes columns with these names, so a manifest's own become `manifest_NAME`.
RESERVED = ["status", "file", "digest", "sha256", "studied", "left_out", "failed", "share", "score", "rank"]
RESERVED += ["lapse", "lapse_years", "lapse_calendar", "best_impostor", "enroll_age", "probe_age"]


@dataclass(frozen=True)
class Manifest:
    """A CSV or Parquet file with a row per image. Its paths are relative to the file.

    Manifests with the same `population` share their subject IDs. By default, those in one
    folder do.
    """

    path: Path
    population: str | None = None

    def load(self, cache: Cache) -> Dataset:
        path = Path(self.path).expanduser()
        images = parse_manifest(Table.read(path))
        population = self.population or str(path.resolve().parent)
        return Dataset(images, path.parent, "the user's manifest", population)


def parse_manifest(table: Table) -> pd.DataFrame:
    """Type a manifest's columns, work out ages from birth dates, and report all faulty rows."""
    table.need("path", "subject")
    readers = {
        **dict.fromkeys(["path", "subject", *GROUPS], table.cells.__getitem__),
        **dict.fromkeys(["date", "birth_date"], table.dates),
        **dict.fromkeys(["age", "quality", *EYES], table.numbers),
    }
    images = pd.DataFrame({name: readers.get(name, table.covariate)(name) for name in table.cells})
    images = images.assign(date=images.get("date", pd.NaT), age=images.get("age", np.nan))

    paths = images["path"]
    table.reject(paths.duplicated(keep=False) & paths.notna(), "path is listed twice", "path")
    wrong_age = (images["age"] < 0) | (images["age"] > OLDEST)
    table.reject(wrong_age, f"age is not between 0 and {OLDEST}", "age")
    if "birth_date" in images:
        born = images["birth_date"].fillna(
            images.groupby("subject")["birth_date"].transform("first")
        )
        age = (calendar_years(images["date"]) - calendar_years(born)).round(6)
        table.reject(age < 0, "date is before birth_date", "date")
        images["age"] = images["age"].fillna(age)
    table.finish()
    return images.rename(columns={name: f"manifest_{name}" for name in RESERVED})
