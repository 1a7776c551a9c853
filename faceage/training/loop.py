"""Run a training to its end, going on from its checkpoint if there is one."""

import pkgutil
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from torch.multiprocessing import ProcessExitedException

from faceage.devices.precision import full_float32
from faceage.devices.processes import errors_of_workers, trainer_across
from faceage.devices.settings import Devices
from faceage.devices.trainer import quiet_lightning
from faceage.errors import FaceageError, require
from faceage.storage.checksums import is_sealed
from faceage.training.journal import Journal, Progress, WholeCheckpoints
from faceage.training.module import Learner

CHECKPOINT, LOGS = "last.ckpt", "logs"
MIXED = {"float32": "32-true", "bfloat16": "bf16-mixed", "float16": "16-mixed"}
BACKBONE = "embedder.backbone."


@dataclass(frozen=True)
class Trained:
    """The backbone's weights at one check, and the metrics there."""

    weights: dict[str, torch.Tensor]
    metrics: dict[str, float]


def run(
    learner: Learner, workspace: Path, device: str, devices: Devices, precision: str
) -> tuple[Trained, Trained] | None:
    """The best and the last weights, for rank 0. The loggers write in `workspace / LOGS`."""
    checkpoint = workspace / CHECKPOINT
    if devices.rank == 0:
        shutil.rmtree(workspace / LOGS, ignore_errors=True)
    with quiet_lightning(), errors_of_workers(), full_float32():
        trainer = trainer_across(
            device,
            devices,
            [WholeCheckpoints()],
            precision=MIXED[precision],
            max_epochs=learner.data.rounds,
            limit_val_batches=1.0 if len(learner.data.validation) else 0,
            num_sanity_val_steps=0,
            callbacks=[Journal(checkpoint), Progress()],
            logger=[_logger(name, workspace / LOGS) for name in learner.settings.loggers] or False,
        )
        resume = checkpoint if is_sealed(checkpoint) else None
        try:
            trainer.fit(learner, datamodule=learner.data, ckpt_path=resume)
        except ProcessExitedException as error:
            raise FaceageError(
                f"Training {error}. If memory ran out, lower matcher.training.batch_size. "
                "Otherwise the same command goes on from the last checkpoint."
            ) from error
    if devices.rank:
        return None

    # With several devices the training was in other processes, so the file has the outcome.
    state, journal = WholeCheckpoints().load_checkpoint(checkpoint), Journal(checkpoint)
    journal.load_state_dict(state["callbacks"][journal.state_key])
    if journal.diverged:
        shutil.rmtree(workspace)
        raise FaceageError(
            f"The loss was no longer finite by step {state['global_step']:,}. Lower "
            "matcher.training.learning_rate, or set matcher.training.precision=float32."
        )
    weights = state["state_dict"].items()
    last = {name.removeprefix(BACKBONE): w for name, w in weights if name.startswith(BACKBONE)}
    return Trained(journal.best_weights, journal.best), Trained(last, journal.history[-1])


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
