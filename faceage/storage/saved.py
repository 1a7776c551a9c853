"""The folder that holds a trained model: arrays as safetensors, and the rest as JSON."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from faceage import __version__
from faceage.errors import FaceageError, require
from faceage.storage.digests import file_digest

FORMAT = 1
RECORD, ARRAYS = "model.json", "weights.safetensors"


@dataclass(frozen=True)
class Saved:
    """A trained model of some `kind`, in a folder."""

    folder: Path
    kind: str

    def write(self, record: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        (self.folder / ARRAYS).write_bytes(save(contiguous))
        header = {"format": FORMAT, "faceage": __version__, "kind": self.kind}
        header["sha256"] = file_digest(self.folder / ARRAYS)
        (self.folder / RECORD).write_text(json.dumps(header | record, indent=1), "utf-8")

    def record(self) -> dict[str, Any]:
        """The JSON part, once the whole folder is known to be sound."""
        try:
            record = json.loads((self.folder / RECORD).read_bytes())
            version, kind = record["format"], record["kind"]
            require(
                version <= FORMAT,
                f"{self.folder} has format {version}, from a newer faceage. Upgrade to open it.",
            )
            intact = record["sha256"] == file_digest(self.folder / ARRAYS)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise FaceageError(
                f"{self.folder} is not a saved model: a folder with {RECORD} and {ARRAYS}."
            ) from error
        require(kind == self.kind, f"{self.folder} holds a model of {kind}, not of {self.kind}.")
        require(intact, f"{self.folder / ARRAYS} is damaged: its checksum is wrong.")
        return record

    def arrays(self) -> dict[str, np.ndarray]:
        try:
            return load((self.folder / ARRAYS).read_bytes())
        except (OSError, SafetensorError) as error:
            raise FaceageError(f"{self.folder / ARRAYS} cannot be read: {error}") from error
