"""The FG-NET aging database: `data=fgnet`."""

import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faceage.data.dataset import EYES, Dataset
from faceage.data.listing import listed
from faceage.errors import FaceageError, require
from faceage.storage.atomic import shared_folder
from faceage.storage.cache import Cache
from faceage.storage.download import download

URL = "https://yanweifu.github.io/FG_NET_data/FGNET.zip"
IMAGES = 1002
NAME = re.compile(r"(?P<subject>\d{3})a(?P<age>\d{2})[a-z]?\.jpe?g", re.IGNORECASE)
PUPILS = [31, 36]  # rows of a .pts file


@dataclass(frozen=True)
class FGNet:
    """FG-NET from the folder at `path`, or with no path, downloaded once into the cache."""

    path: Path | None = None

    def load(self, cache: Cache) -> Dataset:
        root = Path(self.path).expanduser() if self.path else _fetch(cache)
        require(root.is_dir(), f"data.path={root} is not a folder.")
        points = {file.stem.lower(): file for file in root.rglob("[!.]*.[pP][tT][sS]")}

        def row_of(_: str, file: Path) -> dict | None:
            name, marks = NAME.fullmatch(file.name), points.get(file.stem.lower())
            return name.groupdict() | (_pupils(marks) if marks else {}) if name else None

        return listed(root, row_of, "FG-NET", "fgnet", "001A02.JPG")


def _pupils(file: Path) -> dict[str, float]:
    try:
        points = np.loadtxt(file, skiprows=3, comments="}")
        return dict(zip(EYES, points[PUPILS].ravel(), strict=True))
    except (ValueError, IndexError) as error:
        raise FaceageError(f"{file} is not a file of 68 points. Restore or delete it.") from error


def _fetch(cache: Cache) -> Path:
    folder = cache.folder("downloads") / "FGNET"
    if not folder.is_dir():
        otherwise = "unpack it and pass data.path=FOLDER"
        archive = download(URL, folder.with_suffix(".zip"), verify=_verify, otherwise=otherwise)
        with shared_folder(folder) as draft, zipfile.ZipFile(archive) as members:
            members.extractall(draft)
    return folder


def _verify(archive: Path) -> None:
    """No checksum is published, so check the archive's own, and its number of images."""
    try:
        with zipfile.ZipFile(archive) as members:
            require(members.testzip() is None, "the archive is damaged")
            images = sum(bool(NAME.fullmatch(Path(name).name)) for name in members.namelist())
    except (zipfile.BadZipFile, zlib.error) as error:
        raise FaceageError("the file is not a whole zip archive") from error
    require(images == IMAGES, f"the archive holds {images:,} images, not {IMAGES:,}")
