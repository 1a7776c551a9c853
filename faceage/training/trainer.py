"""The Lightning trainer for one device, or for several through DDP."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins import environments
from lightning.pytorch.strategies import DDPStrategy
from torch.multiprocessing import ProcessRaisedException

from faceage.devices import Devices
from faceage.errors import FaceageError, require
from faceage.networks.fast_paths import full_float32


def make_trainer(device: str, devices: Devices, *plugins: Any, **options: Any) -> Trainer:
    """A trainer on these devices. The loaders must take each process's share themselves."""
    place = torch.device(device)
    environment: Any = environments.LightningEnvironment()  # alone, even in a Slurm or MPI job
    if devices.launcher == "srun":
        environment = environments.SLURMEnvironment(auto_requeue=False)
    elif devices.launcher == "torchrun":
        environment = environments.TorchElasticEnvironment()
    if devices.processes == 1:
        options["devices"] = [place.index or 0] if place.type == "cuda" else 1
    else:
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
        strategy = DDPStrategy() if devices.launcher else _Spawned()
        options.update(strategy=strategy, devices=devices.devices, num_nodes=devices.num_nodes)
    options.setdefault("logger", False)
    return Trainer(
        accelerator=place.type,
        plugins=[environment, *plugins],
        use_distributed_sampler=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )


@contextmanager
def lightning_context() -> Iterator[None]:
    """Run Lightning in exact float32, without its banners and tips, and with faceage's errors."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    with warnings.catch_warnings(), full_float32(), ExitStack() as restore:
        warnings.filterwarnings("ignore", module="lightning")
        for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        try:
            yield
        except SystemExit:  # to SIGTERM, Lightning would exit with status 0
            signal.signal(signal.SIGINT, on_interrupt)
            raise KeyboardInterrupt from None
        except ProcessRaisedException as error:  # it holds a spawned worker's traceback, as text
            for kind in (FaceageError, OSError):
                _, name, message = str(error).rpartition(f"{kind.__name__}: ")
                if name:
                    raise FaceageError(message.strip()) from error
            raise


class _Spawned(DDPStrategy):
    """Starts workers that run the loop alone, so neither the command nor a sweep is repeated."""

    def __init__(self) -> None:
        super().__init__(start_method="spawn")

    def setup_environment(self) -> None:
        self._context = ExitStack()  # a worker does not inherit the context, and ends with the loop
        self._context.enter_context(lightning_context())
        super().setup_environment()
