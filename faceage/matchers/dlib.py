"""dlib's ResNet, and the worked example of wrapping a third party's SDK: `matcher=dlib`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from faceage.errors import FaceageError, require
from faceage.faces.crop import Surround
from faceage.matchers.contract import Card, ImageMatcher, VectorMatcher, optional
from faceage.matchers.pca import euclidean_vectors, negative_distance
from faceage.storage.keys import file_digest

NETWORK = "dlib_face_recognition_resnet_model_v1.dat"
LANDMARKS = "shape_predictor_5_face_landmarks.dat"
# The landmark model expects the box of dlib's own detector. This is that box on average, in eye
# distances from the point between the eyes.
BOX_AROUND_EYES = np.array([-1.23, -0.70, 1.23, 1.75])


@dataclass(frozen=True)
class Dlib(ImageMatcher, VectorMatcher):
    """`weights` is a folder with dlib's two files. The score is minus the Euclidean distance."""

    weights: Path
    crop: Surround = field(default_factory=Surround)

    def card(self) -> Card:
        training_set = "FaceScrub, VGG Face and web images of 7,485 people"
        return Card("dlib's ResNet", training_set, "CC0", self._digests[0])

    def fingerprint(self) -> object:
        return [super().fingerprint(), self._digests, optional("dlib", "dlib").__version__]

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        dlib = optional("dlib", "dlib")
        try:
            network = dlib.face_recognition_model_v1(str(self._file(NETWORK)))
            landmarks = dlib.shape_predictor(str(self._file(LANDMARKS)))
        except RuntimeError as error:
            raise FaceageError(f"dlib cannot read the files in {self.weights}: {error}") from error
        left, right = self.crop.landmarks()[:2]
        corners = np.tile((left + right) / 2, 2) + BOX_AROUND_EYES * (right - left)[0]
        box = dlib.rectangle(*map(round, corners))

        def extract(crops: np.ndarray) -> np.ndarray:
            chips = [dlib.get_face_chip(crop, landmarks(crop, box), 150, 0.25) for crop in crops]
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
        path = Path(self.weights).expanduser() / name
        require(
            path.is_file(),
            f"matcher.weights={self.weights} must be a folder that holds {name}. Fetch {name}.bz2 "
            "from https://github.com/davisking/dlib-models and unpack it there.",
        )
        return path
