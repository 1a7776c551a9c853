"""Errors and tolerated years for each demographic group, at the thresholds that all share."""

from contextlib import suppress

import numpy as np
import pandas as pd

from faceage.analysis.models import Model, years_columns
from faceage.analysis.rates import lapse_bins, subject_rate
from faceage.analysis.resampling import Estimate, Resamples
from faceage.analysis.settings import COVERAGES, Analysis
from faceage.analysis.thresholds import OperatingPoint, group_fmr
from faceage.data.dataset import GROUPS
from faceage.errors import FaceageError
from faceage.scoring.impostors import Impostors


def large_groups(
    table: pd.DataFrame, attribute: str, min_group: int
) -> list[tuple[str, pd.DataFrame]]:
    """Each level with its rows, if it is large enough that its figures point to nobody."""
    groups = table.groupby(attribute)
    return [(level, rows) for level, rows in groups if rows["subject"].nunique() >= min_group]


def group_errors(
    genuine: pd.DataFrame,
    points: list[OperatingPoint],
    impostors: Impostors | None,
    settings: Analysis,
    resamples: Resamples,
) -> pd.DataFrame:
    """A row per group and FMR. Years come from B_T fitted to the group alone."""
    records = []
    for attribute in genuine.columns.intersection(GROUPS) if points else []:
        for group, rows in large_groups(genuine, attribute, settings.min_group):
            subjects, model = rows["subject"].nunique(), None
            if "lapse_years" in rows:
                with suppress(FaceageError):
                    model = Model.of(rows.assign(lapse=rows["lapse_years"]), "lapse", resamples)
            for point in points:
                within = Estimate()
                if impostors and impostors.subjects is not None:
                    tail = impostors.groups.get((attribute, str(group)))
                    within = (
                        group_fmr(tail, point, impostors.subjects, resamples) if tail else within
                    )
                record = {"attribute": attribute, "group": group, "subjects": subjects}
                record |= {"fmr": point.fmr} | within.named("group_fmr")
                record |= point.fnmr(rows).named("fnmr")
                record |= years_columns(
                    "tolerated", model.tolerated(point, COVERAGES[-1]) if model else None
                )
                record |= years_columns(
                    "reenrollment", model.reenrollment(point, settings.max_fnmr) if model else None
                )
                records.append(record)
    return pd.DataFrame(records)


def disparities(groups: pd.DataFrame) -> pd.DataFrame:
    """NIST's two summaries of how unequal the groups' rates are (NISTIR 8429).

    `max_over_geomean` is 1 and `gini` is 0 for equal rates. A rate of zero leaves the first
    undefined.
    """
    records = []
    for (attribute, fmr), rows in (
        groups.groupby(["attribute", "fmr"], sort=False) if len(groups) else []
    ):
        for rate, column in (("FMR", "group_fmr"), ("FNMR", "fnmr")):
            if (n := len(x := rows[column].dropna().to_numpy())) > 1:
                ratio = x.max() / np.exp(np.log(x).mean()) if x.all() else np.nan
                gini = np.abs(x[:, None] - x).sum() / (2 * (n - 1) * x.sum()) if x.any() else 0.0
                summary = {"rate": rate, "max_over_geomean": ratio, "gini": gini}
                records.append({"attribute": attribute, "fmr": fmr, **summary})
    return pd.DataFrame(records)


def failures_to_acquire(attempts: pd.DataFrame, min_group: int) -> pd.DataFrame:
    """The share of attempts that `failed`: in all, by group and by lapse."""
    parts = [({"by": "all", "group": "all"}, attempts)]
    for attribute in attempts.columns.intersection(GROUPS):
        for group, rows in large_groups(attempts, attribute, min_group):
            parts.append(({"by": attribute, "group": group}, rows))
    for span, rows in lapse_bins(attempts):
        parts.append(
            ({"by": "lapse", "group": "{lapse_from:g} to {lapse_to:g}".format(**span)}, rows)
        )
    return pd.DataFrame(
        label
        | {"attempts": len(rows), "failed": int(rows["failed"].sum())}
        | subject_rate(rows["failed"], rows["subject"]).named("rate")
        for label, rows in parts
    )
