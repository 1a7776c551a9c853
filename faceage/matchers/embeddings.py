"""Someone else's vectors, compared by cosine: `matcher=embeddings`."""

import math
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np
import pandas as pd
from numpy.lib import format as npy

from faceage.errors import FaceageError, require
from faceage.matchers.contract import Card, VectorMatcher
from faceage.settings import settings
from faceage.storage.atomic import naming_damage
from faceage.storage.keys import file_digest

FILE = "embeddings.npy"  # in the run folder of `embed`


def save_embeddings(templates: np.ndarray, trained_on: np.ndarray, folder: Path) -> None:
    """Write `FILE`. If some rows show training subjects, a second array in it marks them.

    The marks then go wherever the file is copied, and `numpy.load` still gives just the templates.
    """
    with (folder / FILE).open("wb") as file:
        np.save(file, templates)
        if trained_on.any():
            np.save(file, trained_on)


@settings("matcher")
class Embeddings(VectorMatcher):
    """Vectors that were made elsewhere, compared by cosine. No image is read.

    Args:
        path: A `.npy` file with a vector per manifest row. A row of NaN or of zeros is a failure.

    Example:
        >>> np.save("vectors.npy", np.eye(3, 128))
        >>> vectors, trained_on = faceage.Embeddings("vectors.npy").read(rows=3)
        >>> vectors.shape
        (3, 128)
    """

    path: str | Path

    def card(self) -> Card:
        return Card("the supplied matcher", weights_sha256=self._digest)

    @cached_property
    def _digest(self) -> str:
        return file_digest(self._file())

    def read(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The vectors in float32, and which of them show someone their matcher was trained on.

        The file's header must fit a manifest of so many rows before any vector is read.
        """
        vars(self).pop("_digest", None)  # the card must name the file as it is now
        try:
            with self._file().open("rb") as file:
                vectors = self._next_array(file, rows, dimensions=2, kinds="fiu")
                is_marked = file.peek(1).startswith(npy.MAGIC_PREFIX[:1])
                marks = self._next_array(file, rows, dimensions=1, kinds="b") if is_marked else None
        except (ValueError, EOFError, SyntaxError, TokenError) as error:
            raise FaceageError(f"{self.path} is not a .npy array of numbers: {error}") from error
        trained_on = self._marks_in_run_folder(rows) if marks is None else marks
        return vectors.astype(np.float32, copy=False), trained_on

    def _next_array(self, file: BinaryIO, rows: int, dimensions: int, kinds: str) -> np.ndarray:
        start, version = file.tell(), npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        require(
            len(shape) == dimensions and shape[0] == rows and dtype.kind in kinds,
            f"{self.path} holds {dtype} of shape {shape}, but it must have one row of numbers for "
            f"each of the manifest's {rows:,} rows.",
        )
        require(
            file.tell() + math.prod(shape) * dtype.itemsize <= self._file().stat().st_size,
            f"{self.path} is cut short: it is too small for its shape, {shape}.",
        )
        file.seek(start)
        return npy.read_array(file)

    def _marks_in_run_folder(self, rows: int) -> np.ndarray:
        """Release 0.1.0 marked the training subjects only in the table beside the vectors."""
        file = self._file().resolve()
        if file.name == FILE and (table := file.with_name("images.parquet")).is_file():
            with naming_damage(file.parent):
                images = pd.read_parquet(table)
            if "trained_on" in images and len(images) == rows:
                return images["trained_on"].to_numpy(bool)
        return np.zeros(rows, bool)

    def _file(self) -> Path:
        file = Path(self.path).expanduser()
        require(file.is_file(), f"matcher.path={self.path} is not a file.")
        return file
