"""Set each remedy's threshold at the target FMR, and say how sure its rejection rate is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from faceage.aging.groups import ADULT
from faceage.compensation.impostors import LOOSER, Trials, deep_enough
from faceage.compensation.policies import Remedy, Replay
from faceage.scores.tail import FIRM, allowed
from faceage.stats.bootstrap import CONFIDENCE, Estimate
from faceage.stats.rates import wilson

ROUNDS = 8  # of the search for a threshold, after which it is only raised
POLICY_SLACK = 1.25  # times the FMR of doing nothing, but never above the target
NEAR = 0.995  # an FMR within this share of the target ends the search


class Setting(NamedTuple):
    """A threshold, what the remedy does at it, and the impostors who meet those references."""

    threshold: float
    replay: Replay
    trials: Trials


@dataclass(frozen=True)
class Verdict:
    """One remedy at one FMR.

    Args:
        rejected: Of each attempt.
        sensitivity: How much each attempt's rejection rises as the log of the FMR falls.
        influence: How far each subject moves the log of the FMR.
        owner: Each attempt's subject.
        figures: What else the report says of it.
    """

    threshold: float
    rejected: np.ndarray
    sensitivity: np.ndarray
    influence: np.ndarray
    owner: np.ndarray
    figures: dict[str, float]

    def rate(self, rows: np.ndarray) -> Estimate:
        """The share of these attempts that is rejected."""
        variance, subjects = np.square(self._pulls(rows)).sum(), len(np.unique(self.owner[rows]))
        return wilson(float(self.rejected[rows].mean()), float(variance), len(rows), subjects)

    def difference(self, other: "Verdict", rows: np.ndarray) -> Estimate:
        """That share less another remedy's. Both meet the same people, so much error cancels."""
        value = float(self.rejected[rows].mean() - other.rejected[rows].mean())
        if self is other:
            return Estimate(0.0, 0.0, 0.0)
        subjects = len(np.unique(self.owner[rows]))
        # One more subject could have gone either way, even where none here differs.
        variance = np.square(self._pulls(rows) - other._pulls(rows)).sum() + 1 / subjects**2
        half = float(stdtrit(max(1, subjects - 1), (1 + CONFIDENCE) / 2) * np.sqrt(variance))
        return Estimate(value, max(-1, value - half), min(1, value + half))

    def _pulls(self, rows: np.ndarray) -> np.ndarray:
        """How far each subject moves the share: by their attempts, and through the threshold."""
        deviations = self.rejected[rows] - self.rejected[rows].mean()
        own = np.bincount(self.owner[rows], deviations, len(self.influence)) / len(rows)
        return own + self.sensitivity[rows].mean() * self.influence


def judge(
    remedy: Remedy, fmr: float, deepest_fmr: float, baseline: Verdict | None
) -> Verdict | None:
    """The remedy at its own threshold, or None if its impostors are too few or too tied for one.

    `baseline` is that of doing nothing. `deepest_fmr` is the run's largest, whose tail of impostor
    scores serves the others too.
    """
    old = None
    if baseline:
        # Ties may hold doing nothing far under the target, and a remedy must not gain by that.
        # A policy has the same ties, so a trifle more must not cost it a whole step of the scores.
        slack = POLICY_SLACK if remedy.learns else 1 + 1e-9
        old, fmr = baseline.threshold, min(fmr, slack * baseline.figures["achieved_fmr"])
    first = _setting(remedy, np.inf if old is None else old, deepest_fmr)
    found = _settled(remedy, first, fmr, deepest_fmr)
    if found is None:
        return None
    threshold, replay, trials = found
    at_old = trials.fmr(threshold)
    if old is not None:
        is_counted = remedy.learns and old >= first.trials.floor
        at_old = first.trials.fmr(old) if is_counted else first.replay.fmr()

    tally, evidence = trials.tally, remedy.evidence
    stricter, looser = (tally.threshold(min(1, fmr * k)) for k in (1 / LOOSER, LOOSER))
    stricter, looser = (threshold if t is None else t for t in (stricter, looser))
    span = np.log(max(1, int(tally.count(looser))) / max(1, int(tally.count(stricter))))
    moved = remedy.replay(stricter).rejected.astype(float) - remedy.replay(looser).rejected
    matched = trials.pairs.take(trials.pairs.scores >= threshold)
    couples = np.sort(evidence.subject[[matched.references, matched.probes]], axis=0)[:, :100_000]
    figures = {
        "achieved_fmr": trials.fmr(threshold),
        "fmr_at_old_threshold": at_old,
        "fmr_of_children": trials.fmr_among(threshold, evidence.age < ADULT),
        "fmr_of_adults": trials.fmr_among(threshold, evidence.age >= ADULT),
        "updates": replay.updates,
        "stored": replay.stored,
        "rough": np.unique(couples, axis=1).shape[1] < FIRM,
    }
    return Verdict(
        threshold,
        replay.rejected,
        moved / span if span else np.zeros(len(moved)),
        trials.influence(threshold, evidence.subject),
        evidence.subject[evidence.enrolls],
        figures,
    )


def _setting(remedy: Remedy, threshold: float, deepest_fmr: float) -> Setting:
    replay = remedy.replay(threshold)
    return Setting(threshold, replay, deep_enough(replay.trials, deepest_fmr))


def _settled(remedy: Remedy, setting: Setting, fmr: float, deepest_fmr: float) -> Setting | None:
    """The lowest threshold found whose FMR, against the references that it leads to, is in bounds.

    What a policy stores depends on the threshold, and the threshold on what is stored. So the two
    are set in turn until they agree.
    """
    if not remedy.learns:
        threshold = setting.trials.tally.threshold(fmr)
        return (
            None
            if threshold is None
            else Setting(threshold, remedy.replay(threshold), setting.trials)
        )
    best, tried = None, set()
    while True:
        threshold, _, trials = setting
        tried.add(threshold)
        matches, most = trials.tally.count(threshold), allowed(fmr, trials.tally.total)
        if threshold >= trials.floor and matches <= most:
            best = setting if best is None or threshold < best.threshold else best
            if matches >= NEAR * most:
                return best
        following = trials.tally.threshold(fmr)
        # Until one is in bounds, each threshold is higher than the last, so the search ends.
        if following is None or following in tried or (best and len(tried) >= ROUNDS):
            return best
        setting = _setting(remedy, following, deepest_fmr)
