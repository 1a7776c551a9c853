"""For whom a study answers: everyone, or children and adults apart, and the groups among them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from faceage.errors import FaceageError
from faceage.scores.impostors import GroupKey

if TYPE_CHECKING:
    from faceage.aging.inputs import Analysis

ADULT = 18
LIFE_STAGE, CHILDREN, ADULTS, UNKNOWN_AGE = "life_stage", "children", "adults", "age unknown"
USUAL_GROUPS = ["gender", "race", "enroll_age"]  # which the data need not have
AGES = ["enroll_age", "probe_age"]
MOST_NUMBERS = 12  # a column with more different numbers is cut into quartiles
MOST_LEVELS = 50  # of one column, the largest
LABELS = ["by", "group", "among"]


@dataclass(frozen=True)
class Group:
    """Some of a study's attempts.

    Args:
        by: The column that picks them, or None for everyone.
        level: Their value in it.
        among: The life stage that they are part of, in a study that has children and adults.
        rows: Their positions in the table of attempts.
        peers: The positions of the attempts at any level of that column, in that life stage.
    """

    by: str | None
    level: str | None
    among: str | None
    rows: np.ndarray
    peers: np.ndarray

    @property
    def labels(self) -> dict[str, str | None]:
        """As the columns `by`, `group` and `among`."""
        return {"by": self.by, "group": self.level, "among": self.among}

    @property
    def is_main(self) -> bool:
        """Whether it is everyone or a life stage, and so belongs in the headline."""
        return self.by in (None, LIFE_STAGE)

    @property
    def key(self) -> GroupKey:
        """Its name among the groups whose impostor pairs are counted."""
        return str(self.by), f"{self.level} ({self.among})" if self.among else str(self.level)

    @property
    def possible_keys(self) -> list[GroupKey]:
        """That, and its names in a study of more ages, of which this one may be a part."""
        wider = [replace(self, among=stage).key for stage in (ADULTS, CHILDREN)]
        return [self.key, *([] if self.among else wider)]

    @property
    def rest(self) -> np.ndarray:
        """The positions of the attempts that it is compared with."""
        return np.setdiff1d(self.peers, self.rows, assume_unique=True)


def groups_of(attempts: pd.DataFrame, settings: "Analysis", min_group: int) -> list[Group]:
    """Everyone or else each life stage, the larger first, and then the groups within them."""
    subjects, everyone = pd.factorize(attempts["subject"])[0], np.arange(len(attempts))

    def split(by: str, levels: pd.Categorical, within: Group) -> Iterator[Group]:
        known = within.rows[levels.codes[within.rows] >= 0]
        sizes = pd.Series(subjects[known]).groupby(levels.codes[known]).nunique()
        for code in sorted(sizes[sizes >= min_group].nlargest(MOST_LEVELS).index):
            rows = known[levels.codes[known] == code]
            yield Group(by, levels.categories[code], within.level, rows, known)

    main = [Group(None, None, None, everyone, everyone)]
    if has_children_and_adults(attempts):
        main = list(split(LIFE_STAGE, life_stages(attempts["enroll_age"]), main[0]))
        main.sort(key=lambda stage: -len(np.unique(subjects[stage.rows])))
    columns = {name: column_for(name, attempts.columns) for name in settings.groups}
    levels = {
        name: levels_of(attempts[column], settings.age_bands)
        for name, column in columns.items()
        if column
    }
    return [
        *main,
        *(g for name in levels for stage in main for g in split(name, levels[name], stage)),
    ]


def members(attempts: pd.DataFrame, settings: "Analysis") -> dict[GroupKey, pd.Index]:
    """The subjects of each group that has an FMR, which needs each subject to be in one group."""
    subject, names = pd.factorize(attempts["subject"])
    sizes, found = np.bincount(subject), {}
    for group in groups_of(attempts, settings, min_group=1):
        own = np.unique(subject[group.rows])
        if group.by and sizes[own].sum() == len(group.rows):
            found[group.key] = names[own]
    return found


def has_children_and_adults(attempts: pd.DataFrame) -> bool:
    """Whether some enrolled before age 18 and some after."""
    ages = attempts.get("enroll_age", pd.Series(dtype=float))
    return bool((ages < ADULT).any() and (ages >= ADULT).any())


def column_for(name: str, columns: Iterable[str]) -> str | None:
    """The column that a name in `analysis.groups` means. A plain NAME may be the probe's."""
    return next((column for column in (name, f"probe_{name}") if column in columns), None)


def require_columns(names: list[str], columns: Iterable[str], also: Iterable[str] = ()) -> None:
    """Refuse a name in `analysis.groups` that is none of these, unless it is a usual one."""
    columns = list(columns)
    for name in names:
        if name not in (*USUAL_GROUPS, LIFE_STAGE, *also) and not column_for(name, columns):
            close = get_close_matches(name, columns, 1)
            hint = f"Did you mean {close[0]}?" if close else f"It has {', '.join(columns)}."
            raise FaceageError(
                f"analysis.groups names {name}, and the data has no such column. {hint}"
            )


def levels_of(column: pd.Series, age_bands: list[int]) -> pd.Categorical:
    """A column as text levels in their order: ages in bands, and many numbers in quartiles."""
    if column.name in AGES:
        edges = sorted({0, *age_bands})
        labels = [f"{start}-{stop - 1}" for start, stop in pairwise(edges)] + [f"{edges[-1]}+"]
        return pd.Categorical(pd.cut(column, [*edges, np.inf], right=False, labels=labels))
    if not pd.api.types.is_numeric_dtype(column):
        return pd.Categorical(column.astype("str"))
    if column.nunique() <= MOST_NUMBERS:
        return pd.Categorical(column.astype(float)).rename_categories("{:.15g}".format)
    decimals = 3 - int(np.floor(np.log10(np.ptp(column.dropna()))))  # four digits of the range
    cuts = sorted({*column.quantile([0.25, 0.5, 0.75]).round(decimals)})
    texts = [f"{cut:.15g}" for cut in cuts]
    labels = [f"under {texts[0]}", *map(" to ".join, pairwise(texts)), f"{texts[-1]} and up"]
    return pd.Categorical(pd.cut(column, [-np.inf, *cuts, np.inf], right=False, labels=labels))


def are_main(table: pd.DataFrame) -> pd.Series:
    """Whether each row of a table is for everyone or for a life stage."""
    return table["by"].isna() | (table["by"] == LIFE_STAGE)


def in_reading_order(table: pd.DataFrame, by: str = "by") -> pd.DataFrame:
    """A table of groups with its age bands from youngest to oldest, across the life stages."""
    places = np.arange(len(table))
    bands = np.flatnonzero(table[by] == "enroll_age")
    labels = table.iloc[bands]
    youngest = labels["group"].str.extract(r"(\d+)", expand=False).astype(int)
    places[bands] = bands[np.lexsort([labels["among"] != CHILDREN, youngest])]
    return table.iloc[places]


def labeled(table: pd.DataFrame) -> pd.DataFrame:
    """A table whose `by`, `group` and `among` are text, even where all are missing."""
    return table.astype(dict.fromkeys(table.columns.intersection(LABELS), "str"))


def life_stages(ages: pd.Series) -> pd.Categorical:
    """The life stage of each age at enrollment."""
    codes = np.select([ages >= ADULT, ages < ADULT], [0, 1], 2)
    return pd.Categorical.from_codes(codes, pd.Index([ADULTS, CHILDREN, UNKNOWN_AGE]))
