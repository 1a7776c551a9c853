"""Every minor of a stack of small symmetric matrices, with its derivatives."""

from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np

Indices = tuple[int, ...]


def minor_indices(size: int) -> list[tuple[Indices, Indices]]:
    """Rows and columns of each minor, from the empty one up. Of a mirrored pair, only one."""
    return [
        pair
        for order in range(size + 1)
        for pair in combinations_with_replacement(combinations(range(size), order), 2)
    ]


def minors(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values (n, K) and symmetrized cofactors (n, K, q, q) of the K minors of (n, q, q).

    Laplace expansion divides by nothing, so singular matrices are as exact as any other.
    """

    @cache
    def minor(rows: Indices, columns: Indices) -> np.ndarray:
        if not rows:
            return np.ones(len(matrices))
        terms = [matrices[:, rows[0], c] * cofactor(rows, columns, rows[0], c) for c in columns]
        return np.sum(terms, axis=0)

    def cofactor(rows: Indices, columns: Indices, row: int, column: int) -> np.ndarray:
        r, c = rows.index(row), columns.index(column)
        return (-1) ** (r + c) * minor(rows[:r] + rows[r + 1 :], columns[:c] + columns[c + 1 :])

    count, size, _ = matrices.shape
    indices = minor_indices(size)
    cofactors = np.zeros((count, len(indices), size, size))
    for k, (rows, columns) in enumerate(indices):
        for row in rows:
            for column in columns:
                cofactors[:, k, row, column] = cofactor(rows, columns, row, column)
    values = np.stack([minor(*pair) for pair in indices], axis=1)
    return values, (cofactors + cofactors.swapaxes(2, 3)) / 2
