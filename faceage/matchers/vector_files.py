"""Open a file of embeddings, other than a `.npy`, without running code."""

import io
import pickle
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from faceage.errors import FaceageError
from faceage.matchers.vectors import ID_NAME, Contents, contents_of

PICKLED = (
    "holds Python objects, and reading those could run code. Save the vectors as numbers and the "
    "paths as text: numpy.savez(FILE, vectors=vectors, paths=list(map(str, paths)))."
)


def read_contents(file: Path) -> Contents:
    """What a file holds whose suffix is one of `READERS`."""
    try:
        value = READERS[file.suffix.lower()](file)
    except (FaceageError, MemoryError):
        raise
    except Exception as error:  # a damaged file raises errors of many types
        raise FaceageError(f"{file} is not a whole {file.suffix} file: {error}".strip()) from error
    return contents_of(value, str(file))


def _npz(file: Path) -> object:
    with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as arrays:
        try:
            return dict(arrays)
        except ValueError as error:
            if "allow_pickle" in str(error):
                raise FaceageError(f"{file} {PICKLED}") from error
            raise


def _torch(file: Path) -> object:
    import torch

    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise FaceageError(
            f"{file} holds something other than tensors, and lists or dicts of them and of text, "
            "and reading that could run code. Save the vectors as a tensor, with torch.save."
        ) from error


def _safetensors(file: Path) -> object:
    from safetensors.torch import load_file

    return load_file(file)


def _parquet(file: Path) -> pd.DataFrame:
    table = pd.read_parquet(file)
    if isinstance(table.index, pd.RangeIndex):
        table.index = pd.RangeIndex(1, len(table) + 1)  # as messages number the rows
    return table


def _text(file: Path) -> pd.DataFrame:
    """Delimited text, with or without a header. Its rows are numbered as lines."""
    with file.open(encoding="utf-8-sig") as text:
        first, more = text.readline(), text.read(1 << 20)
    unquoted = re.sub('"[^"]*"', "", first)
    separator = next((mark for mark in "\t;," if mark in unquoted), r"\s+")
    options: dict = {"sep": separator, "encoding": "utf-8-sig", "skipinitialspace": True}
    has_decimal_commas = separator in "\t;" and re.search(r"\d,\d+[\t;]", more)
    options["decimal"] = "," if has_decimal_commas else "."
    top = pd.read_csv(io.StringIO(first), header=None, dtype="str", **options).iloc[0]
    if has_header := _is_header(top):
        ids = [name for name in top.dropna() if re.search(ID_NAME, name.lower())]
        options["converters"] = dict.fromkeys(ids, str)  # 007 is not 7, and NA is somebody
    table = pd.read_csv(file, header=0 if has_header else None, low_memory=False, **options)
    if isinstance(table.index, pd.RangeIndex):  # or else the header is one name short, as R's
        table.index = pd.RangeIndex(1 + has_header, 1 + has_header + len(table))
    return table


def _is_header(cells: pd.Series) -> bool:
    """Whether a row is mostly words, or counts the columns as pandas' header does."""
    cells = cells.dropna()
    if cells.str.startswith("[").any():
        return False
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").dropna()
    counts = any(np.array_equal(numbers, np.arange(len(numbers)) + start) for start in (0, 1))
    return len(cells) > 0 and (counts or len(numbers) < len(cells) / 2)


READERS: dict[str, Callable[[Path], object]] = {
    ".npz": _npz,
    **dict.fromkeys([".pt", ".pth"], _torch),
    ".safetensors": _safetensors,
    **dict.fromkeys([".csv", ".tsv", ".txt"], _text),
    **dict.fromkeys([".parquet", ".pq"], _parquet),
}
