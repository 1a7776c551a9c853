"""Find the comparisons that several runs share."""

from functools import reduce

import pandas as pd

from faceage.errors import require

IDENTIFYING = [["enroll_sha256", "probe_sha256"], ["enroll_path", "probe_path"]]


def shared_comparisons(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The rows of each genuine table that all have, in one order.

    Rows are the same if they have the same subject, lapse and images. Images are known by
    content, or else by path, where all the tables name them.
    """

    def everywhere(columns: list[str]) -> bool:
        return all(set(columns) <= set(table) for table in tables.values())

    images = next(filter(everywhere, IDENTIFYING), [])
    columns = ["subject", *["lapse_years"] * everywhere(["lapse_years"]), *images]
    keyed = {}
    for name, table in tables.items():
        key = table[columns].round(3)
        keyed[name] = table.set_axis(
            pd.MultiIndex.from_frame(key.assign(nth=key.groupby(columns).cumcount()))
        )
    shared = reduce(
        pd.MultiIndex.intersection, (table.index for table in keyed.values())
    ).sort_values()

    subjects = reduce(set.intersection, (set(table["subject"]) for table in tables.values()))
    possible = min(table["subject"].isin(subjects).sum() for table in tables.values())
    # IDs and lapses alone can coincide by chance, but not for most of the rows.
    related = shared.get_level_values("subject").nunique() >= 2 and (
        images or len(shared) > possible / 2
    )
    require(
        related,
        f"These runs are not on the same data: they have {len(subjects):,} subject IDs in common, "
        f"but only {len(shared):,} genuine comparisons. Compare runs that enroll the same "
        "photographs.",
    )
    return {name: table.loc[shared].reset_index(drop=True) for name, table in keyed.items()}
