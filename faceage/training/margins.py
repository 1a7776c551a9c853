"""The identity head, and the ArcFace, CosFace and AdaFace margins on its cosines."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from faceage.training.settings import Margin

EDGE = 1e-6  # keeps a cosine from 1, where the angle's gradient is infinite
NORM_MOMENTUM = 0.01


class IdentityHead(nn.Module):
    """A center for each training subject. Gives the cosines (faces, subjects)."""

    def __init__(self, subjects: int, dimensions: int) -> None:
        super().__init__()
        self.centers = nn.Parameter(normalize(torch.randn(subjects, dimensions)))

    def forward(self, embeddings: Tensor) -> Tensor:
        return normalize(embeddings) @ normalize(self.centers).T


def cosface(cosine: Tensor, m: float) -> Tensor:
    """cos(t) - m (Wang et al., 2018)."""
    return cosine - m


def arcface(cosine: Tensor, m: float) -> Tensor:
    """cos(t + m) (Deng et al., 2019). Past t = pi - m that would rise, so cos(t) - m sin(m)."""
    angle = _angle(cosine)
    return torch.where(angle <= math.pi - m, torch.cos(angle + m), cosine - m * math.sin(m))


def adaface(cosine: Tensor, m: float, quality: Tensor) -> Tensor:
    """cos(t - m q) - (m q + m), for a quality q from -1 to 1 (Kim, Jain and Liu, 2022)."""
    return torch.cos((_angle(cosine) - m * quality).clamp(0, math.pi)) - (m * quality + m)


def _angle(cosine: Tensor) -> Tensor:
    return torch.acos(cosine.clamp(EDGE - 1, 1 - EDGE))


class MarginLogits(nn.Module):
    """From cosines to logits: the margin on each face's own subject, and then the scale."""

    norm_moments: Tensor  # running mean and SD of the embeddings' lengths; 0 until the first batch

    def __init__(self, margin: Margin) -> None:
        super().__init__()
        self.margin = margin
        self.register_buffer("norm_moments", torch.zeros(2))

    def forward(self, cosines: Tensor, labels: Tensor, norms: Tensor) -> Tensor:
        own, m = cosines.gather(1, labels[:, None])[:, 0], self.margin.m
        if self.margin.name == "adaface":
            own = adaface(own, m, self._quality(norms))
        else:
            own = {"arcface": arcface, "cosface": cosface}[self.margin.name](own, m)
        return self.margin.scale * cosines.scatter(1, labels[:, None], own[:, None])

    @torch.no_grad()
    def _quality(self, norms: Tensor) -> Tensor:
        """q = clip(h (length - mean) / SD), through which no gradient flows."""
        batch = torch.stack([norms.mean(), norms.std()])
        running = self.norm_moments.lerp(batch, NORM_MOMENTUM)
        mean, sd = self.norm_moments.copy_(torch.where(self.norm_moments[0] > 0, running, batch))
        return (self.margin.concentration * (norms - mean) / (sd + 1e-3)).clamp(-1, 1)
