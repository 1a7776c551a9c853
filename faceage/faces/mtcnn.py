"""MTCNN's three networks as a cascade over a batch of equal squares, in tensor operations."""

from typing import NamedTuple

import torch
from facenet_pytorch import ONet, PNet, RNet
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import nms, roi_align

from faceage.networks.fast_paths import with_fast_pooling

WINDOW, STRIDE = 12, 2  # of the proposal network
# The next three are the values of MTCNN's authors.
PYRAMID_STEP = 0.709  # halves the area
THRESHOLDS = (0.6, 0.7, 0.7)  # on each network's probability
OVERLAP = 0.7  # intersection over union, above which two boxes are one face
PATCHES_AT_ONCE = 256
CERTAIN = 6.5  # log odds from the last network, which only an upright face reaches


class Candidates(NamedTuple):
    """Boxes (n, 4), the square that each lies in, and its probability of being a face."""

    square: Tensor
    boxes: Tensor
    confidence: Tensor

    def take(self, rows: Tensor) -> "Candidates":
        """The candidates at these positions, or under this mask."""
        return Candidates(*(field[rows] for field in self))


class Cascade(nn.Module):
    """Zhang et al.'s detector, with the weights that facenet-pytorch carries."""

    def __init__(self) -> None:
        super().__init__()
        self.propose, self.refine, self.confirm = map(with_fast_pooling, (PNet(), RNet(), ONet()))
        self.eval().to(memory_format=torch.channels_last)

    def forward(self, squares: Tensor, limits: Tensor, smallest: int) -> Candidates:
        """Faces of at least `smallest` pixels.

        `squares` is uint8 (B, S, S, 3), and `limits` (B, 4) is the box that each image fills.
        """
        pixels = squares.permute(0, 3, 1, 2).contiguous().float()
        half = _halved(pixels)
        faces = self._proposals(half, 2 * half.shape[-1], smallest)

        seen = _within(_squared(faces.boxes), limits[faces.square])
        offsets, probability = _run(self.refine, half, faces.square, seen / 2, 24)
        faces = Candidates(faces.square, _moved(_squared(faces.boxes), offsets), probability[:, 1])
        faces = _distinct(faces.take(faces.confidence > THRESHOLDS[1]), OVERLAP)

        seen = _within(_squared(faces.boxes), limits[faces.square])
        offsets, _, probability = _run(self.confirm, pixels, faces.square, seen, 48)
        faces = Candidates(faces.square, _moved(seen, offsets), probability[:, 1])
        return faces.take(faces.confidence > THRESHOLDS[2])

    def adjust(self, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The box (n, 4), landmarks (n, 5, 2) and log odds (n,) of uint8 patches (n, 96, 96, 3).

        Positions are shares of the patch. Each result is the mean of what is seen in the patch and
        in its mirror image.
        """
        pixels = _halved(patches.permute(0, 3, 1, 2).float())
        offsets, marks, probability = self.confirm(_standard(torch.cat([pixels, pixels.flip(3)])))
        corners = offsets.view(-1, 2, 2) + offsets.new_tensor([[0], [1]])
        points, mirrored = torch.cat([corners, marks.view(-1, 2, 5).transpose(1, 2)], 1).chunk(2)
        x = 1 - mirrored[:, [1, 0, 3, 2, 4, 6, 5], 0]  # left and right change places
        y = mirrored[:, [0, 1, 3, 2, 4, 6, 5], 1]
        points = (points + torch.stack([x, y], dim=2)) / 2
        return points[:, :2].flatten(1), points[:, 2:], _log_odds(probability).view(2, -1).mean(0)

    def uprightness(self, patches: Tensor, confirmed: Tensor) -> Tensor:
        """How much each patch is like an upright face, given its log odds from `adjust`.

        The networks often accept a face on its side or upside down, but with lower odds. So this
        adds the second network's log odds, and their lead over those of any other quarter turn.
        Most upright faces are `CERTAIN` without that work, and get infinity.
        """
        uprightness, unsure = torch.full_like(confirmed, torch.inf), confirmed < CERTAIN
        if not unsure.any():
            return uprightness
        pixels = _halved(_halved(patches[unsure].permute(0, 3, 1, 2).float()))
        mirrored = torch.cat([pixels, pixels.flip(3)])
        turns = torch.cat([mirrored.rot90(quarters, (2, 3)) for quarters in range(4)])
        refined = _log_odds(self.refine(_standard(turns))[1]).view(4, 2, -1).mean(dim=1)
        lead = refined[0] - refined[1:].amax(dim=0)
        uprightness[unsure] = confirmed[unsure] + refined[0] + lead
        return uprightness

    def _proposals(self, pixels: Tensor, side: int, smallest: int) -> Candidates:
        levels: list[Candidates] = []
        pixels, size = _standard(pixels), side * WINDOW / smallest
        while (even := 2 * round(size / 2)) >= WINDOW:
            level = functional.interpolate(pixels, even, mode="bilinear", antialias=True)
            pixels = pixels if levels else level  # the rest are made from the largest level
            offsets, probability = self.propose(level)
            probability = probability[:, 1]
            peak = probability == functional.max_pool2d(probability, 3, stride=1, padding=1)
            square, row, column = torch.where(peak & (probability >= THRESHOLDS[0]))
            corner = STRIDE * torch.stack([column, row], dim=1)
            boxes = torch.cat([corner, corner + WINDOW], dim=1) * (side / even)
            boxes = _moved(boxes, offsets[square, :, row, column])
            levels.append(Candidates(square, boxes, probability[square, row, column]))
            size *= PYRAMID_STEP
        return _distinct(Candidates(*map(torch.cat, zip(*levels, strict=True))), OVERLAP)


def _run(network: nn.Module, pixels: Tensor, square: Tensor, boxes: Tensor, side: int) -> list:
    """A network's outputs for the patch in each box."""
    regions = torch.cat([square[:, None], boxes], dim=1)
    if not len(regions):  # the networks cannot reshape an empty batch
        return [output[:0] for output in network(pixels.new_zeros(1, 3, side, side))]
    outputs = [
        network(_standard(roi_align(pixels, part, side, sampling_ratio=2, aligned=True)))
        for part in regions.split(PATCHES_AT_ONCE)
    ]
    return [torch.cat(parts) for parts in zip(*outputs, strict=True)]


def _log_odds(probability: Tensor) -> Tensor:
    return probability[:, 1].log() - probability[:, 0].log()


def _halved(pixels: Tensor) -> Tensor:
    rows = pixels[:, :, ::2] + pixels[:, :, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]).div_(4)  # five times faster than avg_pool2d


def _standard(pixels: Tensor) -> Tensor:
    return pixels.contiguous(memory_format=torch.channels_last).sub(127.5).div_(128)


def _moved(boxes: Tensor, offsets: Tensor) -> Tensor:
    return boxes + offsets * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)


def _squared(boxes: Tensor) -> Tensor:
    center = (boxes[:, :2] + boxes[:, 2:]) / 2
    reach = (boxes[:, 2:] - center).amax(dim=1, keepdim=True)
    return torch.cat([center - reach, center + reach], dim=1)


def _within(boxes: Tensor, limits: Tensor) -> Tensor:
    return boxes.clamp(limits[:, :2].repeat(1, 2), limits[:, 2:].repeat(1, 2))


def _distinct(faces: Candidates, overlap: float) -> Candidates:
    """Non-maximum suppression in each square, by moving the squares apart in double precision."""
    square, boxes, confidence = (field.cpu().double() for field in faces)
    return faces.take(nms(boxes + 1e4 * square[:, None], confidence, overlap))
