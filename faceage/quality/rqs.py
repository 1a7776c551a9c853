"""An RQS-style face quality measure, after Chen, Deng, Bai and Su (2015): `quality=rqs`."""

import hashlib
import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from operator import itemgetter
from pathlib import Path
from typing import Self

import numpy as np

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.faces.decode import Photo
from faceage.quality.tiers import CROP, Tier, examples, gray
from faceage.settings import describe
from faceage.storage.weights import ModelRecord, SavedModel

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


PACKAGED = Path(__file__).parent / "weights"
REVISION = 1  # of the features that saved weights apply to; part of the saved format
MIN_PHOTOS, MAX_PHOTOS = 30, 5000


class RankerRecord(ModelRecord):
    """The `model.json` of a trained quality measure."""

    revision: int
    images: int
    seed: int


@dataclass(frozen=True)
class RankedQuality:
    """Quality from 0 to 100. `weights` is a folder that `fit` wrote, or None for our own."""

    weights: str | Path | None = None
    thread_safe = True

    @property
    def crop(self) -> Crop:
        """The form in which the measure sees a face."""
        return CROP

    def fingerprint(self) -> object:
        """All that the qualities depend on. The weights count by content, not by path."""
        digest = self._saved().record(RankerRecord).sha256
        return describe(self) | {"weights": digest, "crop": describe(CROP)}

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        """The function from uint8 RGB crops (n, 64, 64, 3) to float32 qualities (n,)."""
        from faceage.quality.features import Features  # torch takes seconds to import

        features, ranker = Features(device), Ranker(self._saved().arrays())
        return lambda crops: ranker(features(gray(crops)))

    def fit(
        self, photos: Iterable[tuple[Photo, np.ndarray]], folder: Path, seed: int, device: str
    ) -> "RankedQuality":
        """Learn from photos of good faces with their `FACE` records, and save to `folder`.

        The photos' order does not matter. Of more than `MAX_PHOTOS`, that many are used.
        """
        from faceage.networks.fast_paths import full_float32
        from faceage.quality.features import Features

        drawn = (_drawn(photo, face, seed) for photo, face in photos)
        kept = [rows for _, rows in heapq.nsmallest(MAX_PHOTOS, drawn, key=itemgetter(0))]
        require(
            len(kept) >= MIN_PHOTOS,
            f"Training the quality measure needs at least {MIN_PHOTOS} images with a face, "
            f"and the data set has {len(kept)}.",
        )
        labeled = [(source, *row) for source, rows in enumerate(kept) for row in rows]
        sources, tiers, crops = map(np.array, zip(*labeled, strict=True))
        with full_float32():
            features = Features(device)(crops)
        ranker = Ranker.fit(features, tiers, sources, seed)
        record = RankerRecord(revision=REVISION, images=len(kept), seed=seed)
        SavedModel(folder, "rqs").write(record, ranker.weights)
        return replace(self, weights=folder)

    def _saved(self) -> SavedModel:
        saved = SavedModel(Path(self.weights or PACKAGED).expanduser(), "rqs")
        require(
            saved.record(RankerRecord).revision == REVISION,
            f"{saved.folder} was trained on another version's features. Train it again.",
        )
        return saved


def _drawn(photo: Photo, face: np.ndarray, seed: int) -> tuple[int, list[tuple[Tier, np.ndarray]]]:
    """A key made of the photo's content, and the examples that the key and the seed decide."""
    key = int.from_bytes(hashlib.sha256(photo.content).digest())
    return key, examples(photo, face, np.random.default_rng([seed, key]))
