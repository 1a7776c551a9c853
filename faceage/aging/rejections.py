"""The study's answer: for each group, the rejections over time and the re-enrollment period."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from faceage.aging.groups import Group, labeled
from faceage.aging.inputs import Inputs
from faceage.stats.bootstrap import Estimate
from faceage.stats.curve import WANTED_YEARS, Crossing, Curve
from faceage.stats.decisions import Decisions, Difference, Measured
from faceage.stats.rates import OperatingPoint, lapse_bins

CURVE_POINTS = 61  # that are kept of each curve
MATCHED_LAPSES = 50  # at which a group is compared with the rest


@dataclass(frozen=True)
class Rejections:
    """One group's attempts at one threshold, and the figures that follow from them."""

    inputs: Inputs
    point: OperatingPoint
    group: Group

    @cached_property
    def decisions(self) -> Decisions:
        """What the matcher decided in the group's attempts."""
        return self.inputs.decisions(self.point).take(self.group.rows)

    @cached_property
    def curve(self) -> Curve | None:
        """The rejection curve, if the attempts have a lapse."""
        return Curve.fit(self.decisions) if "lapse_years" in self.inputs.judged else None

    @cached_property
    def period(self) -> tuple[Measured, Crossing]:
        """The re-enrollment period. Only for a group that has a curve."""
        assert self.curve
        return self.curve.period(self.inputs.settings.max_fnmr)

    @property
    def years(self) -> Estimate:
        """The period as it is reported, with no value where the data give only a bound."""
        measured, _ = self.period
        return measured.estimate._replace(value=np.nan) if measured.is_bound else measured.estimate

    def at(self, years: float) -> Measured | None:
        """The share rejected at this lapse, or None if the data do not support it."""
        if not (self.curve and self.curve.support.holds(years)):
            return None
        return self.curve.average(np.array([years]))

    def against_rest(self) -> Difference:
        """The group's share rejected minus that of the rest, had the rest the group's lapses."""
        rest = self.inputs.decisions(self.point).take(self.group.rest)
        if rest.subjects < max(1, self.inputs.settings.min_group):
            return Difference()
        if not self.curve:
            return Difference.of(self.decisions.share_rejected(), rest.share_rejected())
        other, lapses = Curve.fit(rest), self.decisions.lapse
        lapses = lapses[self.curve.support.holds(lapses) & other.support.holds(lapses)]
        if not len(lapses):
            return Difference()
        lapses = np.quantile(lapses, (np.arange(MATCHED_LAPSES) + 0.5) / MATCHED_LAPSES)
        return Difference.of(self.curve.average(lapses), other.average(lapses))

    def period_columns(self) -> dict[str, object]:
        """The period as a wider table holds it, if there is one."""
        if not self.curve:
            return {}
        return {**self.years.named("reenrollment"), "reenrollment_status": self.period[1].value}

    def period_rows(self) -> Iterator[dict[str, object]]:
        """The group's entry in `reenrollment`."""
        if not self.curve:
            return
        (years, low, high), limit, needed = self.years, self.inputs.settings.max_fnmr, np.nan
        if np.isfinite(years) and high - low > 2 * WANTED_YEARS:
            needed = float(f"{self.curve.subjects_needed(years, limit):.2g}")
        yield {
            "fmr": self.point.fmr,
            "max_fnmr": limit,
            **self.group.labels,
            **{"years": years, "low": low, "high": high, "status": self.period[1].value},
            "first_lapse": self.curve.support.first,
            "last_lapse": self.curve.support.last,
            "subjects": self.decisions.subjects,
            "subjects_needed": needed,
        }

    def rows_at(self, lapses: np.ndarray) -> Iterator[dict[str, object]]:
        """A row for each lapse, in the form of `horizons`."""
        if not self.curve:
            return
        rates = np.where(self.curve.support.holds(lapses), self.curve.at(lapses), np.nan)
        for years, rate, low, high in zip(lapses, *rates, strict=True):
            figures = {"years": years, "rejected": rate, "low": low, "high": high}
            yield {"fmr": self.point.fmr, **self.group.labels, **figures}

    def horizon_rows(self) -> Iterator[dict[str, object]]:
        """The group's entries in `horizons`."""
        return self.rows_at(np.array(self.inputs.settings.horizons, float))

    def curve_rows(self) -> Iterator[dict[str, object]]:
        """The whole curve, in the same form."""
        if self.curve:
            yield from self.rows_at(np.unique(self.curve.support.grid(CURVE_POINTS)))

    def observed_rows(self) -> Iterator[dict[str, object]]:
        """For everyone or a life stage, the share rejected in each bin of lapse."""
        if self.curve and self.group.is_main:
            attempts = {"subject": self.decisions.subject, "lapse_years": self.decisions.lapse}
            for span, rows in lapse_bins(pd.DataFrame(attempts)):
                share = self.decisions.take(rows.index.to_numpy()).share_rejected().estimate
                yield {
                    "fmr": self.point.fmr,
                    **self.group.labels,
                    **span,
                    **share.named("rejected"),
                }


def each_group(inputs: Inputs, *, main_only: bool = False) -> Iterator[Rejections]:
    """Every group at every threshold. The first gives the headline."""
    for point in inputs.usable_points:
        for group in inputs.groups:
            if group.is_main or not main_only:
                yield Rejections(inputs, point, group)


def as_table(rows: list[dict[str, object]]) -> pd.DataFrame:
    """The rows that `Rejections` gave, as a table."""
    return labeled(pd.DataFrame(rows))
