"""One PCA space for everyone: `matcher=eigenfaces`."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from faceage.faces.crop import Crop
from faceage.matchers.contract import VectorMatcher
from faceage.matchers.pca import Pixels, Subspace, euclidean_vectors, negative_distance
from faceage.matchers.trainable import TrainableMatcher, TrainingSet
from faceage.settings import settings


@settings("matcher")
class Eigenfaces(TrainableMatcher, VectorMatcher):
    """PCA of gray pixels, fitted on your images. A template is the face's coordinates.

    Args:
        components: How many principal components are kept.
        metric: How coordinates are compared; `mahalanobis_cosine` first divides each by its SD.
        max_training_images: The most images to fit on.
        crop: The size and alignment of the face's crop.
        pixels: How a crop becomes a vector of gray values.

    Example:
        >>> faceage.Eigenfaces(components=20, metric="euclidean").weights is None
        True
    """

    kind = "eigenfaces"
    learned_with = ("components", "crop", "pixels")

    components: PositiveInt = 50
    metric: Literal["mahalanobis_cosine", "cosine", "euclidean"] = "mahalanobis_cosine"
    max_training_images: PositiveInt = 5000
    crop: Crop = Crop(100, 110, "eyes")
    pixels: Pixels = Pixels()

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
        if self.metric == "euclidean":
            return euclidean_vectors(templates)
        return super().vectors(templates)

    def score(self, products: np.ndarray) -> np.ndarray:
        return negative_distance(products) if self.metric == "euclidean" else products
