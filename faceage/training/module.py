"""The Lightning module that trains a backbone, with its augmentation and its age head."""

import math
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from sklearn.metrics import roc_curve
from torch import Tensor, nn
from torch.nn.functional import affine_grid, cross_entropy, grid_sample, normalize, smooth_l1_loss

from faceage.training.data import Batch, CropsDataModule
from faceage.training.margins import IdentityHead, MarginLogits
from faceage.training.settings import LUMA, Augmentation, Margin, Training

FMRS = np.geomspace(1e-3, 1e-1, 9)


def augment(pixels: Tensor, settings: Augmentation) -> Tensor:
    """Change each RGB crop of (n, 3, h, w), in 0 to 255, in its own way."""
    n, _, height, width = pixels.shape

    def chance(*shape: int) -> Tensor:  # drawn on the CPU, so that every device sees the same
        return torch.rand(n, *shape).to(pixels.device)

    def within(limit: float, *shape: int) -> Tensor:
        return limit * (2 * chance(*shape) - 1)

    angle, zoom = within(math.radians(settings.rotation_degrees)), within(settings.zoom).exp()
    cos, sin, mirror = zoom * angle.cos(), zoom * angle.sin(), 1 - 2 * (chance() < settings.flip)
    x, y = within(2 * settings.shift, 2).T  # the grid runs from -1 to 1 along each side
    rows = [mirror * cos, -sin * height / width, x, mirror * sin * width / height, cos, y]
    grid = affine_grid(torch.stack(rows, 1).view(n, 2, 3), list(pixels.shape), align_corners=False)
    pixels = grid_sample(pixels, grid, padding_mode="border", align_corners=False)

    gain = (1 + within(settings.brightness, 1, 1, 1)) * (1 + within(settings.color, 3, 1, 1))
    mean = pixels.mean((1, 2, 3), keepdim=True)
    pixels = gain * mean.lerp(pixels, 1 + within(settings.contrast, 1, 1, 1))
    gray = (pixels * pixels.new_tensor(LUMA)[:, None, None]).sum(1, keepdim=True)
    return torch.where(chance(1, 1, 1) < settings.gray, gray, pixels).clamp(0, 255)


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


BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)


class Embedder(nn.Module):
    """A backbone with its normalization: from RGB (n, 3, h, w) in 0 to 255, to embeddings.

    A `pretrained` one keeps its batch norms as they are, statistics and weights alike.
    """

    def __init__(
        self, backbone: nn.Module, dimensions: int, mean: float, sd: float, pretrained: bool
    ) -> None:
        super().__init__()
        self.backbone = backbone.to(memory_format=torch.channels_last)
        self.dimensions, self.mean, self.sd, self.pretrained = dimensions, mean, sd, pretrained
        self.train()

    def train(self, mode: bool = True) -> "Embedder":
        super().train(mode)
        for module in self.modules():
            if self.pretrained and isinstance(module, BATCH_NORMS):
                module.eval().requires_grad_(False)
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        return self.backbone((pixels - self.mean) / self.sd).float()


