"""A data set's statistics, as in Table 1 of Deb et al."""

import numpy as np
import pandas as pd

from faceage.datasets.dataset import EYES, GROUPS


def eye_distance(images: pd.DataFrame) -> pd.Series:
    """Pixels between the eyes, missing where their positions are."""
    left_x, left_y, right_x, right_y = (
        column for _, column in images.reindex(columns=EYES).items()
    )
    return np.hypot(right_x - left_x, right_y - left_y)


def statistics(images: pd.DataFrame, min_group: int = 1) -> dict[str, float]:
    """Each statistic that the columns allow, by its label. The images are `in_order`.

    A group of fewer than `min_group` subjects is left out.
    """
    by_subject = images.groupby("subject")
    sizes, spans = by_subject.size(), by_subject["lapse_years"].max()
    values = {
        "Images": len(images),
        "Subjects": len(sizes),
        "Mean images per subject": sizes.mean(),
        "Most images of one subject": sizes.max(),
        "Mean lapse since enrollment (years)": images["lapse_years"][
            by_subject.cumcount() > 0
        ].mean(),
        "Mean time span (years)": spans.mean(),
        "Longest time span (years)": spans.max(),
        "Mean age (years)": images["age"].mean(),
        "Youngest age (years)": images["age"].min(),
        "Oldest age (years)": images["age"].max(),
    }
    for group in images.columns.intersection(GROUPS):
        levels = by_subject[group].first().fillna("unknown")
        for level, count in levels.value_counts().sort_index().items():
            if count >= min_group:
                values[f"{group.capitalize()}: {level} (% of subjects)"] = 100 * count / len(levels)
    values["Mean eye distance (pixels)"] = eye_distance(images).mean()
    return {label: float(value) for label, value in values.items() if pd.notna(value)}


def score_statistics(genuine: pd.DataFrame, min_group: int = 1) -> dict[str, float]:
    """The same for a genuine-score table, which implies an enrollment image for each subject."""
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
    return statistics(images, min_group)
