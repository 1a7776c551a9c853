"""What an aging study starts from: its settings, its scores and where they came from."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt

from faceage.aging.attempts import judged
from faceage.aging.fits import RANDOM, RANDOM_WITH_QUALITY, Fit
from faceage.aging.groups import USUAL_GROUPS, Group, groups_of
from faceage.datasets.dataset import GROUPS
from faceage.errors import Caution, require
from faceage.matchers.contract import Card
from faceage.scores.impostors import Impostors
from faceage.scores.tail import ScoreCounts, allowed
from faceage.settings import Rate, settings
from faceage.stats.bootstrap import Resamples
from faceage.stats.decisions import Decisions
from faceage.stats.design import variables
from faceage.stats.formulas import parse
from faceage.stats.rates import Drift, OperatingPoint, given_point, operating_point

FORMULAS = {
    "B_T": "lapse",
    "C_GR": "lapse * (gender + race)",
    "Q_T": "lapse * enroll_quality * probe_quality",
    "A_T": "lapse * center(enroll_age)",
}
COVERAGES = (0.95, 0.99)  # of the bands of subjects' trends


class _RemembersGiven:
    def __new__(cls, *values: Any, **named: Any) -> Self:
        instance = super().__new__(cls)
        positional = list(inspect.signature(cls).parameters)[: len(values)]
        vars(instance)["_given"] = [*positional, *named]
        return instance


@settings("analysis")
class Analysis(_RemembersGiven):
    """What to ask of the scores.

    Args:
        fmr: The false match rates to set thresholds for; 0.1% is 0.001. The first leads the report.
        max_fnmr: The share of genuine attempts rejected that ends the re-enrollment period.
        fpir: The false positive identification rate at which searches are judged.
        bootstrap: How many times to resample the subjects, or 0 for no bootstrap intervals.
        min_group: The fewest subjects that a group needs to have any figure.
        models: More mixed models, each as NAME: FORMULA.
        quality_random_effects: Give Q_T the random effects of Deb et al.'s Equation 4.
        identification: Search each probe against the gallery of enrollment images.
        horizons: The lapses, in years, at which the share rejected is tabled.
        groups: The columns to break the answer down by.
        age_bands: The youngest age of each band, for `enroll_age` among the groups.

    Example:
        >>> curved = faceage.Analysis(bootstrap=0, models={"curved": "lapse + I(lapse**2)"})
        >>> list(faceage.study(scores, analysis=curved).models)
        ['B_T', 'curved']
    """

    fmr: list[float] = field(default_factory=lambda: [1e-3, 1e-4])
    max_fnmr: Rate = 0.05
    fpir: Rate = 0.01
    bootstrap: Annotated[int, Field(ge=0, le=100_000)] = 1000
    min_group: int = 5
    models: dict[str, str] = field(default_factory=dict)
    quality_random_effects: bool = False
    identification: bool = True
    horizons: list[Annotated[float, Field(ge=0, le=150)]] = field(
        default_factory=lambda: [5, 10, 15]
    )
    groups: list[str] = field(default_factory=USUAL_GROUPS.copy)
    age_bands: list[NonNegativeInt] = field(default_factory=lambda: [0, 5, 12, 18, 30, 50])

    def __post_init__(self) -> None:
        require(
            self.fmr
            and len(set(self.fmr)) == len(self.fmr)
            and 0 < min(self.fmr) <= max(self.fmr) < 1,
            "analysis.fmr must list different rates between 0 and 1: 0.1% is written 0.001.",
        )
        require(self.bootstrap != 1, "analysis.bootstrap must be at least 2, or 0 for none.")
        for key in ("horizons", "groups", "age_bands"):
            values = getattr(self, key)
            require(len(set(values)) == len(values), f"analysis.{key} lists a value twice.")
        require("score" not in self.groups, "analysis.groups cannot name the score itself.")
        for name, formula in self.models.items():
            parse(formula)
            require(name not in FORMULAS, f"analysis.models.{name} is built in. Use another name.")
            require(name.isidentifier(), f"A model's name is letters, digits and _, not {name!r}.")

    def given(self) -> list[str]:
        """The names of the settings that were passed, and not left at their defaults."""
        return vars(self)["_given"]

    def over(self, saved: "Analysis") -> "Analysis":
        """A saved run's settings, with those that were passed here in their place."""
        changes = {name: getattr(self, name) for name in self.given()}
        if self.models:
            changes["models"] = saved.models | self.models
        return replace(saved, **changes)


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where a study's scores came from. Little of this is known of a vendor's."""

    matcher: Card
    data: str = "the supplied scores"
    synthetic: bool = False
    names_subjects: bool = True  # or else each score counts as a subject
    images: int | None = None  # how many were studied
    image_table: pd.DataFrame | None = None  # every row of the manifest, and what became of it
    statistics: pd.Series | None = None  # of those images, as in Deb et al.'s Table 1
    selection: pd.DataFrame = field(default_factory=pd.DataFrame)  # what each rule removed
    failed: dict[str, int] = field(default_factory=dict)  # images or scores, by the cause
    methods: list[str] = field(default_factory=list)  # sentences on how the scores were made
    cautions: list[Caution] = field(default_factory=list)
    faults: pd.DataFrame | None = None  # a line for each fault of each manifest row
    mislabeled: pd.DataFrame | None = None  # the images that are likely of someone else
    photographs: Callable[[list[str]], np.ndarray] | None = None  # paths to crops, if to be shown


@dataclass(frozen=True)
class ExactThresholds:
    """The FMRs at which a stored study can be analyzed again, and their thresholds' scores.

    A run folder keeps only some of the impostor scores, so another FMR's threshold would be off.
    """

    fmrs: list[float]
    counts: ScoreCounts

    @classmethod
    def of(cls, tail: ScoreCounts, own: list[float], *, is_thinned: bool) -> "ExactThresholds":
        """For the study's own FMRs, and those of two digits that its tail reaches."""
        reach = 1 if tail.at_least[0] == tail.total else max(own)
        rates = [float(f"{digits}e-{power}") for power in range(2, 13) for digits in range(10, 100)]
        fmrs = np.array(sorted({*own, *(rate for rate in rates if rate <= reach)}))
        limits = np.array([allowed(fmr, tail.total) for fmr in fmrs.tolist()])
        places = np.searchsorted(-tail.at_least, -limits)
        if is_thinned:  # a threshold is sure only where no dropped score could have been it
            accepted = np.append(tail.at_least, 0)
            sure = (accepted[places] == limits) | (accepted[places - 1] == accepted[places] + 1)
            fmrs = fmrs[sure | np.isin(fmrs, own)]
        return cls(fmrs.tolist(), tail.take(places))


