"""Which device a command runs on, and how many processes."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pydantic import PositiveInt

from faceage.errors import FaceageError, require
from faceage.settings import settings
from faceage.threads import one_core_each

# The variables in which each launcher gives the number of processes, and this one's rank.
LAUNCHERS = {"torchrun": ("WORLD_SIZE", "RANK"), "srun": ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID")}


@settings("trainer")
class Devices:
    """How many devices share the work, with one process for each.

    Args:
        devices: GPUs on each machine, or with device=cpu, processes.
        num_nodes: Machines. More than one needs srun or torchrun to start the command.

    Example:
        >>> faceage.Devices(devices=4, num_nodes=2).processes
        8
    """

    devices: PositiveInt = 1
    num_nodes: PositiveInt = 1

    @property
    def processes(self) -> int:
        """The number of devices on all machines."""
        return self.devices * self.num_nodes

    @property
    def launcher(self) -> str | None:
        """`srun` or `torchrun` if it has started the processes, and None if faceage is to."""
        if self.processes == 1:
            return None
        for name, (size, rank) in LAUNCHERS.items():
            if (started := int(os.environ.get(size, 1))) > 1 and rank in os.environ:
                require(
                    started == self.processes,
                    f"{name} started {started} processes, but trainer.devices times "
                    f"trainer.num_nodes is {self.processes}. Make them equal.",
                )
                return name
        require(
            self.num_nodes == 1,
            f"trainer.num_nodes={self.num_nodes} needs srun or torchrun to start the command "
            f"{self.processes} times.",
        )
        return None

    @property
    def rank(self) -> int:
        """Which copy of the command this is. Only copy 0 writes results."""
        return int(os.environ[LAUNCHERS[self.launcher][1]]) if self.launcher else 0


def resolve_device(name: str) -> str:
    """The torch device to use. `auto` is CUDA if it passes a trial, and otherwise the CPU.

    The choice that `auto` made is printed. A named device must exist and pass the trial.
    """
    if name == "auto":
        device, reason = _best_device()
        print(f"Device: {device}{reason}", file=sys.stderr, flush=True)
        return device
    if name == "cpu":
        return name
    import torch

    try:
        place = torch.device(name)
    except RuntimeError as error:
        raise FaceageError(f"device is {name!r}; choose auto, cpu, cuda, cuda:N or mps.") from error
    counts = {"cuda": torch.cuda.device_count(), "mps": torch.mps.device_count(), "cpu": 1}
    require((place.index or 0) < counts.get(place.type, 0), f"This machine has no device {name}.")
    failure = trial_failure(name)
    require(not failure, f"device={name} failed a trial ({failure}). Pass device=cpu.")
    return name


def trial_failure(device: str) -> str:
    """Why a little of the detector's work fails on a device, or '' if it gives the CPU's result.

    The driver also counts GPUs that the installed torch has no kernels for.
    """
    import torch
    from torch.nn import functional

    from faceage.networks.fast_paths import full_float32

    generator = torch.Generator().manual_seed(0)
    image, kernels = (torch.randn(n, 3, 12, 12, generator=generator) for n in (1, 8))
    grid = torch.rand(1, 16, 16, 2, generator=generator)

    def work(place: str) -> torch.Tensor:
        large = functional.interpolate(image.to(place), 32, mode="bilinear", antialias=True)
        patch = functional.grid_sample(large, grid.to(place), align_corners=False)
        features = functional.conv2d(patch, kernels.to(place))[0].flatten(1)
        return (features @ features.T).cpu()

    # torch warns about a GPU that it cannot use. The reason that is returned says so too.
    with warnings.catch_warnings(action="ignore"), full_float32():
        try:
            computed = work(_own_gpu() if device == "cuda" else device)
        except Exception as error:  # which type depends on the driver and on torch's build
            return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        expected = work("cpu")
    if torch.allclose(computed, expected, atol=1e-3 * float(expected.max())):
        return ""
    return "its results differ from the CPU's"


def _best_device() -> tuple[str, str]:
    """The device for `auto`, and what to say after its name."""
    import torch

    if not torch.cuda.device_count():
        return "cpu", " (MPS is used only with device=mps)" if torch.mps.device_count() else ""
    if failure := trial_failure("cuda"):
        return "cpu", f", because the GPU failed a trial: {failure}."
    return "cuda", ""


def _own_gpu() -> str:
    """Under `srun` or `torchrun`, each process tries the GPU that it will work on."""
    import torch

    local_rank = int(os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", 0)))
    return f"cuda:{local_rank % torch.cuda.device_count()}"


@contextmanager
def cores_shared_among(threads: int) -> Iterator[None]:
    """For the block, give each of so many threads its share of the cores in torch and OpenCV."""
    import cv2
    import torch

    cores = torch.get_num_threads()
    with ExitStack() as restore, one_core_each():
        restore.callback(torch.set_num_threads, cores)
        restore.callback(cv2.setNumThreads, cv2.getNumThreads())
        torch.set_num_threads(cores // threads)
        cv2.setNumThreads(1)
        yield
