"""Make a data set of the image files under a folder."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from faceage.data.dataset import Dataset, Population
from faceage.data.manifest import dataset_of
from faceage.data.tables import Table
from faceage.errors import require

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
