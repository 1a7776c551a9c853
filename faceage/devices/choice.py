"""Choose the device that a command runs on, by trying it."""

import os
import sys
import warnings

from faceage.errors import FaceageError, require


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
    from torchvision.ops import roi_align

    from faceage.devices.precision import full_float32

    generator = torch.Generator().manual_seed(0)
    image, kernels = (torch.randn(n, 3, 12, 12, generator=generator) for n in (1, 8))
    region = torch.tensor([[0.0, 1, 1, 20, 20]])

    def work(place: str) -> torch.Tensor:
        large = functional.interpolate(image.to(place), 32, mode="bilinear", antialias=True)
        patch = roi_align(large, region.to(place), 16, sampling_ratio=2, aligned=True)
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
