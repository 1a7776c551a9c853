"""Read InsightFace's `.bin`, a pickle of encoded images and labels, without running code."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faceage.benchmarking.lists import PATHS
from faceage.errors import FaceageError, require
from faceage.storage.cache import Cache, cached_folder
from faceage.storage.keys import file_digest
from faceage.tables.cells import InputTable

FOLDS = 10


def unpack(file: Path, cache: Cache) -> tuple[InputTable, Path]:
    """The pairs, and the folder of the cache that holds their images.

    An image is named by the place, from 0, at which its bytes first occur. The folds are
    consecutive tenths, as InsightFace cuts them.
    """
    images, labels = _read(file)
    names: dict[bytes, str] = {}
    paths = [names.setdefault(image, f"{place:05d}") for place, image in enumerate(images)]

    def write(folder: Path) -> None:
        for image, name in names.items():
            (folder / name).write_bytes(image)

    folder = cached_folder(cache.entry("unpacked", file_digest(file)), write)
    pairs = pd.DataFrame(np.reshape(paths, (-1, 2)), pd.RangeIndex(1, len(labels) + 1), PATHS)
    sizes = [len(fold) for fold in np.array_split(labels, FOLDS)]
    pairs = pairs.assign(same=labels, fold=np.repeat(range(FOLDS), sizes))
    return InputTable(pairs, str(file)), folder


def _read(file: Path) -> tuple[list[bytes], list[int]]:
    """Two images for each label."""
    try:
        with file.open("rb") as stream:
            images, labels = _DataUnpickler(stream, encoding="bytes").load()
        images, labels = list(map(_encoded, images)), list(map(_label, _plain(labels)))
    except FaceageError as error:
        raise FaceageError(f"{file} was not read: {error}") from error
    except Exception as error:  # a damaged pickle raises errors of many types
        raise FaceageError(
            f"{file} is not a whole InsightFace pair file, which is a pickle of a list of encoded "
            "images and a list of labels."
        ) from error
    require(
        len(images) == 2 * len(labels) > 0,
        f"{file} has {len(images):,} images and {len(labels):,} labels, and must have two images "
        "for each label.",
    )
    return images, labels


def _encoded(image: object) -> bytes:
    """An image file's bytes, which OpenCV's encoder gives as an array."""
    content = _plain(image)
    if isinstance(content, np.ndarray):
        require(
            content.dtype == np.uint8 and content.squeeze().ndim == 1,
            "it holds arrays of pixels, whose order of colors is unknown, and not image files.",
        )
    return memoryview(content).tobytes()


def _label(label: object) -> int:
    number = np.asarray(_plain(label)).item()
    require(number in (1, 0, -1), f"it has the label {number!r:.40}, which is not true or false.")
    return int(number == 1)


def _plain(value: object) -> Any:
    return value.array() if isinstance(value, _Array) else value


class _DType:
    """Stands in for numpy's dtype, and can only be a type of number."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(code)
        require(self.dtype.kind in "biuf", "it holds an array of something other than numbers.")

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for numpy's array, whose own unpickling would trust the file with pointers."""

    def __init__(self, content: bytes = b"", kind: _DType | None = None, shape: tuple = ()) -> None:
        self._parts = content, kind, shape

    def __setstate__(self, state: tuple) -> None:
        *_, shape, kind, _, content = state
        self._parts = content, kind, shape

    def array(self) -> np.ndarray:
        content, kind, shape = self._parts
        if not isinstance(kind, _DType):
            raise TypeError("The array has no type.")
        return np.frombuffer(content, kind.dtype).reshape(shape)


# What a pickle calls to make bytes, an array or a numpy number, and what is called in its place.
STAND_INS: dict[str, Callable[..., object]] = {
    "_codecs.encode": lambda text, _: str.encode(text, "latin-1"),
    "builtins.bytes": lambda: b"",
    "builtins.bytearray": lambda content=b"": memoryview(content).tobytes(),
    "numpy.dtype": _DType,
    "numpy.ndarray": _Array,
    "numpy._core.multiarray._reconstruct": lambda *_: _Array(),
    "numpy._core.multiarray.scalar": lambda kind, content: _Array(content, kind),
    "numpy._core.numeric._frombuffer": lambda content, kind, shape, *_: _Array(
        content, kind, shape
    ),
}


class _DataUnpickler(pickle.Unpickler):
    """Imports nothing. A name in the file gets its stand-in, or is refused."""

    def find_class(self, module: str, name: str) -> Callable[..., object]:
        today = module.replace("numpy.core", "numpy._core").replace("__builtin__", "builtins")
        require(
            f"{today}.{name}" in STAND_INS,
            f"it asks to run {module}.{name}, and a pair file needs only bytes and numbers.",
        )
        stand_in = STAND_INS[f"{today}.{name}"]
        return lambda *arguments: stand_in(*arguments)  # a new one, since a pickle can alter it
