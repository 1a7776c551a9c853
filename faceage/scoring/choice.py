"""Choose the fastest way to score a set of templates."""

import numpy as np

from faceage.devices.settings import resolve_device
from faceage.matchers.contract import Matcher, VectorMatcher
from faceage.scoring.scorer import Scorer, VectorScorer

WORTH_TORCH = 1 << 38  # images squared, times dimensions: enough work to repay importing torch


def scorer(matcher: Matcher, templates: np.ndarray, device: str = "cpu") -> Scorer:
    if not isinstance(matcher, VectorMatcher):
        return Scorer(matcher, templates)
    if len(templates) * templates.size >= WORTH_TORCH:
        from faceage.scoring.screening import ScreeningScorer, can_screen

        if can_screen(device := resolve_device(device)):
            return ScreeningScorer(matcher, templates, device)
    return VectorScorer(matcher, templates)
