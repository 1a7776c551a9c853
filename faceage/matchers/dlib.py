"""dlib's ResNet, and the worked example of wrapping a third party's SDK: `matcher=dlib`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from faceage.errors import FaceageError
from faceage.faces.crop import Surround
from faceage.matchers.contract import Card, ImageMatcher, VectorMatcher, import_extra
from faceage.matchers.pca import euclidean_vectors, negative_distance
from faceage.settings import settings
from faceage.storage.cache import Cache
from faceage.storage.keys import file_digest
from faceage.storage.weights import find_weights

NETWORK = "dlib_face_recognition_resnet_model_v1.dat"
LANDMARKS = "shape_predictor_5_face_landmarks.dat"
# The landmark model expects the box of dlib's own detector. This is that box on average, in eye
# distances from the point between the eyes.
BOX_AROUND_EYES = np.array([-1.23, -0.70, 1.23, 1.75])
CHIP = {"size": 150, "padding": 0.25}  # the crop that the network was trained on


@settings("matcher")
class Dlib(ImageMatcher, VectorMatcher):
    """dlib's ResNet, which needs the `dlib` extra. The score is minus the Euclidean distance.

    Args:
        weights: A folder with dlib's ResNet and its five-point landmark model.
        crop: The upright face with room around it, in which dlib finds its own landmarks.

    Example:
        >>> faceage.Dlib("dlib-models").compare(np.array([[0.0, 0.0]]), np.array([[3.0, 4.0]]))
        array([[-5.]])
    """

    weights: str | Path
    crop: Surround = Surround()

    def prepared(self, cache: Cache, device: str) -> Self:
        return replace(self)  # the copy hashes the files anew

    def card(self) -> Card:
        training_set = "FaceScrub, VGG Face and web images of 7,485 people"
        return Card("dlib's ResNet", training_set, "CC0", self._digests[0])

    def fingerprint(self) -> object:
        return [super().fingerprint(), self._digests, import_extra("dlib", "dlib").__version__]

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        dlib = import_extra("dlib", "dlib")
        try:
            network = dlib.face_recognition_model_v1(str(self._file(NETWORK)))
            landmarks = dlib.shape_predictor(str(self._file(LANDMARKS)))
        except RuntimeError as error:
            raise FaceageError(f"dlib cannot read the files in {self.weights}: {error}") from error
        left, right = self.crop.landmarks()[:2]
        corners = np.tile((left + right) / 2, 2) + BOX_AROUND_EYES * (right - left)[0]
        box = dlib.rectangle(*map(round, corners))

        def extract(crops: np.ndarray) -> np.ndarray:
            chips = [dlib.get_face_chip(crop, landmarks(crop, box), **CHIP) for crop in crops]
            return np.array(network.compute_face_descriptor(chips), np.float32)

        return extract

    def vectors(self, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return euclidean_vectors(templates)

    def score(self, products: np.ndarray) -> np.ndarray:
        return negative_distance(products)

    @cached_property
    def _digests(self) -> list[str]:
        return [file_digest(self._file(name)) for name in (NETWORK, LANDMARKS)]

    def _file(self, name: str) -> Path:
        advice = f"Unpack {name}.bz2 from https://github.com/davisking/dlib-models in that folder."
        return find_weights(Path(self.weights, name), cache=None, advice=advice)
