"""A vendor's matcher: compressed templates of varying length, and a score that is no product."""

import zlib
from functools import lru_cache

import numpy as np

from faceage.faces.crop import Crop
from faceage.matchers.opaque import OpaqueMatcher


@lru_cache(1024)
def levels(template):
    return np.frombuffer(zlib.decompress(template), np.uint8).astype(int)


class Vendor(OpaqueMatcher):
    crop = Crop(16, 16, "eyes")

    def __init__(self, step: int = 4):
        self._coarsen = lambda gray: gray // step  # the argument is kept nowhere in sight

    def template(self, crop):
        return zlib.compress(self._coarsen(crop[..., 1]).tobytes())

    def match(self, reference, probe):
        difference = levels(reference) - levels(probe)
        return -float(np.maximum(difference, -3 * difference).sum())


def overrides(folder):
    return [f"matcher._target_={__name__}.Vendor", "+matcher.step=2"]
