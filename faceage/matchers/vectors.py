"""Find the vectors, and whatever names their rows, in an array, a dict or a table."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from faceage.errors import FaceageError, require
from faceage.storage.keys import settings_digest
from faceage.tables.cells import name_rows

USUAL_NAME = "emb|feat|vec|templ|descr|repres|encod"  # in the name of an array of vectors
ID_NAME = r"(?:^|_)(?:id|idx|index|label|target|y|class|subject|person|identit(?:y|ie)|path)s?$"
WIDEST_METADATA = 10  # a box has 4 numbers, and five landmarks 10


@dataclass(frozen=True)
class Contents:
    """By name: `matrices` that may be the vectors, and `labels` that may say whose each row is."""

    source: str
    matrices: dict[str, np.ndarray]
    labels: dict[str, np.ndarray] = field(default_factory=dict)

    def vectors(self, name: str | None) -> np.ndarray:
        """The matrix of this name, or else the only one that can be meant, in float32."""
        names = list(self.matrices)
        require(
            names,
            f"{self.source} holds no vectors. They are an array with a row per image, a column "
            "of lists, or numbered columns such as e0, e1 and so on.",
        )
        usual = [each for each in names if re.search(USUAL_NAME, each.lower())]
        wide = [each for each in names if self.matrices[each].shape[1] > WIDEST_METADATA]
        meant = [name] if name else usual or wide or names
        require(
            len(meant) == 1 and meant[0] in names,
            f"The vectors in {self.source} could be any of {', '.join(names)}. Name them, as in "
            f"matcher.array={(usual or wide or names)[0]}",
        )
        vectors = self.matrices[meant[0]]
        for label, values in self.labels.items():
            require(
                len(values) == len(vectors),
                f"{self.source} has {len(vectors):,} vectors, and {len(values):,} rows of {label}.",
            )
        return vectors.astype(np.float32, copy=False)


@dataclass(frozen=True)
class InMemory:
    """Vectors that were passed in Python. Settings and keys hold only their digest."""

    sha256: str

    @classmethod
    def of(cls, value: object) -> "InMemory":
        """A copy of the value as it is now."""
        if isinstance(value, InMemory):
            return value
        found = contents_of(value, "The array of embeddings")
        matrices = {name: np.array(m, np.float32, order="C") for name, m in found.matrices.items()}
        digests = {n: [m.shape, hashlib.sha256(m.data).hexdigest()] for n, m in matrices.items()}
        labels = {name: values.tolist() for name, values in found.labels.items()}
        held = cls(settings_digest(digests, labels))
        vars(held)["_contents"] = Contents(found.source, matrices, found.labels)
        return held

    @property
    def contents(self) -> Contents:
        """The vectors and their labels."""
        return vars(self)["_contents"]


def contents_of(value: object, source: str) -> Contents:
    """Of an array, a DataFrame, a dict of arrays by name, or a dict of vectors by path."""
    if isinstance(value, pd.Series):
        value = value.to_frame("vectors")
    if isinstance(value, pd.DataFrame):
        return _of_table(value, source)
    if not isinstance(value, Mapping):
        return _of_named({"vectors": _array(value, source)}, source)
    arrays = {str(name): _array(item, source) for name, item in value.items()}
    is_vector = [a.dtype.kind in "fiu" and a.squeeze().ndim <= 1 for a in arrays.values()]
    if len(arrays) > 1 and all(is_vector):
        vectors = _stacked(pd.Series(list(arrays.values()), list(arrays), object), source)
        return Contents(source, {"vectors": vectors}, {"its keys": np.array(list(arrays))})
    return _of_named(arrays, source)


def _array(value: Any, source: str) -> np.ndarray:
    """Also of a tensor, on any device, and of a list of vectors in which None is a failure."""
    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    if value is None:
        return np.array(np.nan)
    if isinstance(value, list | tuple) and any(hasattr(v, "shape") or _is_list(v) for v in value):
        rows = [_array(item, source) for item in value]
        if all(row.ndim == 0 for row in rows):
            return np.array(rows)
        return _stacked(pd.Series(rows, range(1, len(rows) + 1), object), source)
    return np.asarray(value)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _of_named(arrays: dict[str, np.ndarray], source: str) -> Contents:
    matrices, labels = {}, {}
    for name, array in arrays.items():
        sides = [side for side in array.shape[1:] if side != 1]  # models often give (n, 1, d)
        if array.dtype.kind in "fiu" and array.ndim > 1 and array.size:
            if len(sides) == 1 or (not sides and len(arrays) == 1):
                matrices[name] = array.reshape(len(array), -1)
                continue
            require(
                len(arrays) > 1,
                f"{source} has the shape {array.shape}, and must have one vector for each image.",
            )
        if array.ndim and not sides and _is_label(name, array.ravel()):
            labels[name] = array.ravel().astype(str)
    return Contents(source, matrices, labels)


def _is_label(name: str, values: np.ndarray) -> bool:
    """Whether a column may say which image or subject a row is. The rows' own numbers do not."""
    if name in ("", "index"):  # pandas counts from 0, and R from 1
        rows = np.arange(len(values))
        return not any(np.array_equal(values.astype(str), (rows + n).astype(str)) for n in (0, 1))
    return values.dtype.kind in "OUST" or bool(re.search(ID_NAME, name.lower()))


