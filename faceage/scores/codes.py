"""Find the numbers that stand for a failure and not for a score, such as -1 or -3.4e38."""

from collections.abc import Sequence

import numpy as np

HUGE = 1e30  # a number this large is some type's limit, which tools print with fewer digits
USUAL_CODES = [-1, -2, -99, -999, -9999]  # where no score is negative
MOST_CODES = 3  # at one end
NEIGHBORS = 20  # different scores, whose spacing is what a gap is measured in
# The gaps beyond which a value is a code, in that spacing. The more a value looks like a code
# anyway, the less it needs.
GAP_OF_LONE_NEGATIVE, GAP_OF_PILE, GAP_OF_WHOLE_NUMBER = 5, 15, 30
RANGES_AMONG_WHOLE, RANGES_OF_ANY = 3, 1000  # and in the range of the other scores
LEAST_GAP = 0.05  # of that range. Many matchers give 0 just under their smallest other score.
PILE = 3  # equal scores


def is_code(scores: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    """Whether each score is one of the codes."""
    found = np.zeros(len(scores), bool)
    for code in codes:
        found |= np.isclose(scores, code, 1e-5, 0) if abs(code) > HUGE else scores == code
    return found


def likely_codes(scores: np.ndarray) -> list[float]:
    """The values at either end that stand apart from the rest, as a matcher's scores do not."""
    values, counts = np.unique(scores[~np.isnan(scores)], return_counts=True)
    huge = np.abs(values) > HUGE
    if huge.any() and huge.sum() <= 2 * MOST_CODES:
        return values[huge].tolist()
    low = _apart(values, counts, is_low=True)
    high = _apart(-values[::-1], counts[::-1], is_low=False)
    return [*values[:low].tolist(), *values[len(values) - high :].tolist()]


def written(code: float) -> str:
    """A code as `failure_score` takes it."""
    short = f"{code + 0:g}"
    return short if abs(code) > HUGE or float(short) == code else repr(code)


def _apart(values: np.ndarray, counts: np.ndarray, *, is_low: bool) -> int:
    """How many of the lowest of these ascending values are codes. The high end comes negated."""
    is_whole = values == np.round(values)
    for size in range(1, min(MOST_CODES, len(values) - PILE) + 1):
        rest, near = values[size:], values[size : size + NEIGHBORS]
        gap, spacing = rest[0] - values[size - 1], (near[-1] - near[0]) / (len(near) - 1)
        spread = np.subtract(*np.quantile(rest, [0.99, 0.01]))
        whole, among_whole = is_whole[:size].all(), is_whole[size:].all()
        piled = counts[:size].min() >= PILE
        reasons = [
            gap > RANGES_OF_ANY * spread,
            whole and gap > RANGES_AMONG_WHOLE * spread,
        ]
        if counts[:size].sum() < counts[size:].sum():  # most scores are no failure
            is_lone_negative = np.isin(values[:size], USUAL_CODES).all() and is_low and rest[0] >= 0
            is_visible = gap > LEAST_GAP * spread
            reasons += [
                is_visible and piled and (whole or size == 1) and gap > GAP_OF_PILE * spacing,
                is_visible and whole and not among_whole and gap > GAP_OF_WHOLE_NUMBER * spacing,
                is_lone_negative and gap > GAP_OF_LONE_NEGATIVE * spacing,
                is_lone_negative and counts[:size].min() > PILE * (1 + counts[size]),
            ]
        if any(reasons):
            return size
    return 0
