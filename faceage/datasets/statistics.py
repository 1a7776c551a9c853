"""Describe a data set: its statistics, as in Table 1 of Deb et al., and the result of `check`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from faceage.datasets.dataset import EYES, GROUPS, Dataset, Fault, fault_table
from faceage.datasets.protocols import (
    NAME_THE_TIME,
    Protocol,
    Selection,
    has_time,
    in_order,
    require_time,
)
from faceage.errors import FaceageError, require
from faceage.page.numbers import UNKNOWN, statistic

TIMELESS = (
    "The images have no date or age, so they can train a matcher but not show aging. "
    + NAME_THE_TIME
)


@dataclass(frozen=True)
class Checked:
    """What `check` found in a data set or in a table of scores.

    Args:
        statistics: Deb et al.'s Table 1, for `All` the images and for those `Selected`.
        selection: How many `images` and `subjects` each `rule` removed.
        notes: A sentence on each fault, with its rows.
        faults: A line for each fault of each row.
        removed: `selection` in words.
        columns: For scores, how each of the tables' columns was understood.

    Example:
        >>> faceage.check(faceage.Synthetic(6)).statistics.loc["Subjects"].tolist()
        [6.0, 6.0]
    """

    statistics: pd.DataFrame
    selection: pd.DataFrame
    notes: list[str]
    faults: pd.DataFrame
    removed: list[str]
    columns: pd.DataFrame | None = None

    @staticmethod
    def of(dataset: Dataset, faults: list[Fault], protocol: Protocol, stop: str) -> "Checked":
        """Describe the data set. If something would `stop` a study, raise it with all the notes."""
        images = dataset.images
        notes = [fault.located(dataset) for fault in faults]
        notes += map(str, dataset.cautions())
        if dataset.strays:
            notes[-1] += f" The first is {dataset.strays[0]!r}."
        require(not stop, "\n".join([stop, *notes]))

        # Missing files stay in, so that a manifest can be judged away from its images.
        sound = Selection(images).without_faults(faults)
        if not has_time(images):
            notes.append(TIMELESS)
        else:
            try:
                require_time(sound.images)
            except FaceageError as error:
                raise FaceageError("\n".join([str(error), *notes])) from None
        kept = protocol.select(sound)
        columns = {"All": statistics(in_order(images)), "Selected": statistics(kept.images)}
        listing = fault_table(images, faults)
        return Checked(pd.DataFrame(columns), kept.table(), notes, listing, kept.removed_lines())

    def __str__(self) -> str:
        table = self.statistics.to_string(float_format=statistic, na_rep=UNKNOWN)
        rules = "\n".join(
            ["Removed before any face is detected:", *(self.removed or ["  nothing"])]
        )
        parts = [table, rules]
        if self.columns is not None:
            parts = [columns_text(self.columns), table]
        return "\n\n".join([*parts, *(self.notes or ["No fault was found."])])

    def _repr_html_(self) -> str:
        return self.statistics.to_html(float_format=statistic, na_rep=UNKNOWN)


def columns_text(columns: pd.DataFrame) -> str:
    """How each column of a table was understood, as aligned text."""
    shown = columns if columns["table"].nunique() > 1 else columns.drop(columns="table")
    lines = np.vstack([shown.columns.str.replace("_", " ").str.capitalize(), shown]).astype(str)
    padded = np.char.ljust(lines, np.char.str_len(lines).max(axis=0))
    return "\n".join("  ".join(line).rstrip() for line in padded)


def eye_distance(images: pd.DataFrame) -> pd.Series:
    """Pixels between the eyes, missing where their positions are."""
    left_x, left_y, right_x, right_y = (
        column for _, column in images.reindex(columns=EYES).items()
    )
    return np.hypot(right_x - left_x, right_y - left_y)


def statistics(images: pd.DataFrame) -> dict[str, float]:
    """Each statistic that the columns allow, by its label. The images are `in_order`."""
    by_subject = images.groupby("subject")
    sizes, spans = by_subject.size(), by_subject["lapse_years"].max()
    probes = images[by_subject.cumcount() > 0]
    values = {
        "Images": len(images),
        "Subjects": len(sizes),
        "Mean images per subject": sizes.mean(),
        "Most images of one subject": sizes.max(),
        "Mean lapse since enrollment (years)": probes["lapse_years"].mean(),
        "Mean time span (years)": spans.mean(),
        "Longest time span (years)": spans.max(),
        "Mean age (years)": images["age"].mean(),
        "Youngest age (years)": images["age"].min(),
        "Oldest age (years)": images["age"].max(),
    }
    for group in images.columns.intersection(GROUPS):
        levels = by_subject[group].first().fillna("unknown")
        for level, count in levels.value_counts().sort_index().items():
            values[f"{group.capitalize()}: {level} (% of subjects)"] = 100 * count / len(levels)
    values["Mean eye distance (pixels)"] = eye_distance(images).mean()
    return {label: float(value) for label, value in values.items() if pd.notna(value)}


def score_statistics(genuine: pd.DataFrame) -> dict[str, float]:
    """`statistics` of a genuine-score table, which implies an enrolled image for each subject."""
    for name in genuine.columns.intersection(["probe_path", "probe_key"])[:1]:
        if genuine[name].nunique() > genuine["subject"].nunique():  # a probe may be in many pairs
            lapses = genuine.reindex(columns=["lapse_years"])["lapse_years"]
            longest_first = genuine.loc[lapses.sort_values(ascending=False, kind="stable").index]
            genuine = longest_first.drop_duplicates(["subject", name])
    known = genuine.reindex(columns=["subject", "lapse_years", "enroll_age", "probe_age"])
    known = known.join(genuine[genuine.columns.intersection(GROUPS)]).assign(path="")
    enrolled = known.drop_duplicates("subject")
    images = pd.concat(
        [
            enrolled.assign(lapse_years=0 * enrolled["lapse_years"], age=enrolled["enroll_age"]),
            known.assign(age=known["probe_age"]),
        ],
        ignore_index=True,
    )
    return statistics(images)
