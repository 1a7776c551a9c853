"""An RQS-style face quality measure, after Chen, Deng, Bai and Su (2015): `quality=rqs`."""

import hashlib
import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path

import numpy as np

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.faces.decode import Photo
from faceage.quality.ranker import Ranker
from faceage.quality.tiers import CROP, Tier, examples, gray
from faceage.settings import describe
from faceage.storage.saved import Saved

PACKAGED = Path(__file__).parent / "weights"
REVISION = 1  # of the features that saved weights apply to; part of the saved format
MIN_PHOTOS, MAX_PHOTOS = 30, 5000


@dataclass(frozen=True)
class RankedQuality:
    """Quality from 0 to 100. `weights` is a folder that `fit` wrote, or None for our own."""

    weights: Path | None = None
    thread_safe = True

    @property
    def crop(self) -> Crop:
        return CROP

    def fingerprint(self) -> object:
        """All that the qualities depend on. The weights count by content, not by path."""
        digest = self._saved().record()["sha256"]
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
        from faceage.devices.precision import full_float32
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
        record = {"revision": REVISION, "images": len(kept), "seed": seed}
        Saved(folder, "rqs").write(record, ranker.weights)
        return replace(self, weights=folder)

    def _saved(self) -> Saved:
        saved = Saved(Path(self.weights or PACKAGED).expanduser(), "rqs")
        require(
            saved.record().get("revision") == REVISION,
            f"{saved.folder} was trained on another version's features. Train it again.",
        )
        return saved


def _drawn(photo: Photo, face: np.ndarray, seed: int) -> tuple[int, list[tuple[Tier, np.ndarray]]]:
    """A key made of the photo's content, and the examples that the key and the seed decide."""
    key = int.from_bytes(hashlib.sha256(photo.content).digest())
    return key, examples(photo, face, np.random.default_rng([seed, key]))