@dataclass(frozen=True, eq=False)
class Inputs:
    """A study's scores and settings. What follows from them is computed when first needed.

    Args:
        genuine: The genuine-score table.
        impostors: The impostor scores, if there are any.
        thresholds: A given threshold for each FMR. Without any, the impostors set them.
        attempts: The genuine table with the failures too, whose score is NaN, if those are known.
        acquisitions: `subject`, `failed`, the lapse and the groups of each image that was tried.
        subjects: Those to resample, if more than have scores here.
        exact: If the impostors are those of an earlier study, the FMRs that they serve.
    """

    genuine: pd.DataFrame
    impostors: Impostors | None = None
    thresholds: dict[float, float] = field(default_factory=dict)
    settings: Analysis = field(default_factory=Analysis)
    seed: int = 0
    attempts: pd.DataFrame | None = None
    acquisitions: pd.DataFrame | None = None
    subjects: pd.Index | None = None
    exact: ExactThresholds | None = None
    _fits: dict[str, Fit] = field(default_factory=dict, init=False)
    _decisions: dict[float, Decisions] = field(default_factory=dict, init=False)

    def everyone(self) -> pd.Index:
        """The subjects who have a genuine or an impostor score."""
        subjects = pd.Index(self.genuine["subject"].unique())
        if self.impostors and self.impostors.subjects is not None:
            return subjects.union(self.impostors.subjects)
        return subjects

    def exact_thresholds(self) -> ExactThresholds:
        """The FMRs that the impostors can still serve once they are stored."""
        assert self.impostors
        tail = self.impostors.tail.tally
        return self.exact or ExactThresholds.of(tail, self.settings.fmr, is_thinned=False)

    def with_impostors_for(self, fmrs: list[float]) -> "Inputs":
        """These inputs, ready for other FMRs. Fails if a threshold would not be exact."""
        assert self.impostors
        exact, tail = self.exact_thresholds(), self.impostors.tail
        require(
            set(fmrs) <= set(exact.fmrs),
            f"The study has not kept the impostor scores that analysis.fmr={fmrs} needs. It serves "
            f"its own FMRs, and most that have two digits up to {max(exact.fmrs):g}. For others, "
            "run it again from its images or score files.",
        )
        tail = replace(tail, tally=tail.tally.joined(exact.counts))
        return replace(self, impostors=replace(self.impostors, tail=tail), exact=exact)

    @cached_property
    def resamples(self) -> Resamples:
        """The bootstrap replicates that all of the study's intervals share."""
        subjects = self.everyone() if self.subjects is None else self.subjects
        return Resamples.draw(subjects, self.settings.bootstrap, self.seed)

    @cached_property
    def points(self) -> list[OperatingPoint]:
        """The operating point for each FMR."""
        if self.thresholds or not self.impostors:
            return [given_point(fmr, t, self.impostors) for fmr, t in self.thresholds.items()]
        return [operating_point(fmr, self.impostors, self.resamples) for fmr in self.settings.fmr]

    @property
    def usable_points(self) -> list[OperatingPoint]:
        """The operating points that have a threshold. The first leads the report."""
        return [point for point in self.points if point.exists]

    @cached_property
    def judged(self) -> pd.DataFrame:
        """The attempts as the answer counts them."""
        attempts = self.genuine if self.attempts is None else self.attempts
        return judged(attempts, self.settings.groups).reset_index(drop=True)

    @cached_property
    def groups(self) -> list[Group]:
        """Those that have figures, with their rows of `judged`. The first gives the headline."""
        return groups_of(self.judged, self.settings, self.settings.min_group)

    def decisions(self, point: OperatingPoint) -> Decisions:
        """What a threshold decides in each row of `judged`."""
        if point.fmr not in self._decisions:
            attempts, drift = self.judged, point.drift or Drift.none(point.threshold)
            subjects = self.resamples.subjects.union(attempts["subject"].unique())
            self._decisions[point.fmr] = Decisions(
                subject=subjects.get_indexer(attempts["subject"]),
                lapse=attempts.reindex(columns=["lapse_years"]).to_numpy(float)[:, 0],
                rejected=~(attempts["score"] >= point.threshold).to_numpy(),
                rejected_nearby=~(attempts["score"] >= drift.nearby).to_numpy(),
                drift=drift.influence.reindex(subjects, fill_value=0).to_numpy(),
                other_drift=drift.other_variance,
            )
        return self._decisions[point.fmr]

    def fit(self, name: str) -> Fit:
        """The mixed model of this name. Raises `FaceageError` with the reason if there is none."""
        require(
            "lapse_years" in self.genuine,
            "the scores carry no lapse, date or age (a table's own column is named with "
            "data.columns.lapse_years)",
        )
        formulas = FORMULAS | self.settings.models
        varying = [g for g in GROUPS if g in self.genuine and self.genuine[g].nunique() > 1]
        if len(varying) == 1:
            formulas["C_GR"] = f"lapse * {varying[0]}"
        require(name in formulas, f"The formula of model {name} is not one that faceage evaluates.")
        if name not in self._fits:
            with_quality = name == "Q_T" and self.settings.quality_random_effects
            self._fits[name] = Fit.of(
                variables(self.genuine),
                formulas[name],
                self.resamples,
                random=RANDOM_WITH_QUALITY if with_quality else RANDOM,
                min_group=self.settings.min_group,
            )
        return self._fits[name]
