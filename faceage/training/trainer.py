"""The Lightning trainer for one device, or for several through DDP."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy
from torch.multiprocessing import ProcessRaisedException

from faceage.devices import Devices
from faceage.errors import FaceageError, require
from faceage.networks.fast_paths import full_float32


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


class _Spawned(DDPStrategy):
    """Starts workers that run the loop alone, so neither the command nor a sweep is repeated."""

    def __init__(self) -> None:
        super().__init__(start_method="spawn")

    def setup_environment(self) -> None:
        self._settings = ExitStack()  # a worker inherits none of these, and ends with the loop
        self._settings.enter_context(quiet_lightning())
        self._settings.enter_context(full_float32())
        super().setup_environment()


@contextmanager
def errors_of_workers() -> Iterator[None]:
    """Raise a spawned worker's `FaceageError` or `OSError` as a message, not as its traceback."""
    try:
        yield
    except ProcessRaisedException as error:
        for kind in (FaceageError, OSError):
            _, name, message = str(error).rpartition(f"{kind.__name__}: ")
            if name:
                raise FaceageError(message.strip()) from error
        raise


def trainer_across(device: str, devices: Devices, plugins: list[Any], **options: Any) -> Trainer:
    """A trainer on these devices. The loaders must take each process's share themselves."""
    environment: Any = LightningEnvironment()
    if devices.processes > 1:
        require(
            device in ("cpu", "cuda"),
            f"Several devices need device=cuda or device=cpu, not {device}. Choose GPUs with "
            "CUDA_VISIBLE_DEVICES.",
        )
        require(
            device == "cpu" or devices.devices <= torch.cuda.device_count(),
            f"trainer.devices is {devices.devices}, and this process sees "
            f"{torch.cuda.device_count()} GPUs.",
        )
        if devices.launcher == "srun":
            environment = SLURMEnvironment(auto_requeue=False)
        elif devices.launcher == "torchrun":
            environment = TorchElasticEnvironment()
        strategy = DDPStrategy() if devices.launcher else _Spawned()
        options |= {"devices": devices.devices, "num_nodes": devices.num_nodes}
        options |= {"strategy": strategy, "use_distributed_sampler": False}
    return trainer_on(device, plugins=[environment, *plugins], **options)
