"""The whole analysis of one genuine-score table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from faceage.aging.models import RANDOM, RANDOM_WITH_QUALITY, Diagnostics, Model, diagnose
from faceage.aging.rates import (
    Identification,
    Tradeoff,
    disparities,
    failures_to_acquire,
    fnmr_by_lapse,
    group_errors,
    identify,
    quality_correlations,
    tradeoff,
)
from faceage.aging.settings import FORMULAS, Analysis
from faceage.errors import FaceageError, require
from faceage.progress import working
from faceage.scores.impostors import Impostors
from faceage.stats.bootstrap import Resamples
from faceage.stats.design import variables
from faceage.stats.rates import OperatingPoint, operating_point

Thresholds = Impostors | dict[float, float] | None  # or a threshold for each FMR, or nothing


@dataclass(frozen=True)
class Study:
    """All that the scores allow. A table is empty, and a part None, where they do not."""

    genuine: pd.DataFrame
    impostors: Impostors | None
    settings: Analysis
    points: list[OperatingPoint]
    models: dict[str, Model]
    skipped: dict[str, str]  # why each other model was not fitted
    diagnostics: Diagnostics | None
    by_lapse: pd.DataFrame
    groups: pd.DataFrame
    disparities: pd.DataFrame
    failures: pd.DataFrame
    correlations: pd.DataFrame
    tradeoff: Tradeoff | None
    identification: Identification | None

    @property
    def usable_points(self) -> list[OperatingPoint]:
        """The operating points that have a threshold. The first leads the report."""
        return [point for point in self.points if point.exists]

    @cached_property
    def operating_points(self) -> pd.DataFrame:
        return pd.DataFrame([point.summary(self.genuine) for point in self.points])

    @cached_property
    def summaries(self) -> dict[str, dict[str, Any]]:
        """Each model's entry in `results.json`."""
        summaries: dict[str, dict[str, Any]] = {}
        for name, model in self.models.items():
            summary = summaries[name] = model.summary(self.points, self.settings.max_fnmr)
            if "B_T" in summaries and summary["genuine"] == summaries["B_T"]["genuine"]:
                baseline = summaries["B_T"]["aic"]
            else:
                baseline = model.aic_of_lapse_alone()
            summary["aic_minus_B_T"] = summary["aic"] - baseline
        return summaries


def resamples_for(
    runs: list[tuple[pd.DataFrame, Thresholds]], replicates: int, seed: int
) -> Resamples:
    """Replicates of everyone who has a genuine or an impostor score in any of the runs."""
    require(seed >= 0, "seed cannot be negative.")
    subjects = [pd.Index(genuine["subject"].unique()) for genuine, _ in runs]
    subjects += [i.subjects for _, i in runs if isinstance(i, Impostors) and i.subjects is not None]
    return Resamples.draw(subjects[0].append(subjects[1:]), replicates, seed)


def study(
    genuine: pd.DataFrame,
    impostors: Thresholds,
    settings: Analysis,
    seed: int = 0,
    attempts: pd.DataFrame | None = None,
    *,
    resamples: Resamples | None = None,
    by_group: bool = True,
) -> Study:
    """Analyze genuine scores. `attempts` has `subject` and `failed` for all that was tried."""
    require(
        len(genuine) < 3 or genuine["score"].nunique() > 1,
        "There is nothing to study: all genuine scores are equal. Check the matcher or the score "
        "column.",
    )
    resamples = resamples or resamples_for([(genuine, impostors)], settings.bootstrap, seed)
    if isinstance(impostors, Impostors):
        points = [operating_point(fmr, impostors, resamples) for fmr in settings.fmr]
    else:
        points = [OperatingPoint(*given) for given in (impostors or {}).items()]
        impostors = None
    usable = [point for point in points if point.exists]

    with working("Fitting models"):
        models, skipped = _fit_models(genuine, settings, resamples)
        groups = group_errors(genuine, usable if by_group else [], impostors, settings, resamples)
    searched = settings.identification and {"rank", "best_impostor"} <= set(genuine)
    return Study(
        genuine,
        impostors,
        settings,
        points,
        models,
        skipped,
        diagnose(models["B_T"]) if "B_T" in models else None,
        fnmr_by_lapse(genuine, usable, models.get("B_T")),
        groups,
        disparities(groups),
        pd.DataFrame() if attempts is None else failures_to_acquire(attempts, settings.min_group),
        quality_correlations(genuine, resamples),
        tradeoff(genuine["score"], impostors) if impostors else None,
        identify(genuine, settings.fpir, resamples) if searched else None,
    )


def _fit_models(
    genuine: pd.DataFrame, settings: Analysis, resamples: Resamples
) -> tuple[dict[str, Model], dict[str, str]]:
    formulas = FORMULAS | settings.models
    if "lapse_years" not in genuine:
        return {}, dict.fromkeys(
            formulas,
            "the scores carry no lapse, date or age (a table's own column is named with "
            "data.columns.lapse_years)",
        )
    table, models, skipped = variables(genuine), {}, {}
    for name, formula in formulas.items():
        random = (
            RANDOM_WITH_QUALITY if name == "Q_T" and settings.quality_random_effects else RANDOM
        )
        try:
            models[name] = Model.of(
                table, formula, resamples, random=random, min_group=settings.min_group
            )
        except FaceageError as reason:
            skipped[name] = str(reason)
    return models, skipped
