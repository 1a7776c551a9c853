"""What a run keeps as it goes: its metrics, its best weights, and one checkpoint with both."""

import io
import math
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO

from faceage.progress import working
from faceage.storage.checksums import sealed


class WholeCheckpoints(TorchCheckpointIO):
    """A checkpoint appears whole or not at all, and loads as plain tensors."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        content = io.BytesIO()  # writing for itself, torch would hide why a write failed
        torch.save(checkpoint, content)
        with sealed(Path(path)) as draft:
            draft.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return torch.load(path, map_location="cpu", weights_only=True)


class Journal(Callback):
    """Logs and saves after each round. All is in one file, so a kill leaves no part behind."""

    def __init__(self, checkpoint: Path) -> None:
        self.checkpoint = checkpoint
        self.history: list[dict[str, float]] = []
        self.best: dict[str, float] = {}
        self.best_weights: dict[str, torch.Tensor] = {}

    @property
    def diverged(self) -> bool:
        return not all(math.isfinite(value) for row in self.history for value in row.values())

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("history", "best", "best_weights")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        for metrics in self.history:  # a logger starts afresh, so it is told what came before
            self._log(trainer, metrics)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self.history.append(metrics := module.round_metrics())
        if metrics.get("validation", 0) >= self.best.get("validation", 0):
            weights = module.embedder.backbone.state_dict()
            self.best = metrics
            self.best_weights = {name: w.to("cpu", copy=True) for name, w in weights.items()}
        self._log(trainer, metrics)
        trainer.save_checkpoint(self.checkpoint, weights_only=False)  # with the optimizer
        trainer.should_stop = self.diverged

    def _log(self, trainer: Trainer, metrics: dict[str, float]) -> None:
        for logger in trainer.loggers:
            logger.log_metrics(metrics, int(metrics["step"]))
            logger.save()


class Progress(Callback):
    """faceage's progress bar, in the first process."""

    _advance: Callable[[float], None]

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        done, steps, self._open = trainer.global_step, module.data.steps, ExitStack()
        task = f"Resuming at step {done:,} of {steps:,}" if done else f"Training {steps:,} steps"
        bar = working(task, steps - done, quiet=not trainer.is_global_zero)
        self._advance = self._open.enter_context(bar)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self._advance(1)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        getattr(self, "_open", ExitStack()).close()

    on_exception = on_train_end
