"""The result of an aging study."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from faceage.aging import answer, archive, page
from faceage.aging.fits import Diagnostics
from faceage.aging.inputs import Inputs, Provenance
from faceage.aging.models import Model, Period
from faceage.aging.rates import Identification
from faceage.errors import Caution
from faceage.page.blocks import SYNTHETIC, Page
from faceage.results import Record, Result, Run
from faceage.stats.bootstrap import Estimate


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Study(Result):
    """How a matcher's scores and errors change with the time since enrollment.

    A table is empty, and a part is None, where the scores do not allow it. In a table, a column
    NAME has its interval in NAME_low and NAME_high.

    Args:
        inputs: The `genuine` table, the `impostors` and the `settings`.
        provenance: The matcher, the data and what was left out.
        headline: The answer, in a sentence.
        cautions: What a reader must know before quoting it.
        models: Each mixed model, by name.
        skipped_models: Why each other one was not fitted.
        diagnostics: How well model B_T fits.
        operating_points: The threshold and the FNMR for each FMR.
        fnmr_by_lapse: The observed FNMR in bins of lapse, beside B_T's.
        det: The DET curve.
        eer: The equal error rate, or NaN.
        groups: The error rates and years of each gender and race.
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
        """The share of all genuine attempts that are rejected at that FMR."""
        if self.fmr is None:
            return Estimate()
        return Estimate.from_row(self.operating_points.set_index("fmr").loc[self.fmr], "fnmr")

    @property
    def reenrollment(self) -> Period | None:
        """Model B_T's re-enrollment period at that FMR."""
        if self.fmr is None or "B_T" not in self.models:
            return None
        return self.models["B_T"].periods_at(self.fmr)[0]

    def summary(self) -> list[str]:
        banner = SYNTHETIC if self.provenance.synthetic else ""
        notes = "\n".join(f"Note: {caution}" for caution in self.cautions)
        return [text for text in (banner, self.headline, answer.lead(self), notes) if text]

    def page(self) -> Page:
        return page.page(self)

    def listings(self) -> dict[str, pd.DataFrame]:
        tables = {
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
