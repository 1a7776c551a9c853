"""Keep float32 exact, and find out whether a faster way to compute works here."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


@contextmanager
def full_float32() -> Iterator[None]:
    """Turn off TF32 and its like for the block, in all threads, and then restore the settings.

    cuDNN rounds float32 to 10 bits by default, which moves face boxes by pixels.
    """
    backends: Any = torch.backends
    with ExitStack() as restore:
        if hasattr(backends.cudnn, "conv"):  # from torch 2.9; the older flags may then raise
            operations = [backends.cudnn.conv, backends.cuda.matmul]
            operations += [backends.mkldnn.conv, backends.mkldnn.matmul]
            for operation in operations:
                restore.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
                operation.fp32_precision = "ieee"
        else:
            restore.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            backends.cudnn.allow_tf32 = False
        # Products also have an older setting, which torch requires to agree with the newer.
        with suppress(RuntimeError):
            before = torch.get_float32_matmul_precision()
            restore.callback(torch.set_float32_matmul_precision, before)
        torch.set_float32_matmul_precision("highest")
        yield


def holds(trial: Callable[[], object]) -> bool:
    """Whether a trial of torch's private operators runs and returns true.

    They may be missing, changed or unsupported in any release and on any device. Every use of one
    is behind such a trial, and has a public way to fall back on.
    """
    try:
        return bool(trial())
    except Exception:
        return False
