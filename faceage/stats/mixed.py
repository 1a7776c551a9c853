"""Fit a linear mixed model to a table, and refit it under any number of subject weights."""

from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from faceage.errors import FaceageError, require
from faceage.stats.likelihood import Likelihood, pack, unpack
from faceage.stats.newton import Objective, hessians, minimize
from faceage.threads import on_all_cores

BOUNDARY = 1e-4  # a random effect's SD below this share of the residual's counts as zero
WEIGHTS_A_THREAD = 1 << 21  # replicates times subjects, which are refitted together
# With few subjects the likelihood may have several peaks. Below each number of subjects, so many
# further starts are tried for the fit, and for each replicate.
STARTS = [(20, 40, 10), (40, 40, 2), (150, 20, 0), (np.inf, 4, 0)]


@dataclass(frozen=True)
class Fits:
    """Estimates with a row per weight vector. A fit that did not converge is all NaN."""

    fixed: np.ndarray  # (R, p)
    covariance: np.ndarray  # (R, q, q), of the random effects
    residual: np.ndarray  # (R,), a variance
    deviance: np.ndarray
    singular: np.ndarray  # a variance is zero or a correlation is +/-1

    @property
    def converged(self) -> np.ndarray:
        """Which rows reached a peak of the likelihood."""
        return np.isfinite(self.deviance)


class MixedModel:
    """y = x beta + z b[subject] + e, where b has an unstructured covariance.

    `x` is (N, p), `z` is (N, q), and `subject` numbers the subjects from 0 without gaps.
    """

    def __init__(self, y: np.ndarray, x: np.ndarray, z: np.ndarray, subject: np.ndarray) -> None:
        # Orthonormal columns and a response without its trend make every table equally well
        # conditioned, whatever its units.
        self._x_basis, self._z_basis = _whitening(x), _whitening(z)
        x, z = x @ self._x_basis, z @ self._z_basis
        self._least_squares = x.T @ y / len(y)
        self._likelihood = Likelihood(y - x @ self._least_squares, x, z, subject)
        self._everyone = np.ones((1, len(self._likelihood.sizes)), np.uint8)
        _, self._fit_starts, self._refit_starts = next(
            s for s in STARTS if s[0] > self._everyone.size
        )
        require(
            self._likelihood.identified(self._everyone)[0],
            f"no subject has more than {z.shape[1]} genuine scores, so differences between "
            "subjects cannot be told from differences between photographs",
        )

    def fit(self) -> Fits:
        """The maximum-likelihood fit to all the data, as one row."""
        return self._estimates(*self._optimum, self._everyone)

    def refit(self, weights: np.ndarray) -> Fits:
        """One fit per row of `weights` (R, subjects). A weight of 2 counts as two people."""
        if not len(weights):
            return Fits(*(field[:0] for field in astuple(self.fit())))
        root, _ = self._optimum
        spectrum, axes = np.linalg.eigh(unpack(root[0]))
        if self._refit_starts or np.abs(spectrum).min() < 0.1:
            inside = pack(axes * np.maximum(np.abs(spectrum), 0.1) @ axes.T)
            starts, hessian = np.vstack([inside, *self._starts(self._refit_starts)]), None
        else:
            objective, first = self._objective(self._everyone, 1), np.zeros(1, int)
            starts, hessian = root, hessians(objective, root, first, objective(root, first)[1])[0]

        def refit_part(part: np.ndarray) -> tuple[np.ndarray, ...]:
            return astuple(self._estimates(*self._search(part, starts, hessian), part))

        parts = np.array_split(weights, min(len(weights), 1 + weights.size // WEIGHTS_A_THREAD))
        return Fits(*map(np.concatenate, zip(*on_all_cores(refit_part, parts), strict=True)))

    @cached_property
    def _optimum(self) -> tuple[np.ndarray, np.ndarray]:
        identity = pack(np.eye(len(self._z_basis)))
        starts = np.vstack([identity, *self._starts(self._fit_starts)])
        return self._search(self._everyone, starts)

    def _starts(self, count: int) -> list[np.ndarray]:
        """Fixed roots of many sizes, each nearly of rank one in its own direction."""
        rng, size = np.random.default_rng(0), len(self._z_basis)
        directions = rng.normal(size=(count, size))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return [
            pack(scale * (np.outer(direction, direction) + 0.1 * np.eye(size)))
            for scale, direction in zip(np.geomspace(0.2, 20, count), directions, strict=True)
        ]

    def _objective(self, weights: np.ndarray, tries: int) -> Objective:
        def deviance(roots: np.ndarray, problems: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            profile = self._likelihood.profile(roots, weights[problems // tries])
            return profile.deviance, profile.gradient

        return deviance

    def _search(
        self, weights: np.ndarray, starts: np.ndarray, hessian: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best root for each weight vector over all starts, and whether one was found."""
        best, found = np.zeros((len(weights), starts.shape[1])), np.zeros(len(weights), bool)
        rows, tries = np.flatnonzero(self._likelihood.identified(weights)), len(starts)
        if rows.size:
            objective = self._objective(weights[rows], tries)
            roots, values, converged = minimize(objective, np.tile(starts, (len(rows), 1)), hessian)
            winner = np.where(converged, values, np.inf).reshape(-1, tries).argmin(axis=1)
            winner += tries * np.arange(len(rows))
            best[rows], found[rows] = roots[winner], converged[winner]
        return best, found

    def _estimates(self, roots: np.ndarray, found: np.ndarray, weights: np.ndarray) -> Fits:
        spectrum, axes = np.linalg.eigh(unpack(roots))
        vanished = np.abs(spectrum) < BOUNDARY
        root = axes * np.where(vanished, 0, spectrum)[:, None, :] @ axes.swapaxes(1, 2)
        # Failed rows are evaluated where it is safe, and then blanked.
        root[~found] = 0
        profile = self._likelihood.profile(pack(root), np.where(found[:, None], weights, 1))
        blank = np.where(found, 1, np.nan)
        residual, factor = profile.residual * blank, self._z_basis @ root
        return Fits(
            fixed=(profile.fixed + self._least_squares) @ self._x_basis.T * blank[:, None],
            covariance=factor @ factor.swapaxes(1, 2) * residual[:, None, None],
            residual=residual,
            deviance=profile.deviance * blank,
            singular=vanished.any(axis=1) & found,
        )


def _whitening(design: np.ndarray) -> np.ndarray:
    """The matrix that makes a design's columns orthogonal, each with a mean square of 1."""
    r = np.linalg.qr(design, mode="r")
    if len(r) < design.shape[1] or np.any(np.abs(np.diag(r)) <= 1e-9 * np.linalg.norm(r, axis=0)):
        raise FaceageError("one of its terms is constant or follows from the others")
    return np.linalg.inv(r) * np.sqrt(len(design))
