"""Data sets that need no manifest: FG-NET, AgeDB, CACD, MORPH, and a folder for each subject.

To add a layout, copy `AgeDB` here, list the class in `faceage/__init__.pyi`, and name it in a copy
of `configs/data/agedb.yaml`, whose file name is what `data=` takes.
"""

import os
import re
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from faceage.datasets.dataset import EYES, Dataset, Population, Status, fault
from faceage.datasets.exif import capture_text, capture_time
from faceage.datasets.manifest import CONVERTERS, Manifest, dataset_of
from faceage.errors import FaceageError, require
from faceage.settings import settings
from faceage.storage.cache import Cache, cached_folder
from faceage.storage.weights import download
from faceage.tables.files import TABLES, open_sheet

SUFFIXES: tuple[str, ...] = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".tif",
    ".tiff",
    ".bmp",
    ".webp",
    ".gif",
)
SUFFIXES += (".pgm", ".ppm", ".pnm", ".pgm.bz2", ".ppm.bz2", ".jp2", ".j2k", ".jpx")
SUFFIXES += (".heic", ".heif", ".hif", ".avif")
RAW_SUFFIXES: tuple[str, ...] = (
    ".dng",
    ".nef",
    ".nrw",
    ".cr2",
    ".cr3",
    ".crw",
    ".arw",
    ".sr2",
    ".srf",
    ".orf",
)
RAW_SUFFIXES += (".raf", ".rw2", ".pef", ".srw", ".3fr", ".iiq")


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
        for name in _photographs(names):
            file = inside / name
            text = os.fsencode(file.as_posix()).decode("utf-8", "backslashreplace")
            files[text.replace("\\x", "%").replace("\\", "%5c").strip()] = file
    return dict(sorted(files.items()))


def _photographs(names: list[str]) -> list[str]:
    """A folder's images. A raw file with no export beside it is listed, to count as unreadable."""
    visible = [name for name in names if not name.startswith(".")]
    images = [name for name in visible if name.lower().endswith(SUFFIXES)]
    exported = {name.rpartition(".")[0] for name in images}
    raw = [name for name in visible if name.lower().endswith(RAW_SUFFIXES)]
    return images + [name for name in raw if name.rpartition(".")[0] not in exported]


def from_folder(
    root: Path,
    row_of: Callable[[str, Path], Mapping[str, object] | None],
    name: str,
    population: Population,
    example: str,
) -> Dataset:
    """The data set of the images under `root`, called `name` in the report.

    `row_of` takes an image's relative path and its file. It gives that image's manifest columns,
    or None if it does not fit the layout. `example` is a path that fits, for the message. Data
    sets of one `population` share their subject IDs: a published set's is its name, and a private
    folder's is `Population.of(None, root)`.
    """
    files = image_files(root)
    rows = {path: row_of(path, root / file) for path, file in files.items()}
    frame = pd.DataFrame([{"path": path, **row} for path, row in rows.items() if row])
    require(len(frame), f"{root} holds no image of {name}, which would be named like {example}.")
    sheet = open_sheet(frame, CONVERTERS, frame_name=str(root))
    return replace(
        dataset_of(sheet, root, name, population, rows_are_files=True),
        stored={path: file for path, file in files.items() if path != file.as_posix()},
        strays=tuple(path for path, row in rows.items() if not row),
    )


@settings("data")
class FileNames:
    """The base of a published set whose paths hold the columns, as the named groups of `pattern`.

    The pattern must match the file's name, with as many folders before it as `example` has.

    Args:
        path: The folder of images.
    """

    name: ClassVar[str]  # for the report
    pattern: ClassVar[str]
    example: ClassVar[str]  # a path that fits

    path: str | Path

    def load(self, cache: Cache) -> Dataset:
        """List the folder."""
        depth = self.example.count("/") + 1

        def row_of(path: str, _: Path) -> dict[str, str] | None:
            match = re.fullmatch(self.pattern, "/".join(path.split("/")[-depth:]), re.IGNORECASE)
            return match.groupdict() if match else None

        root, population = Path(self.path).expanduser(), Population(self.name.lower(), "layout")
        return from_folder(root, row_of, self.name, population, self.example)


class AgeDB(FileNames):
    """AgeDB, whose file names under `path` give the subject, the age and the gender.

    Example:
        >>> faceage.AgeDB("datasets/AgeDB")
        AgeDB(path='datasets/AgeDB')
    """

    name = "AgeDB"
    pattern = r"\d+_(?P<subject>.+)_(?P<age>\d+)_(?P<gender>[mf])\.\w+"
    example = "11706_FirstLast_31_f.jpg"


