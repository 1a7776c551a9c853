"""Run a training to its end, keeping its metrics and going on from its checkpoint."""

import io
import math
import pkgutil
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch.multiprocessing import ProcessExitedException

from faceage.devices import Devices
from faceage.errors import FaceageError, require
from faceage.progress import working
from faceage.storage.atomic import is_sealed, sealed
from faceage.training.module import TrainingModule
from faceage.training.trainer import lightning_context, make_trainer

CHECKPOINT, LOGS = "last.ckpt", "logs"
LIGHTNING_PRECISIONS = {"float32": "32-true", "bfloat16": "bf16-mixed", "float16": "16-mixed"}
BACKBONE = "embedder.backbone."


class WholeCheckpoints(TorchCheckpointIO):
    """A checkpoint appears whole or not at all, and loads as plain tensors."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        content = io.BytesIO()  # writing for itself, torch would hide why a write failed
        torch.save(checkpoint, content)
        with sealed(Path(path)) as draft:
            draft.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return torch.load(path, map_location="cpu", weights_only=True)


class Checkpointer(Callback):
    """Logs and saves after each round. All is in one file, so a kill leaves no part behind."""

    def __init__(self, checkpoint: Path) -> None:
        self.checkpoint = checkpoint
        self.history: list[dict[str, float]] = []
        self.best: dict[str, float] = {}
        self.best_weights: dict[str, torch.Tensor] = {}

    @property
    def diverged(self) -> bool:
        """Whether any loss has been NaN or infinite."""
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


class ProgressBar(Callback):
    """faceage's progress bar, in the first process."""

    _advance: Callable[[float], object]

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


class Snapshot(NamedTuple):
    """The backbone's weights at one check, and the metrics there."""

    weights: dict[str, torch.Tensor]
    metrics: dict[str, float]


def run(
    module: TrainingModule, workspace: Path, device: str, devices: Devices, precision: str
) -> tuple[Snapshot, Snapshot] | None:
    """Train, and give rank 0 the best and the last weights. Logs go to `workspace / LOGS`."""
    checkpoint = workspace / CHECKPOINT
    if devices.rank == 0:
        shutil.rmtree(workspace / LOGS, ignore_errors=True)
    with lightning_context():
        trainer = make_trainer(
            device,
            devices,
            WholeCheckpoints(),
            precision=LIGHTNING_PRECISIONS[precision],
            max_epochs=module.data.rounds,
            limit_val_batches=1.0 if len(module.data.validation) else 0,
            num_sanity_val_steps=0,
            callbacks=[Checkpointer(checkpoint), ProgressBar()],
            logger=[_logger(name, workspace / LOGS) for name in module.settings.loggers] or False,
        )
        resume = checkpoint if is_sealed(checkpoint) else None
        try:
            trainer.fit(module, datamodule=module.data, ckpt_path=resume)
        except ProcessExitedException as error:
            raise FaceageError(
                f"Training {error}. If memory ran out, lower matcher.training.batch_size. "
                "Otherwise the same command goes on from the last checkpoint."
            ) from error
    if devices.rank:
        return None

    # With several devices the training was in other processes, so the file has the outcome.
    state, saved = WholeCheckpoints().load_checkpoint(checkpoint), Checkpointer(checkpoint)
    saved.load_state_dict(state["callbacks"][saved.state_key])
    if saved.diverged:
        shutil.rmtree(workspace)
        otherwise = "" if precision == "float32" else ", or set matcher.training.precision=float32"
        raise FaceageError(
            f"The loss was no longer finite by step {state['global_step']:,}. Lower "
            f"matcher.training.learning_rate and matcher.training.head_learning_rate{otherwise}."
        )
    weights = state["state_dict"].items()
    last = {name.removeprefix(BACKBONE): w for name, w in weights if name.startswith(BACKBONE)}
    return Snapshot(saved.best_weights, saved.best), Snapshot(last, saved.history[-1])


def _logger(name: str, folder: Path) -> Logger:
    """One of Lightning's loggers by its class name, or anyone's by its import path."""
    try:
        kind: Any = pkgutil.resolve_name(
            name if "." in name else f"lightning.pytorch.loggers.{name}"
        )
        require(
            isinstance(kind, type) and issubclass(kind, Logger),
            f"{name} is not a Lightning logger.",
        )
        flat = {"name": "", "version": ""} if kind in (CSVLogger, TensorBoardLogger) else {}
        return kind(save_dir=str(folder), **flat)
    except (ImportError, AttributeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise FaceageError(f"matcher.training.loggers: {name} cannot be used. {cause}") from error
