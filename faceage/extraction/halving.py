"""Go on with half the batch when a device runs out of memory."""

from collections.abc import Callable
from typing import Any

import torch

from faceage.errors import FaceageError


class Halving:
    """Wraps a function from a batch to its rows of results. A size that fits is kept."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function, self._most = function, 1 << 30

    def __call__(self, batch: Any) -> list[Any]:
        rows: list[Any] = []
        done = 0
        while done < len(batch):
            part = batch[done : done + self._most]
            try:
                rows.extend(self._function(part))
                done += len(part)
            except RuntimeError as error:
                # MPS has no error type of its own for this.
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(
                    error
                ):
                    raise
                if len(part) == 1:
                    raise FaceageError(
                        "The device has too little free memory for one image. Try device=cpu."
                    ) from error
                self._most = len(part) // 2
        return rows