class Cacd(FileNames):
    """The Cross-Age Celebrity Dataset, whose file names under `path` give the age and the subject.

    Example:
        >>> faceage.Cacd("datasets/CACD2000")
        Cacd(path='datasets/CACD2000')
    """

    name = "CACD"
    pattern = r"(?P<age>\d\d?)_(?P<subject>.+)_\d{4}\.\w+"
    example = "48_First_Last_0015.jpg"


URL = "https://yanweifu.github.io/FG_NET_data/FGNET.zip"
CHECKSUM = "md5:1206978cac3626321b84c22b24cc8d19"
FGNET_NAME = re.compile(r"(?P<subject>\d{3})a(?P<age>\d{2})[a-z]?\.jpe?g", re.IGNORECASE)
PUPILS = [31, 36]  # rows of a .pts file


@settings("data")
class FGNet:
    """FG-NET, whose file names give the subject and the age, and whose .pts files give the eyes.

    Args:
        path: The unpacked folder. With none, FG-NET is downloaded once into the cache.

    Example:
        >>> faceage.FGNet()
        FGNet(path=None)
    """

    path: str | Path | None = None

    def load(self, cache: Cache) -> Dataset:
        """List the folder, after downloading it if need be."""
        root = _fetch(cache) if self.path is None else Path(self.path).expanduser()
        points = {file.stem.lower(): file for file in root.rglob("[!.]*.[pP][tT][sS]")}

        def row_of(_: str, file: Path) -> dict[str, object] | None:
            name, marks = FGNET_NAME.fullmatch(file.name), points.get(file.stem.lower())
            if not name:
                return None
            return {**name.groupdict(), **(_pupils(marks) if marks else {})}

        return from_folder(root, row_of, "FG-NET", Population("fgnet", "layout"), "001A02.JPG")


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


MORPH_COLUMNS = {"subject": "id_num", "path": "photo", "date": "doa", "birth_date": "dob"}


@settings("data")
class Morph(Manifest):
    """MORPH Album 2: a manifest with the columns id_num, photo, doa and dob.

    Args:
        path: Album 2's table, or the folder whose only table that is.

    Example:
        >>> faceage.Morph("datasets/Album2", date_order="mdy").path
        'datasets/Album2'
    """

    def load(self, cache: Cache) -> Dataset:
        """Read the table."""
        path = Path(self.path).expanduser()
        if path.is_dir():
            tables = [file for file in path.glob("[!.~]*") if file.suffix.lower() in TABLES]
            message = f"{path} holds {len(tables)} tables. Name MORPH's as data.path."
            require(len(tables) == 1, message)
            path = tables[0]
        manifest = replace(self, path=path, columns=MORPH_COLUMNS | self.columns)
        dataset = Manifest.load(manifest, cache)
        population = dataset.population if self.population else Population("morph", "layout")
        return replace(dataset, name="MORPH", population=population)


@settings("data")
class Folders:
    """A folder for each subject, with their images at any depth, dated by EXIF.

    Args:
        path: The folder that holds the subjects' folders.
        population: Data sets with the same one share subject IDs; by default, those at one path.

    Example:
        >>> faceage.Folders("photos", population="family")
        Folders(path='photos', population='family')
    """

    path: str | Path
    population: str | None = None

    def load(self, cache: Cache) -> Dataset:
        """List the folders, and read each image's date."""
        unread = set()

        def row_of(path: str, file: Path) -> dict[str, object] | None:
            subject, inside, _ = path.partition("/")
            if not inside:
                return None
            text = capture_text(file)
            taken = capture_time(text)
            if text and not taken:
                unread.add(path)
            return {"subject": subject, "date": taken.isoformat() if taken else None}

        root = Path(self.path).expanduser()
        population = Population.of(self.population, root)
        dataset = from_folder(root, row_of, "the user's folders", population, "SUBJECT/photo.jpg")
        undated, garbled = dataset.images["date"].isna(), dataset.images["path"].isin(unread)
        if undated.all():
            return dataset
        faults = [
            *fault(undated & ~garbled, "EXIF gives no date of capture", Status.UNDATED),
            *fault(garbled, "EXIF's date of capture is unreadable or impossible", Status.UNDATED),
        ]
        return replace(dataset, faults=(*dataset.faults, *faults))