def _stacked(rows: pd.Series, source: str) -> np.ndarray:
    """One matrix of a vector per row. A row that is empty, or a single NaN, is a failure."""
    try:
        vectors = [np.asarray(row, np.float32).squeeze() for row in rows]
    except (ValueError, TypeError) as error:
        raise FaceageError(f"{source} has a vector that is not numbers: {error}") from error
    sizes = pd.Series([v.size if v.ndim or not np.isnan(v) else 0 for v in vectors], rows.index)
    width = int(sizes[sizes > 0].mode().max()) if sizes.any() else 1
    wrong = ~sizes.isin([0, width]) | np.array([vector.ndim > 1 for vector in vectors])
    require(
        not wrong.any(),
        f"{source}, {name_rows(rows.index[wrong])}: it is not one vector of {width:,} numbers.",
    )
    failure = np.full(width, np.nan, np.float32)
    return np.array([v.ravel() if n else failure for v, n in zip(vectors, sizes, strict=True)])


def _of_table(table: pd.DataFrame, source: str) -> Contents:
    """Vectors are a column of lists, or numbered columns. The index names no row if it counts."""
    columns = [("" if re.match("Unnamed: ", str(n)) else str(n), c) for n, c in table.items()]
    if not (isinstance(table.index, pd.RangeIndex) and table.index.step == 1):
        levels = [table.index.get_level_values(at) for at in range(table.index.nlevels)]
        columns += [(str(level.name or "index"), level.to_series(table.index)) for level in levels]
    matrices, others, numbered = {}, [], defaultdict(list)
    for name, column in columns:
        first = next(iter(column.dropna()), None)
        if _is_list(first) or hasattr(first, "detach") or str(first).startswith("["):
            rows = [_array(_numbers_in(cell, source), source) for cell in column]
            matrices[name] = _stacked(pd.Series(rows, column.index, object), source)
        elif (stem := re.fullmatch(r"(.*?)[ _.-]?\d+", name)) and _is_mostly_numbers(column):
            numbered[stem[1] or "numbered"].append((name, column))
        else:
            others.append((name, column))
    for stem_name, family in numbered.items():
        # Among fractions, a column of whole numbers is an ID that was written beside the vector.
        ids = [name for name, column in family if _is_counted(column)]
        ids = ids if stem_name == "numbered" and len(ids) < min(3, len(family) / 2) else []
        others += [("", column) for name, column in family if name in ids]
        if len(parts := {name: column for name, column in family if name not in ids}) > 1:
            matrices[stem_name] = _of_columns(pd.DataFrame(parts), source)
    labels = {
        name or f"unnamed column {place}": column.astype("str").fillna("").to_numpy(str)
        for place, (name, column) in enumerate(others, 1)
        if column.notna().any() and _is_label(name, column.to_numpy())
    }
    return Contents(source, matrices, labels)


def _numbers_in(cell: object, source: str) -> object:
    """The numbers of a list that was written as text, by Python or by numpy."""
    if not isinstance(cell, str):
        return None if cell is pd.NA else cell
    require("..." not in cell, f"{source} has vectors that were cut short with '...' on printing.")
    return np.array(re.findall(r"[^\s,\[\]]+", cell))


def _is_mostly_numbers(column: pd.Series) -> bool:
    return pd.to_numeric(column, errors="coerce").count() >= column.count() / 2


def _is_counted(column: pd.Series) -> bool:
    """Whether a column has only whole numbers, and not always the same one."""
    values = pd.to_numeric(column, errors="coerce").dropna()
    return bool((values % 1 == 0).all()) and values.nunique() > 1


def _of_columns(cells: pd.DataFrame, source: str) -> np.ndarray:
    numbers = cells.apply(pd.to_numeric, errors="coerce")
    wrong = numbers.isna().any(axis=1) & cells.notna().any(axis=1)
    require(
        not wrong.any(),
        f"{source}, {name_rows(cells.index[wrong])}: part of the vector is blank or not a number.",
    )
    return numbers.to_numpy(np.float32, na_value=np.nan)
