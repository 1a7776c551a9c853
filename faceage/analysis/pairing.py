"""Find the comparisons that several runs share."""

from functools import reduce

import pandas as pd

from faceage.errors import require

IDENTIFYING = [["enroll_sha256", "probe_sha256"], ["enroll_path", "probe_path"], ["probe_key"]]
CONFIRMING = ["enroll_age", "gender", "race"]


def image_columns(tables: dict[str, pd.DataFrame]) -> list[str]:
    """The columns by which all the tables tell a subject's images apart, if there are any."""
    for columns in IDENTIFYING:
        if all(set(columns) <= set(table) for table in tables.values()):
            # bob's files may give every probe the same placeholder for a key.
            repeats = any(
                table.duplicated(["subject", *columns]).any() for table in tables.values()
            )
            return [] if repeats and columns == ["probe_key"] else columns
    return []


def shared_comparisons(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The rows of each genuine table that all have, in one order.

    Rows are the same if they have the same subject, lapse and images. Where images are not named,
    the subject's age and groups must agree too, and rows that tie on all this are kept only if
    every run has equally many: which of them a run lacks cannot be known.
    """
    images = image_columns(tables)
    optional = ["lapse_years", *([] if images else CONFIRMING)]
    columns = ["subject", *(c for c in optional if all(c in t for t in tables.values())), *images]
    keyed = {}
    for name, table in tables.items():
        key = table[columns].round(3).astype("str").fillna("")
        ties = key.groupby(columns)["subject"]
        key = key.assign(nth=ties.cumcount(), of=ties.transform("size"))
        keyed[name] = table.set_axis(pd.MultiIndex.from_frame(key))
    shared = reduce(pd.MultiIndex.intersection, (table.index for table in keyed.values()))

    subjects = reduce(set.intersection, (set(table["subject"]) for table in tables.values()))
    possible = min(table["subject"].isin(subjects).sum() for table in tables.values())
    # IDs and lapses alone can coincide by chance, but not for most of the rows.
    require(
        shared.get_level_values("subject").nunique() >= 2
        and (images or len(shared) > possible / 2),
        f"These runs are not on the same data: they have {len(subjects):,} subject IDs in common "
        f"(001 is not 1), and {len(shared):,} genuine comparisons. Compare runs that enroll the "
        "same photographs. A probe_key column in each score table helps to match its rows.",
    )
    order = next(iter(keyed.values())).index
    return {
        name: table.loc[order[order.isin(shared)]].reset_index(drop=True)
        for name, table in keyed.items()
    }
