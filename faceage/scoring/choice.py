"""Choose the fastest way to score a set of templates."""

from contextlib import suppress

import numpy as np

from faceage.devices.choice import resolve_device
from faceage.matchers.contract import Matcher, VectorMatcher
from faceage.matchers.opaque import OpaqueMatcher
from faceage.scoring.scorer import RememberingScorer, Scorer, VectorScorer

WORTH_TORCH = 1 << 38  # images squared, times dimensions: enough work to repay importing torch


def scorer(matcher: Matcher, templates: np.ndarray, device: str = "cpu") -> Scorer:
    if isinstance(matcher, OpaqueMatcher) and len(templates) <= RememberingScorer.most_images:
        return RememberingScorer(matcher, templates)
    if not isinstance(matcher, VectorMatcher):
        return Scorer(matcher, templates)
    if len(templates) * templates.size >= WORTH_TORCH:
        from faceage.scoring.screening import ScreeningScorer, can_screen

        if can_screen(device := resolve_device(device)):
            with suppress(RuntimeError):  # the vectors do not fit in the device's memory
                return ScreeningScorer(matcher, templates, device)
    return VectorScorer(matcher, templates)
