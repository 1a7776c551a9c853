"""A vendor's matcher: compressed templates of varying length, and a score that is no product."""

import zlib
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from faceage.faces.crop import Crop
from faceage.matchers.contract import OpaqueMatcher


@lru_cache(1024)
def levels(template):
    return np.frombuffer(zlib.decompress(template), np.uint8).astype(int)


@dataclass(frozen=True)
class Vendor(OpaqueMatcher):
    step: int = 4
    crop: Crop = field(default_factory=lambda: Crop(16, 16, "eyes"))

    def template(self, crop):
        return zlib.compress((crop[..., 1] // self.step).tobytes())

    def match(self, reference, probe):
        difference = levels(reference) - levels(probe)
        return -float(np.maximum(difference, -3 * difference).sum())


def overrides(folder):
    return [f"matcher._target_={__name__}.Vendor", "+matcher.step=2"]
