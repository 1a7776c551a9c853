"""Data sets that need no manifest: FG-NET, AgeDB, CACD, MORPH, and a folder for each subject."""

import os
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ExifTags, Image

from faceage.datasets.dataset import EYES, Dataset, Population, Status, fault
from faceage.datasets.manifest import Manifest, dataset_of
from faceage.errors import FaceageError, require
from faceage.storage.cache import Cache, cached_folder
from faceage.storage.weights import download
from faceage.tables import TABLES, YEARS, Table

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"}
SUFFIXES |= {".pgm", ".ppm", ".pnm", ".jp2", ".j2k", ".jpx"}
SUFFIXES |= {".heic", ".heif", ".avif"}  # not read, but counted as unreadable


def image_files(root: Path) -> dict[str, Path]:
    """Each image by its relative path, in which bytes that are no text are written as %NN."""
    require(root.is_dir(), f"data.path={root} is not a folder.")
    files, seen = {}, set()
    for folder, folders, names in os.walk(root, followlinks=True):
        seen.add(os.path.realpath(folder))
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith((".", "__MACOSX", "@eaDir"))
            and os.path.realpath(Path(folder, name)) not in seen
        ]
        inside = Path(folder).relative_to(root)
        for name in names:
            if not name.startswith(".") and name[name.rfind(".") :].lower() in SUFFIXES:
                file = inside / name
                text = os.fsencode(file.as_posix()).decode("utf-8", "backslashreplace")
                files[text.replace("\\x", "%").replace("\\", "%5c").strip()] = file
    return dict(sorted(files.items()))


def listed(
    root: Path,
    row_of: Callable[[str, Path], dict | None],
    name: str,
    population: Population,
    example: str,
) -> Dataset:
    """`row_of` gives a file's columns from its path and the file, or None if it does not belong."""
    files = image_files(root)
    rows = {path: row_of(path, root / file) for path, file in files.items()}
    frame = pd.DataFrame([{"path": path, **row} for path, row in rows.items() if row])
    require(len(frame), f"{root} holds no image of {name}, which would be named like {example}.")
    return replace(
        dataset_of(Table(frame, str(root)), root, name, population),
        stored={path: file for path, file in files.items() if path != file.as_posix()},
        strays=tuple(path for path, row in rows.items() if not row),
    )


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

    return cached_folder(cache.folder("datasets") / "FGNET", unpack)


AGEDB = re.compile(r"\d+_(?P<subject>.+)_(?P<age>\d+)_(?P<gender>[mf])\.\w+", re.IGNORECASE)
CACD = re.compile(r"(?P<age>\d\d?)_(?P<subject>.+)_\d{4}\.\w+")
MORPH = {"subject": "id_num", "path": "photo", "date": "doa", "birth_date": "dob"}


@dataclass(frozen=True)
class AgeDB:
    """AgeDB from its folder. The file names give the subject, the age and the gender."""

    path: Path

    def load(self, cache: Cache) -> Dataset:
        return _by_name(self.path, AGEDB, "AgeDB", "11706_FirstLast_31_f.jpg")


@dataclass(frozen=True)
class Cacd:
    """The Cross-Age Celebrity Dataset from its folder. The names give the age and the subject."""

    path: Path

    def load(self, cache: Cache) -> Dataset:
        return _by_name(self.path, CACD, "CACD", "48_First_Last_0015.jpg")


@dataclass(frozen=True)
class Morph(Manifest):
    """MORPH Album 2 from its table, or from the folder whose only table that is."""

    def load(self, cache: Cache) -> Dataset:
        path = Path(self.path).expanduser()
        if path.is_dir():
            tables = [file for file in path.glob("[!.~]*") if file.suffix.lower() in TABLES]
            require(
                len(tables) == 1, f"{path} holds {len(tables)} tables. Name MORPH's as data.path."
            )
            path = tables[0]
        dataset = Manifest.load(replace(self, path=path, columns=MORPH | self.columns), cache)
        population = dataset.population if self.population else Population("morph", "layout")
        return replace(dataset, name="MORPH", population=population)


def _by_name(root: Path, pattern: re.Pattern, name: str, example: str) -> Dataset:
    def row_of(path: str, _: Path) -> dict | None:
        found = pattern.fullmatch(path.rpartition("/")[2])
        return found.groupdict() if found else None

    return listed(
        Path(root).expanduser(), row_of, name, Population(name.lower(), "layout"), example
    )


@dataclass(frozen=True)
class Folders:
    """Each folder in `path` is a subject, and holds their images at any depth."""

    path: Path
    population: str | None = None

    def load(self, cache: Cache) -> Dataset:
        root = Path(self.path).expanduser()
        population = Population.of(self.population, root)
        dataset = listed(root, _row, "the user's folders", population, "SUBJECT/photo.jpg")
        undated = dataset.images["date"].isna()
        if undated.all():
            return dataset
        lacking = fault(undated, "EXIF gives no date of capture", Status.UNDATED)
        return replace(dataset, faults=(*dataset.faults, *lacking))


def _row(path: str, file: Path) -> dict | None:
    subject, inside, _ = path.partition("/")
    return {"subject": subject, "date": _taken(file)} if inside else None


def _taken(file: Path) -> str | None:
    """Only DateTimeOriginal counts: the other tags date a scan or an edit."""
    with suppress(Exception), Image.open(file) as image:  # damaged EXIF raises errors of any type
        text = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        taken = datetime.fromisoformat(
            text.strip("\0 ")[:19].replace(":", "-", 2 * (text[4] == ":"))
        )
        return taken.isoformat() if taken.year in YEARS else None
    return None
