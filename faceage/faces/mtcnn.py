"""MTCNN's three networks as a cascade over a batch of equal squares, in tensor operations."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceage.faces.pyramid import pyramid
from faceage.networks.mtcnn import Stage

# The next two are the values of MTCNN's authors.
THRESHOLDS = (0.6, 0.7, 0.7)  # on each network's probability
OVERLAP = 0.7  # intersection over union, above which two boxes are one face
PIXELS_AT_ONCE = 16 * 48**2  # of patches on a CPU, so that their maps stay in its cache
PATCHES_ON_GPU = 512
GLANCED = 3  # proposals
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
        self.propose, self.refine, self.confirm = Stage("pnet"), Stage("rnet"), Stage("onet")

    def forward(self, squares: Tensor, limits: Tensor, smallest: int, glance: bool) -> Candidates:
        """Faces of at least `smallest` pixels. A `glance` seeks only one, over the square's center.

        `squares` is uint8 (B, S, S, 3), and `limits` (B, 4) is the box that each image fills.
        """
        pixels = _standard(squares)
        half = _halved(pixels)
        faces = self._proposals(half, squares.shape[1], smallest)
        if glance:
            faces = _likeliest(faces.take(_covers(faces.boxes, squares.shape[1] / 2)), GLANCED)

        seen = _within(_squared(faces.boxes), limits[faces.square])
        logits, offsets = _run(self.refine, patches(half, faces.square, seen / 2, 24))
        faces = Candidates(faces.square, _moved(_squared(faces.boxes), offsets), _chance(logits))
        faces = faces.take(faces.confidence > THRESHOLDS[1])
        faces = _likeliest(faces, 1) if glance else _distinct(faces, OVERLAP)

        seen = _within(_squared(faces.boxes), limits[faces.square])
        logits, offsets, _ = _run(self.confirm, patches(pixels, faces.square, seen, 48))
        faces = Candidates(faces.square, _moved(seen, offsets), _chance(logits))
        return faces.take(faces.confidence > THRESHOLDS[2])

    def adjust(self, faces: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The box (n, 4), landmarks (n, 5, 2) and log odds (n,) of uint8 patches (n, 96, 96, 3).

        Positions are shares of the patch. Each result is the mean of what is seen in the patch and
        in its mirror image.
        """
        pixels = _halved(_standard(faces))
        logits, offsets, marks = _run(self.confirm, torch.cat([pixels, pixels.flip(3)]))
        corners = offsets.view(-1, 2, 2) + offsets.new_tensor([[0], [1]])
        points, mirrored = torch.cat([corners, marks.view(-1, 2, 5).transpose(1, 2)], 1).chunk(2)
        x = 1 - mirrored[:, [1, 0, 3, 2, 4, 6, 5], 0]  # left and right change places
        y = mirrored[:, [0, 1, 3, 2, 4, 6, 5], 1]
        points = (points + torch.stack([x, y], dim=2)) / 2
        return points[:, :2].flatten(1), points[:, 2:], _log_odds(logits).view(2, -1).mean(0)

    def uprightness(self, faces: Tensor, confirmed: Tensor) -> Tensor:
        """How much each patch is like an upright face, given its log odds from `adjust`.

        The networks often accept a face on its side or upside down, but with lower odds. So this
        adds the second network's log odds, and their lead over those of any other quarter turn.
        Most upright faces are `CERTAIN` without that work, and get infinity.
        """
        uprightness, unsure = torch.full_like(confirmed, torch.inf), confirmed < CERTAIN
        if not unsure.any():
            return uprightness
        pixels = _halved(_halved(_standard(faces[unsure])))
        mirrored = torch.cat([pixels, pixels.flip(3)])
        turns = torch.cat([mirrored.rot90(quarters, (2, 3)) for quarters in range(4)])
        refined = _log_odds(_run(self.refine, turns)[0]).view(4, 2, -1).mean(dim=1)
        lead = refined[0] - refined[1:].amax(dim=0)
        uprightness[unsure] = confirmed[unsure] + refined[0] + lead
        return uprightness

    def _proposals(self, pixels: Tensor, side: int, smallest: int) -> Candidates:
        levels = pyramid(side, smallest, pixels.device)
        logits, offsets = self.propose(levels.canvas(pixels))
        probability = _chance(logits) * levels.is_whole
        peak = probability == functional.max_pool2d(probability, 3, stride=1, padding=1)
        square, row, column = torch.where(peak & (probability >= THRESHOLDS[0]))
        boxes = _moved(levels.boxes[row, column], offsets[square, :, row, column])
        return _distinct(Candidates(square, boxes, probability[square, row, column]), OVERLAP)


