"""An age head behind gradient reversal, which pushes age out of the embedding."""

import math

from torch import Tensor, nn
from torch.nn.functional import normalize, smooth_l1_loss


def reverse_gradient(values: Tensor, strength: float) -> Tensor:
    """The same values, whose gradient flows back multiplied by `-strength`."""
    return values.detach() - strength * (values - values.detach())


def ramp(progress: float) -> float:
    """2 / (1 + exp(-10 p)) - 1 (Ganin and Lempitsky, 2015): an untrained head is not heeded."""
    return math.tanh(5 * progress)


class AgeHead(nn.Module):
    """Learns to read age from an embedding's direction, which is all that a score depends on."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(dimensions, 128), nn.ReLU(), nn.Linear(128, 1))

    def forward(self, embeddings: Tensor, ages: Tensor, strength: float) -> Tensor:
        """The mean loss over the faces whose z-scored age is not NaN."""
        directions = normalize(embeddings) * embeddings.shape[1] ** 0.5
        guesses = self.layers(reverse_gradient(directions, strength))[:, 0]
        losses = smooth_l1_loss(guesses, ages.nan_to_num(), reduction="none")
        known = ages.isfinite()
        return (losses * known).sum() / known.sum().clamp(min=1)
