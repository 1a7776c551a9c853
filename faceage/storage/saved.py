"""The folder that holds a trained model: arrays as safetensors, and the rest as JSON."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from faceage import __version__
from faceage.errors import require
from faceage.storage.atomic import make_private
from faceage.storage.checksums import naming_damage
from faceage.storage.digests import file_digest, settings_digest

FORMAT = 1
RECORD, ARRAYS = "model.json", "weights.safetensors"
OWN_DIGEST = "record_sha256"


@dataclass(frozen=True)
class Saved:
    """A trained model of some `kind`, in a folder."""

    folder: Path
    kind: str

    def write(self, record: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        (self.folder / ARRAYS).write_bytes(save(contiguous))
        header = {"format": FORMAT, "faceage": __version__, "kind": self.kind}
        record = header | {"sha256": file_digest(self.folder / ARRAYS)} | record
        record[OWN_DIGEST] = settings_digest(record)
        (self.folder / RECORD).write_text(json.dumps(record, indent=1), "utf-8")
        for name in (ARRAYS, RECORD):
            make_private(self.folder / name)

    def record(self) -> dict[str, Any]:
        """The JSON part, once the whole folder is known to be sound."""
        require(
            (self.folder / RECORD).is_file(),
            f"{self.folder} is not a saved model: a folder with {RECORD} and {ARRAYS}.",
        )
        with naming_damage(self.folder):
            record = json.loads((self.folder / RECORD).read_bytes())
            version, kind = record["format"], record["kind"]
            require(
                version <= FORMAT,
                f"{self.folder} has format {version}, from a newer faceage. Upgrade to open it.",
            )
            expected = record.pop(OWN_DIGEST, None)  # 0.1.0 wrote none
            if expected not in (None, settings_digest(record)):
                raise ValueError(f"the checksum of {RECORD} is wrong")
            if record["sha256"] != file_digest(self.folder / ARRAYS):
                raise ValueError(f"the checksum of {ARRAYS} is wrong")
        require(kind == self.kind, f"{self.folder} holds a model of {kind}, not of {self.kind}.")
        return record

    def arrays(self) -> dict[str, np.ndarray]:
        with naming_damage(self.folder):
            return load((self.folder / ARRAYS).read_bytes())