def patches(pixels: Tensor, square: Tensor, boxes: Tensor, side: int) -> Tensor:
    """The patch (n, 3, side, side) in each box of its square, from four samples a pixel."""
    count, _, height, width = pixels.shape
    if not len(boxes):
        return pixels.new_empty(0, 3, side, side)
    steps = (torch.arange(2 * side, device=boxes.device) + 0.5) / (2 * side)
    x, y = (boxes[:, :2, None] + (boxes[:, 2:] - boxes[:, :2])[:, :, None] * steps).unbind(1)
    # The squares are sampled as one tall image, in coordinates from -1 to 1.
    x = x.clamp(0.5, width - 0.5) * (2 / width) - 1
    y = (y.clamp(0.5, height - 0.5) + height * square[:, None]) * (2 / (count * height)) - 1
    grid = torch.complex(x[:, None, :], y[:, :, None])
    tall = pixels.transpose(0, 1).reshape(1, 3, -1, width)
    samples = functional.grid_sample(
        tall, torch.view_as_real(grid).view(1, -1, 2 * side, 2), align_corners=False
    )
    return _halved(samples).view(3, -1, side, side).transpose(0, 1)


def _run(network: Stage, patches: Tensor) -> list[Tensor]:
    """A network's outputs for any number of patches."""
    if not len(patches):
        return [patches.new_empty(0, size) for size in network.head_sizes]
    count, side = len(patches), patches.shape[-1]
    at_once = PIXELS_AT_ONCE // side**2 if patches.is_cpu else PATCHES_ON_GPU
    *parts, last = patches.split(at_once)
    # Each new size of batch has a kernel compiled for it, so there are only eight sizes.
    last = functional.pad(last, [0] * 7 + [-len(last) % (at_once // 8)])
    outputs = map(network, [*parts, last])
    return [torch.cat(pieces)[:count] for pieces in zip(*outputs, strict=True)]


def _log_odds(logits: Tensor) -> Tensor:
    return logits[:, 1] - logits[:, 0]


def _chance(logits: Tensor) -> Tensor:
    return _log_odds(logits).sigmoid()


def _halved(pixels: Tensor) -> Tensor:
    rows = pixels[:, :, ::2] + pixels[:, :, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]).div_(4)  # five times faster than avg_pool2d


def _standard(images: Tensor) -> Tensor:
    """From uint8 (n, h, w, 3) to the networks' input (n, 3, h, w)."""
    return images.float().sub_(127.5).div_(128).permute(0, 3, 1, 2)


def _moved(boxes: Tensor, offsets: Tensor) -> Tensor:
    return boxes + offsets * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)


def _squared(boxes: Tensor) -> Tensor:
    center = (boxes[:, :2] + boxes[:, 2:]) / 2
    reach = (boxes[:, 2:] - center).amax(dim=1, keepdim=True)
    return torch.cat([center - reach, center + reach], dim=1)


def _within(boxes: Tensor, limits: Tensor) -> Tensor:
    return boxes.clamp(limits[:, :2].repeat(1, 2), limits[:, 2:].repeat(1, 2))


def _covers(boxes: Tensor, center: float) -> Tensor:
    return ((boxes[:, :2] < center) & (boxes[:, 2:] > center)).all(dim=1)


def _likeliest(faces: Candidates, most: int) -> Candidates:
    """The most confident candidates of each square."""
    faces = faces.take((2 * faces.square - faces.confidence.double()).argsort(stable=True))
    first = torch.searchsorted(faces.square, faces.square)
    return faces.take(torch.arange(len(first), device=first.device) - first < most)


def _distinct(faces: Candidates, overlap: float) -> Candidates:
    """Non-maximum suppression in each square. The most confident come first."""
    square, boxes, confidence = (field.cpu().numpy() for field in faces)
    corner_and_size = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(float)
    kept = cv2.dnn.NMSBoxesBatched(
        corner_and_size.tolist(), confidence.tolist(), square.tolist(), 0, overlap
    )
    return faces.take(torch.as_tensor(kept, dtype=torch.long))