class TrainingModule(LightningModule):
    """Trains an embedder to tell subjects apart, and optionally to hide their age.

    Each step's randomness comes from the seed and its number, so a resumed run is exact.
    """

    def __init__(
        self,
        embedder: Embedder,
        data: CropsDataModule,
        margin: Margin,
        augmentation: Augmentation,
        settings: Training,
    ) -> None:
        super().__init__()
        self.embedder, self.data = embedder, data
        self.augmentation, self.settings = augmentation, settings
        self.identity_head = IdentityHead(data.subjects, embedder.dimensions)
        self.margin = MarginLogits(margin)
        self.age_head = AgeHead(embedder.dimensions) if settings.age_weight else None
        self._losses: list[dict[str, Tensor]] = []
        self._validated: list[tuple[Tensor, Tensor]] = []

    def losses(self, batch: Batch, step: int, rank: int = 0) -> dict[str, Tensor]:
        """The batch's losses by name, which are summed for the gradient."""
        torch.manual_seed(np.random.default_rng([self.data.seed, step, rank, 1]).integers(2**63))
        full_precision = torch.autocast(self.device.type, enabled=False)
        with full_precision:
            pixels = augment(_pixels(batch), self.augmentation)
        embeddings = self.embedder(pixels)
        with full_precision:  # half precision cannot resolve a margin near a cosine of 1
            cosines = self.identity_head(embeddings)
            logits = self.margin(cosines, batch.subjects, embeddings.norm(dim=1))
            losses = {"identity_loss": cross_entropy(logits, batch.subjects)}
            if self.age_head:
                strength = self.settings.age_weight * ramp(step / self.data.steps)
                losses["age_loss"] = self.age_head(embeddings, batch.ages, strength)
        return losses

    def training_step(self, batch: Batch) -> Tensor:
        losses = self.losses(batch, self.global_step, self.global_rank)
        self._losses.append({name: loss.detach() for name, loss in losses.items()})
        return torch.stack(list(losses.values())).sum()

    def validation_step(self, batch: Batch) -> None:
        self._validated.append((normalize(self.embedder(_pixels(batch))), batch.subjects))

    def round_metrics(self) -> dict[str, float]:
        """The mean losses since the last call, over all processes, and the validation figures."""
        epochs = self.global_step * self.data.batch_size / len(self.data.training)
        metrics = {"step": self.global_step, "epoch": round(epochs, 3)}
        for name in self._losses[0]:
            mean = torch.stack([losses[name] for losses in self._losses]).mean()
            metrics[name] = float(self.trainer.strategy.reduce(mean))
        if self._validated:
            parts = zip(*self._validated, strict=True)
            metrics |= verification(*(torch.cat(part).cpu().numpy() for part in parts))
        self._losses, self._validated = [], []
        return metrics

    @torch.no_grad()
    def on_train_start(self) -> None:
        """Start each center at its subject's faces: random ones would undo the pretraining."""
        if self.embedder.pretrained and self.global_step == 0:
            sums = torch.zeros_like(self.identity_head.centers)
            self.embedder.eval()
            for batch in self.data.in_order(self.data.exemplars):
                with self.trainer.precision_plugin.forward_context():
                    directions = normalize(self.embedder(_pixels(batch).to(self.device)))
                sums.index_add_(0, batch.subjects.to(self.device), directions.float())
            self.embedder.train()
            self.identity_head.centers.copy_(normalize(self.trainer.strategy.reduce(sums)))

    def configure_optimizers(self) -> Any:
        settings = self.settings
        own = [p for p in self.embedder.parameters() if p.requires_grad]
        heads = [p for name, p in self.named_parameters() if not name.startswith("embedder.")]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in own if p.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [p for p in own if p.ndim <= 1], "weight_decay": 0.0},
            {"params": heads, "weight_decay": 0.0, "lr": settings.head_learning_rate},
        ]
        optimizer = (
            torch.optim.AdamW(groups, settings.learning_rate)
            if settings.optimizer == "adamw"
            else torch.optim.SGD(groups, settings.learning_rate, momentum=0.9)
        )
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: schedule(step, self.data.steps, settings.warmup)
        )
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


def verification(directions: np.ndarray, subjects: np.ndarray) -> dict[str, float]:
    """Over all pairs of unit vectors: 1 - FNMR at FMR 1%, and `validation`, its mean over `FMRS`.

    With a few subjects the rate at any one FMR is too coarse to choose between checkpoints.
    """
    first, second = np.triu_indices(len(subjects), 1)
    scores = (directions @ directions.T)[first, second]
    genuine = subjects[first] == subjects[second]
    fmr, accepted, _ = roc_curve(genuine, np.nan_to_num(scores, nan=-1), drop_intermediate=False)
    *rates, at_one_percent = (accepted[fmr <= limit].max() for limit in [*FMRS, 0.01])
    return {"validation": float(np.mean(rates)), "tar_at_fmr_0.01": float(at_one_percent)}


def schedule(step: int, steps: int, warmup: float) -> float:
    """The share of the learning rate: a straight rise, then half a cosine down to 0."""
    rising = int(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


def _pixels(batch: Batch) -> Tensor:
    return batch.crops.permute(0, 3, 1, 2).float()
