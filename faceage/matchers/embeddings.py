"""Someone else's vectors, compared by cosine: `matcher=embeddings`."""

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import Annotated, Any, BinaryIO, Literal

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from pydantic import PlainValidator

from faceage.errors import FaceageError, require
from faceage.matchers.contract import Card, VectorMatcher
from faceage.matchers.vector_files import PICKLED, READERS, read_contents
from faceage.matchers.vector_order import in_manifest_order
from faceage.matchers.vectors import Contents, InMemory, contents_of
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


def _source(value: Any) -> object:
    """A file's name as text, and anything else as a copy that later changes cannot reach."""
    return str(value) if isinstance(value, str | int | float) else InMemory.of(value)


Source = Annotated[str | Path | np.ndarray | pd.DataFrame | Mapping | Any, PlainValidator(_source)]


@settings("matcher")
class Embeddings(VectorMatcher):
    """Vectors that were made elsewhere, compared by cosine. No image is read.

    Vectors that come with their images' paths are matched to the manifest by path. Others must be
    one per row, in its order. A vector of NaN or of zeros is a failure.

    Args:
        path: A .npy, .npz, .pt, .safetensors, CSV or Parquet file. In Python, also an array, a
            tensor, a DataFrame, or a dict from paths to vectors.
        array: Which array or columns hold the vectors, if several could.
        absent: With failure, an image whose path has no vector counts as the matcher's failure.
        in_order: Take the vectors in the manifest's order, whatever names come with them.

    Example:
        >>> matcher = faceage.Embeddings({"b.jpg": [0, 1], "a.jpg": [1, 0]})
        >>> manifest = pd.DataFrame({"path": ["a.jpg", "b.jpg"], "subject": "ada", "age": [20, 30]})
        >>> faceage.embed(faceage.Frame(manifest), matcher).result.embeddings
        array([[1., 0.],
               [0., 1.]], dtype=float32)
    """

    path: Source
    array: str | None = None
    absent: Literal["stop", "failure"] = "stop"
    in_order: bool = False

    def card(self) -> Card:
        return Card("the supplied matcher", weights_sha256=self._digest)

    @cached_property
    def _digest(self) -> str:
        return self.path.sha256 if isinstance(self.path, InMemory) else file_digest(self._file())

    def read(self, images: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """A float32 vector for each row of the manifest, and which show a training subject."""
        vars(self).pop("_digest", None)  # the card must name the file as it is now
        rows = len(images)
        if isinstance(self.path, InMemory):
            contents, marks = self.path.contents, None
        elif self._file().suffix.lower() in READERS:
            contents, marks = read_contents(self._file()), None
        else:
            contents, marks = self._read_npy(rows)
        vectors = contents.vectors(self.array)
        if contents.labels and not self.in_order:
            vectors = in_manifest_order(vectors, contents, images, self.absent == "failure")
        _require_rows(contents.source, vectors.shape, rows)
        return vectors, np.zeros(rows, bool) if marks is None else marks

    def _read_npy(self, rows: int) -> tuple[Contents, np.ndarray | None]:
        """The file's header must fit a manifest of so many rows before any vector is read."""
        try:
            with self._file().open("rb") as file:
                require(
                    file.peek(6).startswith(npy.MAGIC_PREFIX),
                    f"{self.path} is not a .npy array. Any other file's name must end in one of "
                    f"{', '.join(READERS)}.",
                )
                vectors = self._next_array(file, rows, kinds="fiu")
                is_marked = file.peek(1).startswith(npy.MAGIC_PREFIX[:1])
                marks = self._next_array(file, rows, kinds="b").reshape(rows) if is_marked else None
        except (ValueError, EOFError, SyntaxError, TokenError) as error:
            raise FaceageError(f"{self.path} is not a .npy array of numbers: {error}") from error
        marks = self._marks_in_run_folder(rows) if marks is None else marks
        return contents_of(vectors, str(self.path)), marks

    def _next_array(self, file: BinaryIO, rows: int, kinds: str) -> np.ndarray:
        start, version = file.tell(), npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        require(dtype.kind != "O", f"{self.path} {PICKLED}")
        require(dtype.kind in kinds, f"{self.path} holds {dtype}, which is not numbers.")
        _require_rows(str(self.path), shape, rows)
        require(
            file.tell() + math.prod(shape) * dtype.itemsize <= self._file().stat().st_size,
            f"{self.path} is cut short: it is too small for its shape, {shape}.",
        )
        file.seek(start)
        return npy.read_array(file)

    def _marks_in_run_folder(self, rows: int) -> np.ndarray | None:
        """Release 0.1.0 marked the training subjects only in the table beside the vectors."""
        file = self._file().resolve()
        if file.name == FILE and (table := file.with_name("images.parquet")).is_file():
            with naming_damage(file.parent):
                images = pd.read_parquet(table)
            if "trained_on" in images and len(images) == rows:
                return images["trained_on"].to_numpy(bool)
        return None

    def _file(self) -> Path:
        file = Path(str(self.path)).expanduser()
        require(file.is_file(), f"matcher.path={self.path} is not a file.")
        return file


def _require_rows(source: str, shape: tuple[int, ...], rows: int) -> None:
    fix = "Transpose it." if shape[1:] == (rows,) else "Or give each vector its image's path."
    require(
        shape[:1] == (rows,),
        f"{source} has the shape {shape}, but it must have one row of numbers for each of the "
        f"manifest's {rows:,} rows. {fix}",
    )
