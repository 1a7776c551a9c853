"""Find the numbers that stand for a failure and not for a score, such as -1 or -3.4e38."""

import re
from collections.abc import Sequence

import numpy as np

HUGE = 1e30  # a number this large is some type's limit, which tools print with fewer digits
USUAL = r"[012]|[9.]+|255|65535"  # the digits of a code, with or without a minus
MOST_CODES = 8  # at one end
PILE = 3  # equal scores
# The gap beyond which a value is a code. The more it looks like one anyway, the less it needs.
# These are in the range of the other scores:
RANGES_OF_ANY, RANGES_OF_WHOLE, RANGES_OF_ROUND = 1000, 30, 3
LEAST_GAP = 0.05  # many matchers give 0 just under their smallest other score
# And these are in the spacing of the nearest so many different scores:
NEIGHBORS, GAP_OF_ROUND, GAP_OF_PILE, GAP_OF_NEGATIVE = 20, 30, 15, 5


def is_code(scores: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    """Whether each score is one of the codes."""
    found = np.zeros(len(scores), bool)
    for code in codes:
        found |= np.isclose(scores, code, 1e-5, 0) if abs(code) > HUGE else scores == code
    return found


def likely_codes(scores: np.ndarray, *, genuine: bool) -> list[float]:
    """The values at either end that stand apart from the rest, as a matcher's scores do not.

    Most impostors may well share a floor, and most genuine scores a ceiling.
    """
    values, counts = np.unique(scores[~np.isnan(scores)], return_counts=True)
    huge = np.abs(values) > HUGE
    if huge.any() and huge.sum() <= 2 * MOST_CODES:
        return values[huge].tolist()
    low = _apart(values, counts, is_low=True, may_be_most=genuine)
    high = _apart(-values[::-1], counts[::-1], is_low=False, may_be_most=False)
    return [*values[:low].tolist(), *values[len(values) - high :].tolist()]


def written(code: float) -> str:
    """A code as `failure_score` takes it."""
    short = f"{code + 0:g}"
    return short if abs(code) > HUGE or float(short) == code else repr(code)


def _apart(values: np.ndarray, counts: np.ndarray, *, is_low: bool, may_be_most: bool) -> int:
    """How many of the lowest of these ascending values are codes. The high end comes negated."""
    is_whole = values == np.round(values)
    for size in range(1, min(MOST_CODES, len(values) - PILE) + 1):
        own, rest, near = values[:size], values[size:], values[size : size + NEIGHBORS]
        gap, spacing = rest[0] - own[-1], (near[-1] - near[0]) / (len(near) - 1)
        spread = rest[-1 - len(rest) // 100] - rest[len(rest) // 100]  # less any other codes
        among_whole = is_whole[size:].all()
        is_usual = all(re.fullmatch(USUAL, f"{abs(value):g}") for value in own)
        is_round = is_usual or (is_whole[:size].all() and not among_whole)
        is_negative = is_low and own[-1] < 0 <= rest[0] and is_whole[:size].all()
        reasons = [
            gap > RANGES_OF_ANY * spread,
            is_whole[:size].all() and gap > RANGES_OF_WHOLE * spread,
            (is_round or is_negative) and gap > RANGES_OF_ROUND * spread,
        ]
        if may_be_most or counts[:size].sum() < counts[size:].sum():
            is_visible, is_piled = gap > LEAST_GAP * spread, counts[:size].min() >= PILE
            is_under_floor = counts[size] > PILE * counts[size + 1]
            stands_out = counts[:size].min() > PILE * (1 + counts[size])
            reasons += [
                is_visible and is_piled and (is_round or size == 1) and gap > GAP_OF_PILE * spacing,
                is_visible and is_round and not among_whole and gap > GAP_OF_ROUND * spacing,
                is_negative and is_round and gap > GAP_OF_NEGATIVE * spacing,
                is_negative and is_round and (not among_whole or is_under_floor or stands_out),
            ]
        if any(reasons):
            return size
    return 0
