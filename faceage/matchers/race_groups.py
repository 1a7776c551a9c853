"""The groups that own-race-bias spaces are trained on, from the user's `race` column."""

import pandas as pd

from faceage.errors import require


def subject_groups(images: pd.DataFrame) -> pd.Series:
    """Each image's group: its subject's most frequent label, or the first such in the alphabet."""
    require(
        "race" in images and images["race"].notna().any(),
        "Training the own-race-bias spaces needs group labels, and these images have none. Give "
        "the manifest a race column. Matching with trained weights needs no labels.",
    )
    counts = images.groupby(["subject", "race"]).size().sort_values(ascending=False, kind="stable")
    labels = counts.index.to_frame(index=False).groupby("subject")["race"].first()
    return images["subject"].map(labels)


def chosen_groups(labels: pd.Series, wanted: list[str] | None, key: str) -> list[str]:
    """The groups that the setting `key` names, or else all, in alphabetical order."""
    present = sorted(labels.dropna().unique())
    groups = present if wanted is None else sorted(set(wanted))
    unknown = [group for group in groups if group not in present]
    require(
        not unknown,
        f"{key} names {', '.join(unknown)}, which no subject has as race. The data has "
        f"{', '.join(present)}.",
    )
    require(
        len(groups) >= 2,
        f"Own-race bias needs at least 2 groups, and has {len(groups)}. "
        f"Check {key} and the race column.",
    )
    return groups
