"""Find and fetch published weights, and keep the weights that faceage trains."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from faceage import __version__
from faceage.errors import FaceageError, require
from faceage.progress import working
from faceage.storage.atomic import atomic, make_private, naming_damage
from faceage.storage.keys import file_digest, settings_digest

HUB = "hf://"


def download(url: str, target: Path, *, checksum: str, otherwise: str) -> Path:
    """Return `target`, fetched from `url` if it is absent.

    The file must have the `checksum`, such as `sha256:HEX`, whether fetched or put there by hand.
    `otherwise` names the setting that takes the user's own copy.
    """
    try:
        if target.exists():
            _verify(target, checksum)
        else:
            from pooch import HTTPDownloader

            with atomic(target) as draft, working(f"Downloading {target.name}"):
                HTTPDownloader()(url, str(draft), None)
                _verify(draft, checksum)
    except (OSError, FaceageError) as error:
        cause = error if isinstance(error, FaceageError) else type(error).__name__
        raise FaceageError(
            f"Could not get {target.name} ({cause}).\n"
            f"Fetch {url}\nand save it as {target}\nor {otherwise}."
        ) from error
    return target


def from_hub(address: str, folder: Path, *, otherwise: str) -> Path:
    """The file `hf://OWNER/MODEL/FILE`, kept in `folder`.

    A copy that is already there is used without asking the hub, so a study's weights never change
    under it.
    """
    path = _hub_file(address, folder, otherwise)
    stored = path.resolve()  # the hub keeps a large file under the name of its SHA-256
    require(
        not re.fullmatch("[0-9a-f]{64}", stored.name) or file_digest(stored) == stored.name,
        f"{stored} is damaged. Delete it, and it will be fetched again.",
    )
    return path


def _verify(path: Path, checksum: str) -> None:
    algorithm, _, expected = checksum.partition(":")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    require(digest.hexdigest() == expected, "its checksum is wrong")


def _hub_file(address: str, folder: Path, otherwise: str) -> Path:
    from huggingface_hub import hf_hub_download

    parts = address.removeprefix(HUB).split("/", 2)
    require(len(parts) == 3 and all(parts), f"{address} is not of the form {HUB}OWNER/MODEL/FILE.")
    model, file = "/".join(parts[:2]), parts[2]
    try:
        with suppress(FileNotFoundError):
            return Path(hf_hub_download(model, file, cache_dir=folder, local_files_only=True))
        with working(f"Downloading {model}"):
            return Path(hf_hub_download(model, file, cache_dir=folder))
    except Exception as error:  # which library's errors these are depends on the hub's version
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise FaceageError(
            f"Could not get {file} ({cause}).\n"
            f"Fetch it from https://huggingface.co/{model}\nand {otherwise}."
        ) from error


FORMAT = 1
RECORD, ARRAYS = "model.json", "weights.safetensors"
OWN_DIGEST = "record_sha256"


@dataclass(frozen=True)
class SavedModel:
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
