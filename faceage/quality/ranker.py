"""Two levels of linear rankers that learn to put tiers of images in order."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

PAIRS = 6000  # for each two tiers
FOLDS = 3
FIRST_PENALTY, SECOND_PENALTY = 0.1, 1e-3  # on the squared weights, against the mean loss


@dataclass(frozen=True)
class Ranker:
    """A vector of weights for each feature, and `second` for the polynomial of their outputs.

    The last weight of a feature's vector is its offset.
    """

    weights: dict[str, np.ndarray]

    def __call__(self, features: dict[str, np.ndarray]) -> np.ndarray:
        """Quality (n,) from 0 to 100."""
        outputs = [_apply(self.weights[name], values) for name, values in features.items()]
        quality = quadratic(np.column_stack(outputs)) @ self.weights["second"]
        return quality.clip(0, 100).astype(np.float32)

    @classmethod
    def fit(
        cls, features: dict[str, np.ndarray], tiers: np.ndarray, sources: np.ndarray, seed: int
    ) -> Self:
        """Learn to rank a higher tier higher. `sources` numbers the photo that each row is from."""
        rng = np.random.default_rng(seed)
        weights, outputs = {}, np.empty((len(tiers), len(features)))
        for column, (name, values) in enumerate(features.items()):
            # The second level learns from outputs for unseen photos, as it will get in use.
            folds = []
            for fold in range(FOLDS):
                unseen = sources % FOLDS == fold
                folds.append(rank_weights(values[~unseen], tiers[~unseen], FIRST_PENALTY, rng))
                outputs[unseen, column] = _apply(folds[-1], values[unseen])
            weights[name] = np.mean(folds, axis=0)

        terms = quadratic(outputs)
        second = np.roll(rank_weights(terms[:, 1:], tiers, SECOND_PENALTY, rng), 1)
        low, high = np.quantile(terms @ second, [0.001, 0.999])
        second[0] -= low
        return cls(weights | {"second": second * 100 / (high - low)})


def quadratic(outputs: np.ndarray) -> np.ndarray:
    """The constant, the k columns and their products in pairs: 21 terms for k = 5."""
    padded = np.column_stack([np.ones(len(outputs)), outputs])
    first, second = np.triu_indices(padded.shape[1])
    return padded[:, first] * padded[:, second]


def rank_weights(
    values: np.ndarray, tiers: np.ndarray, penalty: float, rng: np.random.Generator
) -> np.ndarray:
    """A ranking SVM's weights (d + 1,), of which the last is the offset that centers its output.

    It minimizes mean(max(0, 1 - w . (better - worse))^2) + penalty |w|^2 on standardized values.
    """
    from sklearn.svm import LinearSVC  # takes a second to import, and only training needs it

    spread = values.std(axis=0) + 1e-3
    members = [np.flatnonzero(tiers == tier) for tier in np.unique(tiers)]
    pairs = [[rng.choice(rows, PAIRS) for rows in two] for two in combinations(members, 2)]
    worse, better = np.concatenate(pairs, axis=1)
    signs = np.resize(np.array([1, -1], np.float32), len(worse))  # a classifier needs two classes
    differences = (values[better] - values[worse]) / spread * signs[:, None]
    machine = LinearSVC(C=1 / (2 * penalty * len(signs)), fit_intercept=False, dual=False, tol=1e-3)
    weights = machine.fit(differences, signs).coef_[0] / spread
    return np.append(weights, -values.mean(axis=0) @ weights)


def _apply(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values @ weights[:-1] + weights[-1]
