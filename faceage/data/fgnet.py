"""The FG-NET aging database: `data=fgnet`."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faceage.data.dataset import EYES, Dataset, Population
from faceage.data.listing import listed
from faceage.errors import FaceageError, require
from faceage.storage.cache import Cache, built_once
from faceage.storage.download import download

URL = "https://yanweifu.github.io/FG_NET_data/FGNET.zip"
CHECKSUM = "md5:1206978cac3626321b84c22b24cc8d19"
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

        return listed(root, row_of, "FG-NET", Population("fgnet", "layout"), "001A02.JPG")


def _pupils(file: Path) -> dict[str, float]:
    try:
        points = np.loadtxt(file, skiprows=3, comments="}")
        return dict(zip(EYES, points[PUPILS].ravel(), strict=True))
    except (ValueError, IndexError) as error:
        raise FaceageError(f"{file} is not a file of 68 points. Restore or delete it.") from error


def _fetch(cache: Cache) -> Path:
    def unpack(folder: Path) -> None:
        archive = download(
            URL,
            cache.folder("downloads") / "FGNET.zip",
            checksum=CHECKSUM,
            otherwise="unpack it and pass data.path=FOLDER",
        )
        with zipfile.ZipFile(archive) as members:
            members.extractall(folder)

    return built_once(cache.folder("datasets") / "FGNET", unpack)
