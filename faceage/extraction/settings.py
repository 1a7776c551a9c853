"""How images are loaded, and how faces are found in them."""

import os
from dataclasses import dataclass

from faceage.errors import require
from faceage.settings import require_choice


@dataclass(frozen=True)
class Faces:
    """With `cropped`, each image is one face and is only resized: no detector runs.

    With `eyes="manifest"`, a face is placed by its row's eye coordinates, and only rows that
    have none go to the detector.
    """

    cropped: bool = False
    eyes: str = "detector"

    def __post_init__(self) -> None:
        require_choice("faces.eyes", self.eyes, ["detector", "manifest"])


@dataclass(frozen=True)
class Loader:
    """Images per batch, and threads that decode them; by default one per core, up to 16."""

    batch_size: int | None = None
    workers: int | None = None

    def __post_init__(self) -> None:
        require(
            self.batch_size is None or self.batch_size >= 1, "loader.batch_size must be at least 1."
        )
        require((self.workers or 0) >= 0, "loader.workers cannot be negative.")

    def batch_on(self, device: str) -> int:
        return self.batch_size or (16 if device == "cpu" else 64)

    @property
    def threads(self) -> int:
        return max(1, min(16, os.cpu_count() or 1) if self.workers is None else self.workers)
