"""The Lightning module that joins a backbone, an identity head, a margin and an age head."""

import math
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from faceage.training.age import AgeHead, ramp
from faceage.training.augmentation import augment
from faceage.training.data import Batch, Crops
from faceage.training.margins import IdentityHead, MarginLogits
from faceage.training.settings import Augmentation, Margin, Training
from faceage.training.validation import verification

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


class Learner(LightningModule):
    """Each step's randomness comes from the seed and its number, so a resumed run is exact."""

    def __init__(
        self,
        embedder: Embedder,
        data: Crops,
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


def schedule(step: int, steps: int, warmup: float) -> float:
    """The share of the learning rate: a straight rise, then half a cosine down to 0."""
    rising = int(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


def _pixels(batch: Batch) -> Tensor:
    return batch.crops.permute(0, 3, 1, 2).float()
