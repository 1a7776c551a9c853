"""The base for an SDK whose templates are bytes, and which compares two at a time."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from faceage.errors import require
from faceage.matchers.contract import ImageMatcher

HEADER = 4  # bytes that hold a template's length; a length of zero is a failure


class OpaqueMatcher(ImageMatcher):
    """Keeps each template, of any length up to `template_bytes`, in a row of uint8."""

    symmetric: ClassVar[bool] = False  # until its author says so
    template_bytes: int = 4096

    @abstractmethod
    def template(self, crop: np.ndarray) -> bytes | None:
        """The template of one uint8 RGB crop (height, width, 3), or None if there is none."""

    @abstractmethod
    def match(self, reference: bytes, probe: bytes) -> float:
        """The score of two templates. Higher means more alike."""

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        return lambda crops: np.array([self._packed(self.template(crop) or b"") for crop in crops])

    def compare(self, references: np.ndarray, probes: np.ndarray) -> np.ndarray:
        others = list(map(_unpacked, probes))
        scores = np.empty((len(references), len(probes)), np.float32)
        for row, reference in zip(scores, map(_unpacked, references), strict=True):
            row[:] = [self.match(reference, probe) for probe in others]
        return scores

    def _packed(self, template: bytes) -> np.ndarray:
        require(
            len(template) <= self.template_bytes,
            f"{type(self).__name__} made a template of {len(template):,} bytes. Raise its "
            f"template_bytes, which is {self.template_bytes:,}.",
        )
        row = len(template).to_bytes(HEADER) + template.ljust(self.template_bytes, b"\0")
        return np.frombuffer(row, np.uint8)


def _unpacked(row: np.ndarray) -> bytes:
    return row[HEADER : HEADER + int.from_bytes(row[:HEADER].tobytes())].tobytes()
