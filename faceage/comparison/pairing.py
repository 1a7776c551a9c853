"""Open the runs to compare, and find the genuine attempts that they share."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from faceage.aging.groups import column_for
from faceage.aging.result import Study
from faceage.errors import require
from faceage.page.blocks import read_csv
from faceage.results import SWEEP_TABLE, Run
from faceage.storage.atomic import naming_damage

IDENTIFYING = [["enroll_sha256", "probe_sha256"], ["enroll_path", "probe_path"], ["probe_key"]]
CONFIRMING = ["enroll_age", "gender", "race"]
# In a job's name such as `path=a.npy (seed=1)`, a value that is no number, and so may be a file's.
TEXT_VALUE = r"(?<!name)=(?![\d.e-]+(?: \(|,|\)|$)).*?(?= \(\w+=|, \w+=|\)$|$)"


def open_runs(
    folders: Sequence[str | PathLike[str]], names: list[str] | None
) -> dict[str, Run[Study]]:
    """Each study under a name of its own. A sweep's folder stands for its finished jobs."""
    runs: list[tuple[Run[Study], str | None]] = []
    for given in [folders] if isinstance(folders, str | PathLike) else folders:
        folder = Path(given).expanduser()
        runs += _jobs(folder) if (folder / SWEEP_TABLE).is_file() else [(Run(folder), None)]
    for run, _ in runs:
        require(
            isinstance(run.result, Study),
            f"{run.folder} is not a run of evaluate or analyze, nor a sweep of them.",
        )
    require(
        len(runs) >= 2,
        f"A comparison needs two finished runs or more, and has {len(runs)}. Give runs=[DIR,DIR], "
        "or a sweep's folder.",
    )
    require(
        not names or len(set(names)) == len(runs) == len(names),
        f"names must list {len(runs)} different names.",
    )
    labels = names or [label or run.result.provenance.matcher.name for run, label in runs]
    times = Counter(labels)
    return {
        label if times[label] == 1 else f"{label} {number}": run
        for number, (label, (run, _)) in enumerate(zip(labels, runs, strict=True), 1)
    }


def _jobs(sweep: Path) -> list[tuple[Run[Study], str | None]]:
    """Each finished job of a sweep, and a name for it that holds no file's."""
    with naming_damage(sweep / SWEEP_TABLE):
        jobs = read_csv(sweep / SWEEP_TABLE).query("status != 'failed'")
        if "label" not in jobs:  # release 0.1.0 wrote only `run`
            jobs["label"] = [re.sub(TEXT_VALUE, "", run) for run in jobs["run"]]
        return [(Run(sweep / job.folder), job.label) for job in jobs.itertuples()]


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


def shared_comparisons(
    tables: dict[str, pd.DataFrame], groups: Sequence[str] = ()
) -> dict[str, pd.DataFrame]:
    """The rows of each table of attempts that all have, in one order.

    Rows are the same if they have the same subject, lapse and images. Where images are not named,
    the subject's age and groups must agree too, and rows that tie on all this are kept only if
    every run has equally many: which of them a run lacks cannot be known.
    """
    images = image_columns(tables)
    if not images:
        tables = {name: _with_failures_dated(name, tables) for name in tables}

    def is_given_by_all(name: str) -> bool:  # a failure's row may be half empty
        return all(name in t and t[name][t["score"].isna()].notna().all() for t in tables.values())

    first = next(iter(tables.values()))
    labels = first.select_dtypes("str").columns.intersection(groups)
    optional = ["lapse_years", *([] if images else [*CONFIRMING, *labels])]
    columns = list(dict.fromkeys(["subject", *filter(is_given_by_all, optional), *images]))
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


def _with_failures_dated(name: str, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """A run's attempts, whose failures with no lapse take those that only another run has."""
    own = tables[name]
    if "lapse_years" not in own or (undated := own["lapse_years"].isna()).sum() == 0:
        return own

    def numbered(table: pd.DataFrame) -> pd.MultiIndex:
        key = table[["subject", "lapse_years"]].dropna().round(3)
        return pd.MultiIndex.from_frame(key.assign(nth=key.groupby(list(key)).cumcount()))

    dated = [numbered(table) for table in tables.values() if "lapse_years" in table]
    lacking = reduce(pd.MultiIndex.union, dated).difference(numbered(own)).to_frame(index=False)
    failures = own["subject"][undated].sort_values()
    lacking = lacking[lacking["subject"].isin(failures)].sort_values("subject")
    require(
        lacking["subject"].tolist() == failures.tolist(),
        f"{name} has failures with no lapse, and the other runs do not show which attempts those "
        "are. Analyze tables that have a probe_key column, or the lapse in every row.",
    )
    lapses = pd.Series(lacking["lapse_years"].to_numpy(), failures.index)
    return own.assign(lapse_years=own["lapse_years"].fillna(lapses))


def alike_described(shared: dict[str, pd.DataFrame], groups: list[str]) -> dict[str, pd.DataFrame]:
    """The shared rows with one lapse, age and set of groups for all: the first that a run gives.

    Unless the images are named, a subject's rows are matched only by what all the runs give. So a
    column that varies within subjects, and that some run lacks, is then known of none.
    """
    tables, described = list(shared.values()), {}
    for name in ("lapse_years", "enroll_age", *groups):
        for column in {column_for(name, table.columns) for table in tables} - {None}:
            given = [table[column] for table in tables if column in table]
            values = reduce(pd.Series.fillna, given)
            is_constant = values.groupby(tables[0]["subject"]).nunique().max() <= 1
            is_matched = len(given) == len(tables) or is_constant or image_columns(shared)
            described[str(column)] = values if is_matched else pd.Series(np.nan, values.index)
    unknown = ["lapse_years"] if described.get("lapse_years", pd.Series([0])).isna().all() else []
    return {name: table.assign(**described).drop(columns=unknown) for name, table in shared.items()}
