"""Remove what age does to a matcher's vectors, in closed form.

A vector x of someone aged a becomes (x - m(a)) W, and is compared by cosine. m(a) is the mean
vector at that age: a line through `KNOTS`, fitted by least squares. W whitens what still differs
between one person's images, which is their own way of aging, and pose and light too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from faceage.matchers.contract import unit

KNOTS = np.array([0, 3, 7, 12, 18, 28, 45, 70])  # years; closest where a face changes fastest
STIFFNESS = 5  # images' worth of belief that neighboring knots have one mean
# Added to every variance within persons, in units of their mean. It is the largest of those
# that do best on the synthetic cohort, in `scripts/adapter_settings.py`.
SHRINKAGE = 1.0
ROWS_AT_ONCE = 8192


def knot_weights(ages: np.ndarray) -> np.ndarray:
    """Each age's share of each knot (n, knots). An unknown age gives a row of NaN."""
    return np.column_stack([np.interp(ages, KNOTS, own) for own in np.eye(len(KNOTS))])


def directions(templates: np.ndarray) -> np.ndarray:
    """What an adapter takes: each template as a vector of length 1."""
    return unit(templates.reshape(len(templates), -1))


@dataclass(frozen=True)
class Sums:
    """All that fitting needs of some subjects. Those of different subjects add up.

    Both are sums of products of the columns [knot weights, vector]: as they are, and less their
    subject's mean. The first has only the rows of the knots.
    """

    plain: np.ndarray
    within: np.ndarray

    @classmethod
    def of(cls, templates: np.ndarray, ages: np.ndarray, subjects: np.ndarray) -> Self:
        """From usable templates. Those of unknown age are passed over."""
        known = np.flatnonzero(~np.isnan(ages))
        _, who, sizes = np.unique(subjects[known], return_inverse=True, return_counts=True)
        width = len(KNOTS) + int(np.prod(templates.shape[1:]))
        products, totals = np.zeros((width, width)), np.zeros((len(sizes), width))
        for start in range(0, len(known), ROWS_AT_ONCE):
            rows, own = known[start : start + ROWS_AT_ONCE], who[start : start + ROWS_AT_ONCE]
            columns = np.hstack([knot_weights(ages[rows]), directions(templates[rows])])
            belongs = np.ones(len(rows)), (own, np.arange(len(rows)))
            products += columns.T @ columns
            totals += sparse.csr_array(belongs, (len(sizes), len(rows))) @ columns
        return cls(products[: len(KNOTS)], products - totals.T @ (totals / sizes[:, None]))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.plain + other.plain, self.within + other.within)


@dataclass(frozen=True)
class AgeAdapter:
    """The mean at each knot (knots, d), the mean of all ages (d,), and the whitening (d, d)."""

    means: np.ndarray
    overall: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, sums: Sums, shrinkage: float = SHRINKAGE) -> Self:
        """With too little to learn from, it changes nothing."""
        knots, size = len(KNOTS), sums.plain.shape[1] - len(KNOTS)
        by_knots, by_vectors = np.hsplit(sums.plain, [knots])
        steps = np.diff(np.eye(knots), axis=0)
        means = np.linalg.lstsq(by_knots + STIFFNESS * steps.T @ steps, by_vectors)[0]
        overall = by_vectors.sum(axis=0) / max(1, by_knots.sum())

        to_residual = np.vstack([-means, np.eye(size)])
        variances, axes = np.linalg.eigh(to_residual.T @ sums.within @ to_residual)
        relative = variances.clip(0) / max(variances.mean(), 1e-9)
        whitening = axes / np.sqrt(relative + shrinkage) @ axes.T
        return cls(*(array.astype(np.float32) for array in (means, overall, whitening)))

    def __call__(self, templates: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """Adapted vectors of length 1. An image of unknown age loses the mean of all ages."""
        adapted = np.empty((len(templates), len(self.whitening)), np.float32)
        for start in range(0, len(templates), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            means = knot_weights(ages[part]).astype(np.float32) @ self.means
            means[np.isnan(ages[part])] = self.overall
            adapted[part] = unit((directions(templates[part]) - means) @ self.whitening)
        return adapted
