"""The profiled deviance of a mixed model, as matrix products over per-subject sums.

Subject i has y = X beta + Z b + e, with b ~ N(0, sigma^2 D) and e ~ N(0, sigma^2 I). Write
V = I + Z D Z' and W = [X y]. By the Cauchy-Binet formula, both

    det V = sum_k phi_k f_k      and      det V * W' inv(V) W = sum_k phi_k G_k

are linear in the minors phi of D, where the numbers f and the matrices G depend on the
subject's data alone. A weighted sum over subjects is then one matrix product for any number
of weight vectors, each at its own D. Nothing inverts D, so D may be singular.

The parameters are the entries of a symmetric square root of D. Every root gives a valid
covariance, and unlike a Cholesky factor it has no pivot to stick at when a variance vanishes.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from faceage.stats.minors import minor_indices, minors

# Weight vectors, and weight vectors times subjects, that are in the CPU's cache at a time.
ROWS_PER_BLOCK, CELLS_PER_TILE = 64, 1 << 16


def pack(matrices: np.ndarray) -> np.ndarray:
    """The upper triangles of symmetric matrices, scaled so that dot products are traces."""
    rows, columns = np.triu_indices(matrices.shape[-1])
    return matrices[..., rows, columns] * np.where(rows == columns, 1, np.sqrt(2))


def unpack(packed: np.ndarray) -> np.ndarray:
    """The inverse of `pack`."""
    size = int(np.sqrt(2 * packed.shape[-1]))
    rows, columns = np.triu_indices(size)
    matrices = np.empty((*packed.shape[:-1], size, size))
    entries = packed / np.where(rows == columns, 1, np.sqrt(2))
    matrices[..., rows, columns] = matrices[..., columns, rows] = entries
    return matrices


@dataclass(frozen=True)
class Profile:
    """The best fixed effects and residual variance at given roots; a row per weight vector."""

    deviance: np.ndarray
    gradient: np.ndarray  # of the deviance, by the packed root
    fixed: np.ndarray
    residual: np.ndarray


class Likelihood:
    """The per-subject sums of one table. `subject` numbers the subjects from 0 without gaps."""

    def __init__(self, y: np.ndarray, x: np.ndarray, z: np.ndarray, subject: np.ndarray) -> None:
        q = z.shape[1]
        columns = np.column_stack([z, x, y])
        membership = sparse.csr_array((np.ones(len(y)), (subject, np.arange(len(y)))))
        sums = np.stack([membership @ (columns * c[:, None]) for c in columns.T], axis=1)
        zz, zw, ww = sums[:, :q, :q], sums[:, :q, q:], sums[:, q:, q:]

        self.sizes = np.bincount(subject).astype(float)
        self.ranks = np.linalg.matrix_rank(zz, hermitian=True, rtol=1e-13)
        values, cofactors = minors(zz)
        self.f = np.empty(values.shape)
        self.g = np.empty((*values.shape, pack(ww[0]).size))
        for k, (rows, mirror) in enumerate(minor_indices(q)):
            # A minor beyond a subject's rank is zero; computed, it would be rounding error.
            times = (1 if rows == mirror else 2) * (len(rows) <= self.ranks)
            bordered = values[:, k, None, None] * ww - zw.swapaxes(1, 2) @ cofactors[:, k] @ zw
            self.f[:, k] = times * values[:, k]
            self.g[:, k] = times[:, None] * pack(bordered)

    def identified(self, weights: np.ndarray) -> np.ndarray:
        """Whether each weight vector leaves X of full rank and some scatter within subjects."""
        ww = unpack(weights.astype(float) @ np.ascontiguousarray(self.g[:, 0]))
        spectrum = np.linalg.eigvalsh(ww[:, :-1, :-1])
        scatter = weights[:, self.sizes > self.ranks].any(axis=1)
        return scatter & (spectrum[:, 0] > 1e-10 * spectrum[:, -1])

    def profile(self, roots: np.ndarray, weights: np.ndarray) -> Profile:
        """Evaluate packed roots (R, m) under subject weights (R, subjects), row by row."""
        root = unpack(roots)
        phi, cofactors = minors(root @ root)
        step = max(ROWS_PER_BLOCK, CELLS_PER_TILE // len(self.sizes))
        with np.errstate(invalid="ignore", divide="ignore"):  # the minimizer steps back from NaN
            blocks = [
                self._profile_block(phi[at : at + step], weights[at : at + step])
                for at in range(0, len(roots), step)
            ]
        deviance, by_phi, fixed, residual = map(np.concatenate, zip(*blocks, strict=True))
        by_d = np.einsum("rk,rkab->rab", by_phi, cofactors)
        return Profile(deviance, pack(by_d @ root + root @ by_d), fixed, residual)

    def _profile_block(self, phi: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        g, step = self.g.reshape(len(self.g), -1), max(1, CELLS_PER_TILE // len(phi))
        tiles = [slice(at, at + step) for at in range(0, len(g), step)]
        terms, by_phi = np.zeros((len(phi), g.shape[1])), np.zeros(phi.shape)
        count, log_det = np.zeros((2, len(phi)))
        for tile in tiles:
            own_weights, det = weights[:, tile].astype(float), phi @ self.f[tile].T
            share = own_weights / det
            terms += share @ g[tile]
            by_phi += share @ self.f[tile]
            count += own_weights @ self.sizes[tile]
            log_det += np.vecdot(own_weights, np.log(det, out=det))
        terms = terms.reshape(*phi.shape, -1)
        ww = unpack(np.einsum("rk,rkp->rp", phi, terms))
        fixed = np.linalg.solve(ww[:, :-1, :-1], ww[:, :-1, -1:])[..., 0]

        # With c = (-beta, 1), a residual sum of squares is c' W' inv(V) W c.
        c = np.column_stack([-fixed, np.ones(len(fixed))])
        cc = pack(c[:, :, None] * c[:, None, :])
        squares_by_term = np.einsum("rkp,rp->rk", terms, cc)
        residual = np.vecdot(phi, squares_by_term) / count
        deviance = log_det + count * (1 + np.log(2 * np.pi * residual))

        phi_cc = (phi[:, :, None] * cc[:, None, :]).reshape(len(phi), -1)
        for tile in tiles:
            det, own_squares = phi @ self.f[tile].T, phi_cc @ g[tile].T
            own_squares *= weights[:, tile]
            own_squares /= np.square(det, out=det)
            squares_by_term -= own_squares @ self.f[tile]
        return deviance, by_phi + squares_by_term / residual[:, None], fixed, residual
