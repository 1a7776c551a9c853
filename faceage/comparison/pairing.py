"""Open the runs to compare, and find the genuine attempts that they share."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from os import PathLike
from pathlib import Path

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


def shared_comparisons(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The rows of each table of attempts that all have, in one order.

    Rows are the same if they have the same subject, lapse and images. Where images are not named,
    the subject's age and groups must agree too, and rows that tie on all this are kept only if
    every run has equally many: which of them a run lacks cannot be known.
    """
    images = image_columns(tables)
    optional = ["lapse_years", *([] if images else CONFIRMING)]
    if images and any(t["lapse_years"].isna().any() for t in tables.values() if "lapse_years" in t):
        optional = []  # a failure's row may name its images and no more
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


def alike_described(shared: dict[str, pd.DataFrame], groups: list[str]) -> dict[str, pd.DataFrame]:
    """The shared rows with one lapse, age and set of groups for all: the first that a run gives."""
    described: dict[str, pd.Series] = {}
    for table in shared.values():
        for name in ("lapse_years", "enroll_age", *groups):
            if column := column_for(name, table.columns):
                described[column] = described.get(column, table[column]).fillna(table[column])
    return {name: table.assign(**described) for name, table in shared.items()}
