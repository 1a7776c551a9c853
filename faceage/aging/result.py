"""The result of an aging study."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from faceage.aging import answer, archive, cautions, page
from faceage.aging.fits import Diagnostics
from faceage.aging.inputs import Inputs, Provenance
from faceage.aging.models import Model, Period
from faceage.aging.rates import Identification
from faceage.aging.rejections import as_table, each_group
from faceage.errors import Caution
from faceage.page.blocks import SYNTHETIC, Page
from faceage.results import Record, Result, Run
from faceage.stats.bootstrap import Estimate
from faceage.stats.curve import Crossing


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Study(Result):
    """How a matcher's scores and errors change with the time since enrollment.

    A table is empty, and a part is None, where the scores do not allow it. In a table, a column
    NAME has its interval in NAME_low and NAME_high, or else in `low` and `high`. The columns `by`,
    `group` and `among` say whose row it is, and are missing for everyone.

    Args:
        inputs: The `genuine` table, the `impostors` and the `settings`.
        provenance: The matcher, the data and what was left out.
        headline: The answer, in a sentence.
        cautions: What a reader must know before quoting it.
        periods: The re-enrollment period for each FMR and group. The first is the headline's.
        horizons: The share of attempts `rejected` after so many `years`, failures included.
        curves: The same along all the lapses that the data support.
        rejections_by_lapse: That share as observed, in bins of lapse.
        models: Each mixed model, by name.
        skipped_models: Why each other one was not fitted.
        diagnostics: How well model B_T fits.
        operating_points: The threshold and the FNMR for each FMR.
        fnmr_by_lapse: The observed FNMR in bins of lapse, beside B_T's.
        det: The DET curve.
        eer: The equal error rate, or NaN.
        groups: Each group's error rates and years, and the test of its difference from the rest.
        disparities: How unequal those are.
        failures_to_acquire: The attempts that gave no score.
        quality_correlations: Of the score with each image's quality.
        identification: Search against the enrollment images.

    Example:
        >>> study = faceage.study(scores, impostors)
        >>> round(study.reenrollment.years.value), round(study.fnmr.value, 1)
        (10, 0.1)
    """

    inputs: Inputs
    provenance: Provenance
    headline: str = ""
    cautions: list[Caution] = field(default_factory=list)
    periods: pd.DataFrame
    horizons: pd.DataFrame
    curves: pd.DataFrame
    rejections_by_lapse: pd.DataFrame
    models: dict[str, Model]
    skipped_models: dict[str, str]
    diagnostics: Diagnostics | None
    operating_points: pd.DataFrame
    fnmr_by_lapse: pd.DataFrame
    det: pd.DataFrame
    eer: float
    groups: pd.DataFrame
    disparities: pd.DataFrame
    failures_to_acquire: pd.DataFrame
    quality_correlations: pd.DataFrame
    identification: Identification | None

    @property
    def genuine(self) -> pd.DataFrame:
        """The genuine-score table."""
        return self.inputs.genuine

    @property
    def fmr(self) -> float | None:
        """The first FMR that has a threshold, at which the answer is given."""
        usable = self.operating_points.reindex(columns=["fmr", "threshold"]).dropna()
        return float(usable["fmr"].iloc[0]) if len(usable) else None

    @property
    def fnmr(self) -> Estimate:
        """The share of all genuine scores that are below the threshold for that FMR."""
        if self.fmr is None:
            return Estimate()
        return Estimate.from_row(self.operating_points.set_index("fmr").loc[self.fmr], "fnmr")

    @property
    def failures(self) -> int | None:
        """How many genuine attempts gave no score, if that is known."""
        attempts = self.inputs.attempts
        return None if attempts is None else int(attempts["score"].isna().sum())

    @property
    def reenrollment(self) -> Period | None:
        """The headline's period: at that FMR, for everyone or else for the larger life stage."""
        if self.periods.empty:
            return None
        first = self.periods.iloc[0]
        years = Estimate(*map(float, first[["years", "low", "high"]]))
        return Period(
            float(first["fmr"]), float(first["max_fnmr"]), years, Crossing(first["status"])
        )

    def predict(self, lapses: ArrayLike) -> pd.DataFrame:
        """The share of attempts rejected at any lapses, for each FMR and group.

        Args:
            lapses: Years since enrollment.

        Returns:
            A table like `horizons`, with NaN at a lapse that the data do not support.

        Example:
            >>> rates = faceage.study(scores, thresholds={0.001: 0.5}).predict([12, 30])
            >>> rates["rejected"].round(1).tolist()
            [0.3, nan]
        """
        years = np.atleast_1d(np.asarray(lapses, float))
        return as_table([row for group in each_group(self.inputs) for row in group.rows_at(years)])

    def summary(self) -> list[str]:
        banner = SYNTHETIC if self.provenance.synthetic else ""
        notes = "\n".join(
            f"Note: {c}" for c in self.cautions if c.code not in cautions.ABOUT_MODELS
        )
        paragraphs = [banner, self.headline, answer.lead(self), answer.beside(self), notes]
        return [text for text in paragraphs if text]

    def page(self) -> Page:
        return page.page(self)

    def listings(self) -> dict[str, pd.DataFrame]:
        tables = {
            "rejection_curves": self.curves if len(self.curves) else None,
            "det": self.det if len(self.det) else None,
            "cmc": self.identification.cmc if self.identification else None,
            "lowest_pairs": page.lowest_pairs(self),
            "outside_band": page.outside_band(self),
            "faults": self.provenance.faults,
            "likely_mislabeled": self.provenance.mislabeled,
        }
        return {name: table for name, table in tables.items() if table is not None}

    def config(self) -> Record:
        return {"analysis": self.inputs.settings, "seed": self.inputs.seed}

    def record(self) -> Record:
        return archive.record(self)

    def write_data(self, folder: Path) -> None:
        archive.write_inputs(self.inputs, folder)
        if self.provenance.image_table is not None:
            self.provenance.image_table.to_parquet(folder / "images.parquet", index=False)

    @classmethod
    def read(cls, run: Run) -> "Study":
        return archive.read(cls, run)
