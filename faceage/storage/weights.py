"""Find and fetch published weights, and keep the weights that faceage trains."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import BaseModel
from safetensors.numpy import load, save

from faceage import __version__
from faceage.errors import FaceageError, require
from faceage.progress import working
from faceage.storage.atomic import make_private, naming_a_full_disk, naming_damage
from faceage.storage.cache import Cache
from faceage.storage.keys import file_digest, settings_digest

HUB = "hf://"


@dataclass(frozen=True)
class Release:
    """A published file of weights, at a web address or at `hf://OWNER/MODEL/FILE`."""

    url: str
    sha256: str
    training_set: str = "not known"

    @property
    def file(self) -> str:
        """The file's own name."""
        return self.url.rpartition("/")[2]


def find_weights(
    weights: str | Path,
    cache: Cache | None,
    *,
    key: str = "matcher.weights",
    releases: Mapping[str, Release] = {},
    file: str | None = None,
    advice: str | None = None,
) -> Path:
    """The local file that a setting stands for, downloaded once if need be.

    Args:
        weights: A file, a folder, one of `releases`, or `hf://OWNER/MODEL/FILE`.
        cache: Where downloads are kept, or None for the default cache.
        key: The setting's name, for the messages.
        releases: The published files that a name stands for. Their checksums are verified.
        file: The file to take from a folder or from `hf://OWNER/MODEL`.
        advice: What to tell a user whose file is missing, in place of the accepted forms.
    """
    release, otherwise = releases.get(str(weights)), f"pass {key}=FILE"
    address = release.url if release else str(weights)
    if release or address.startswith(HUB):
        downloads = (cache or Cache.at(None)).folder("downloads")
        if release and not address.startswith(HUB):
            checksum = f"sha256:{release.sha256}"
            return download(
                address, downloads / release.file, checksum=checksum, otherwise=otherwise
            )
        path = _from_hub(address, file, downloads, otherwise)
        require(
            not release or file_digest(path) == release.sha256,
            f"{path} is not the published model: its checksum differs. Delete it, or {otherwise}.",
        )
        return path

    path = Path(weights).expanduser()
    if path.is_dir() and file and not (path / RECORD).exists():
        path /= file
    if path.is_dir():
        raise FaceageError(f"{key}={weights} is a folder. {_use_of(path, key)}")
    forms = ["a file", f"a folder with {file}"] if file else ["a file"]
    forms += [name for name in releases if not name.startswith(HUB)]
    advice = advice or f"Give {', '.join(forms)}, or {HUB}OWNER/MODEL/FILE."
    require(path.is_file(), f"{key}: {path} is not a file. {advice}")
    return path


def _use_of(folder: Path, key: str) -> str:
    """Advice for a folder that was given in place of a file."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        kind = json.loads((folder / RECORD).read_bytes())["kind"]
        if kind == "rqs":
            return "It holds a quality measure, so give it as quality=rqs quality.weights=FOLDER."
        if kind == "age_adapter":
            return "It holds an age adapter, so give it as adapter=FOLDER."
        if key == "matcher.weights":
            return f"faceage train wrote it, so name its matcher too: matcher={kind}"
    return f"Name the file in it, as in {key}=FILE."


def download(url: str, target: Path, *, checksum: str, otherwise: str) -> Path:
    """Return `target`, fetched from `url` unless it is there with the right checksum.

    `checksum` is such as `sha256:HEX`. `otherwise` says how users can give their own copy.
    """
    import pooch

    try:
        with naming_a_full_disk(target.parent):
            pooch.retrieve(url, checksum, target.name, target.parent)
    except (OSError, ValueError) as error:
        is_wrong = target.exists() or not isinstance(error, OSError)
        cause = "its checksum is wrong" if is_wrong else type(error).__name__
        raise FaceageError(
            f"Could not get {target.name} ({cause}).\n"
            f"Fetch {url}\nand save it as {target}\nor {otherwise}."
        ) from error
    return target


def _from_hub(address: str, default_file: str | None, folder: Path, otherwise: str) -> Path:
    """A copy in `folder` is used without asking the hub, so a study's weights never change."""
    from huggingface_hub import hf_hub_download

    parts = address.removeprefix(HUB).split("/", 2)
    if len(parts) == 2 and default_file:
        parts.append(default_file)
    require(len(parts) == 3 and all(parts), f"{address} is not of the form {HUB}OWNER/MODEL/FILE.")
    model, file, path = "/".join(parts[:2]), parts[2], None
    try:
        with suppress(FileNotFoundError):
            path = Path(hf_hub_download(model, file, cache_dir=folder, local_files_only=True))
        if path is None:
            with working(f"Downloading {model}"):
                path = Path(hf_hub_download(model, file, cache_dir=folder))
    except Exception as error:  # which library's errors these are depends on the hub's version
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise FaceageError(
            f"Could not get {file} ({cause}).\n"
            f"Fetch it from https://huggingface.co/{model}\nand {otherwise}."
        ) from error
    stored = path.resolve()  # the hub keeps a large file under the name of its SHA-256
    require(
        not re.fullmatch("[0-9a-f]{64}", stored.name) or file_digest(stored) == stored.name,
        f"{stored} is damaged. Delete it, and it will be fetched again.",
    )
    return path


FORMAT = 1
RECORD, ARRAYS = "model.json", "weights.safetensors"
OWN_DIGEST = "record_sha256"


class ModelRecord(BaseModel):
    """The content of `model.json`. Each kind of model adds its own fields."""

    sha256: str = ""  # of the arrays; `SavedModel.write` fills it in


R = TypeVar("R", bound=ModelRecord)


@dataclass(frozen=True)
class SavedModel:
    """A folder with a trained model's arrays and their record. `kind` is such as `cnn`."""

    folder: Path
    kind: str

    def write(self, record: ModelRecord, arrays: dict[str, np.ndarray]) -> None:
        """Save both, with their checksums, for the owner alone to read."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        (self.folder / ARRAYS).write_bytes(save(contiguous))
        header = {"format": FORMAT, "faceage": __version__, "kind": self.kind}
        content = header | record.model_dump() | {"sha256": file_digest(self.folder / ARRAYS)}
        content[OWN_DIGEST] = settings_digest(content)
        (self.folder / RECORD).write_text(json.dumps(content, indent=1), "utf-8")
        for name in (ARRAYS, RECORD):
            make_private(self.folder / name)

    def record(self, fields: type[R]) -> R:
        """The JSON part with these fields, once the whole folder is known to be sound."""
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
            require(
                kind == self.kind, f"{self.folder} holds a model of {kind}, not of {self.kind}."
            )
            return fields.model_validate(record)

    def arrays(self) -> dict[str, np.ndarray]:
        """The weights, by name."""
        with naming_damage(self.folder):
            return load((self.folder / ARRAYS).read_bytes())
