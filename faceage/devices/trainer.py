"""A Lightning trainer that writes nothing and says nothing of its own."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment


def trainer_on(device: str, **options: Any) -> Trainer:
    """A trainer for one torch device."""
    place = torch.device(device)
    defaults: dict[str, Any] = {
        "accelerator": place.type,
        "devices": [place.index or 0] if place.type == "cuda" else 1,
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "plugins": [LightningEnvironment()],  # one process, even inside a Slurm or MPI job
    }
    return Trainer(**defaults | options)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hold back Lightning's banners and tips, and undo its turning a signal into an exit."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        except SystemExit:  # to SIGTERM, Lightning would exit with status 0
            signal.signal(signal.SIGINT, on_interrupt)
            raise KeyboardInterrupt from None
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
