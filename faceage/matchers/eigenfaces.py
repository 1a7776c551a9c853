"""One PCA space for everyone: `matcher=eigenfaces`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from faceage.faces.crop import Crop
from faceage.matchers.contract import VectorMatcher
from faceage.matchers.pca import Pixels, Subspace, euclidean_vectors, negative_distance
from faceage.matchers.trainable import TrainableMatcher, TrainingSet
from faceage.settings import require_choice

METRICS = ["mahalanobis_cosine", "cosine", "euclidean"]


@dataclass(frozen=True)
class Eigenfaces(TrainableMatcher, VectorMatcher):
    """A template is the face's coordinates, each divided by its SD for `mahalanobis_cosine`."""

    kind = "eigenfaces"
    thread_safe = True
    learned_with = ("components", "crop", "pixels")

    weights: Path | None = None
    components: int = 50
    metric: str = "mahalanobis_cosine"
    max_training_images: int = 5000
    crop: Crop = field(default_factory=lambda: Crop(100, 110, "eyes"))
    pixels: Pixels = field(default_factory=Pixels)

    def __post_init__(self) -> None:
        require_choice("matcher.metric", self.metric, METRICS)

    def training_rows(self, images: pd.DataFrame) -> pd.DataFrame:
        return images.sort_values("digest").head(self.max_training_images)

    def learn(self, training: TrainingSet) -> dict[str, np.ndarray]:
        vectors = self.pixels.vectors(training.crops)
        return asdict(Subspace.fit(vectors, self.components, training.seed))

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        space = Subspace(**self.arrays)
        scale = np.sqrt(space.variances) if self.metric == "mahalanobis_cosine" else 1
        return lambda crops: space.project(self.pixels.vectors(crops)) / scale

    def vectors(self, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (euclidean_vectors if self.metric == "euclidean" else super().vectors)(templates)

    def score(self, products: np.ndarray) -> np.ndarray:
        return negative_distance(products) if self.metric == "euclidean" else products
