"""Someone else's vectors, compared by cosine: `matcher=embeddings`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faceage.errors import FaceageError, require
from faceage.matchers.contract import Card, VectorMatcher
from faceage.storage.digests import file_digest


@dataclass(frozen=True)
class Embeddings(VectorMatcher):
    """A `.npy` file with a vector per manifest row. A row of NaN or of zeros is a failure."""

    path: Path

    def card(self) -> Card:
        return Card("the supplied matcher", weights_sha256=file_digest(self._file()))

    def templates(self, rows: int) -> np.ndarray:
        """The vectors, in float32, once they are known to fit a manifest of so many rows."""
        try:
            with self._file().open("rb") as file:
                vectors = np.lib.format.read_array(file)
        except (ValueError, EOFError) as error:
            raise FaceageError(f"{self.path} is not a .npy array of numbers: {error}") from error
        require(
            vectors.ndim == 2 and len(vectors) == rows and vectors.dtype.kind in "fiu",
            f"{self.path} holds {vectors.dtype} of shape {vectors.shape}, but it must have one "
            f"row of numbers for each of the manifest's {rows:,} rows.",
        )
        return vectors.astype(np.float32, copy=False)

    def _file(self) -> Path:
        file = Path(self.path).expanduser()
        require(file.is_file(), f"matcher.path={self.path} is not a file.")
        return file
