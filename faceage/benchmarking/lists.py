"""Read a pair list in any of its usual forms, as a table with `PATHS` and `same`."""

import re
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from faceage.errors import FaceageError, require
from faceage.tables import Reading
from faceage.tables.cells import InputTable
from faceage.tables.files import PARQUET, WORKBOOKS, open_sheet
from faceage.tables.sheets import HEADER_WITHIN, MOST_BYTES, require_room

PATHS, SUBJECTS = ["path_a", "path_b"], ["subject_a", "subject_b"]
COLUMNS = [*PATHS, *SUBJECTS, "same", "fold"]

_IMAGE = "(?:image|img|im|photo|picture|face|file|path)(?:_?(?:path|file|name))?"
_PERSON = "(?:subject|person|identity|name)(?:_?(?:id|name))?"
_FIRST, _SECOND = "(?:1|a|x|l|left|first|ref|reference)", "(?:2|b|y|r|right|second|probe)"
USUAL_NAMES = {  # of the columns, as patterns
    "path_a": f"{_IMAGE}_?{_FIRST}(?:_path)?|{_FIRST}_{_IMAGE}|left|reference",
    "path_b": f"{_IMAGE}_?{_SECOND}(?:_path)?|{_SECOND}_{_IMAGE}|right|probe",
    "subject_a": f"{_PERSON}_?{_FIRST}|{_FIRST}_{_PERSON}",
    "subject_b": f"{_PERSON}_?{_SECOND}|{_SECOND}_{_PERSON}",
    "same": "(?:is_?)?(?:same|match|mated|genuine)(?:_(?:person|subject))?|label|target",
}


def read_list(source: Path | pd.DataFrame, root: Path, reading: Reading) -> InputTable:
    """A row per pair, numbered as in the source. `root` is the folder of the images."""
    if isinstance(source, Path) and source.suffix.lower() not in PARQUET | WORKBOOKS:
        lines = _lines(source, reading)
        if re.match(KAGGLE_HEADER, lines.iloc[0]):
            return _from_lines(lines.iloc[1:], LFW, str(source), root)
        if not (reading.columns or _has_header(lines, reading)):
            form = max(FORMS, key=lambda form: lines.str.fullmatch(form.pattern).sum())
            return _from_lines(lines, form, str(source), root)
    sheet = open_sheet(source, COLUMNS, reading, "The pair list")
    reading.require_columns(sheet.header, sheet.source)
    return sheet.table(sheet.whole().rename(columns=_usual(sheet.names)))


def _usual(names: list[str]) -> dict[str, str]:
    """Our name for each column that has a usual one, unless another column could be meant."""
    ours = {}
    for meant, pattern in USUAL_NAMES.items():
        found = [name for name in names if re.fullmatch(pattern, name)]
        if meant not in names and len(found) == 1:
            ours[found[0]] = meant
    return ours


def _has_header(lines: pd.Series, reading: Reading) -> bool:
    """Whether the first line has neither a number nor a file, or an early one names both images."""
    if not re.search(rf"(?:^|{SEPARATOR})-?\d+(?:{SEPARATOR}|$)|{SUFFIX}", lines.iloc[0]):
        return True
    early = (
        reading.names(re.split(r"[,;|\t]", line), COLUMNS) for line in lines.head(HEADER_WITHIN)
    )
    return any(set(PATHS) <= {*names, *_usual(names).values()} for names in early)


def _lines(file: Path, reading: Reading) -> pd.Series:
    """The lines that are neither blank nor comments, by number."""
    with pa.input_stream(str(file)) as stream:  # which unpacks a .gz
        content = stream.read(MOST_BYTES + 1)
    require_room(content.count(b"\n"), len(content), str(file))
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))  # as PowerShell redirects output
    text = content.decode(reading.encoding or ("utf-16" if is_wide else "utf-8-sig"), "replace")
    lines = pd.Series(dict(enumerate(text.splitlines(), 1)), dtype=object)
    lines = lines.str.replace('"', "").str.strip(" \t,;")
    lines = lines[(lines != "") & ~lines.str.startswith("#")]
    require(len(lines), f"{file} is empty.")
    return lines


class Form(NamedTuple):
    """A kind of line in a list without named columns."""

    shown: str
    pattern: str
    pairs: Callable[[InputTable, Path], pd.DataFrame]  # from the pattern's groups


def _from_lines(lines: pd.Series, form: Form, source: str, root: Path) -> InputTable:
    """The first line may be LFW's `FOLDS PAIRS` or `PAIRS`."""
    first = next(iter(lines), "")
    counts = list(map(int, re.findall(r"\d+", first))) if re.fullmatch(COUNTS, first) else []
    if counts:
        lines = lines.iloc[1:]
    require(len(lines), f"{source} has no pairs.")
    parts = lines.str.extract(f"^(?:{form.pattern})$").assign(line=lines)
    table = InputTable(parts, source)
    fits = lines.str.fullmatch(form.pattern)
    require(
        fits.any(),
        f"{source} is not a pair list: row {lines.index[0]} is {lines.iloc[0][:200]!r}. Its lines "
        f"must be {'; '.join(each.shown for each in FORMS)}; or a table's, under a header with "
        "path_a, path_b and same.",
    )
    table.reject(~fits, f"it is not {form.shown}, as the other lines are", "line")
    table.finish()
    pairs = form.pairs(table, root)
    table.finish()
    if counts:
        folds, per_fold = counts[0] if len(counts) == 2 else 1, 2 * counts[-1]
        require(
            len(pairs) == folds * per_fold or counts == [len(pairs)],
            f"{source} announces {folds * per_fold:,} pairs, and has {len(pairs):,}.",
        )
        if folds > 1:
            pairs["fold"] = np.arange(len(pairs)) // per_fold
    return InputTable(pairs, source)


def _lfw_pairs(table: InputTable, root: Path) -> pd.DataFrame:
    """A line names no file, so the layout is the usual one that finds the most under `root`."""
    cells = table.cells
    names = [cells["name"], cells["other"].fillna(cells["name"])]
    numbers = [cells[side].astype(int).map("{:04d}".format) for side in ("i", "j")]

    def paths(side: int, in_folders: bool, suffix: str) -> pd.Series:
        files = names[side] + "_" + numbers[side] + suffix
        return names[side] + "/" + files if in_folders else files

    layouts = product([True, False], [".jpg", ".png", ".jpeg", ".bmp", ".pgm"])
    layout = max(layouts, key=lambda each: count_files(root, paths(0, *each)))
    same = cells["same"].fillna((names[0] == names[1]).astype("str"))
    columns = [paths(0, *layout), paths(1, *layout), *names, same]
    return pd.DataFrame(dict(zip([*PATHS, *SUBJECTS, "same"], columns, strict=True)))


def count_files(root: Path, paths: pd.Series) -> int:
    """How many of a sample of the paths are files under `root`."""
    return sum((root / path).is_file() for path in paths.iloc[:: 1 + len(paths) // 50])


def _one_line_pairs(table: InputTable, root: Path) -> pd.DataFrame:
    return table.cells[[*PATHS, "same"]]


def _two_line_pairs(table: InputTable, root: Path) -> pd.DataFrame:
    """N is 0 for an impostor pair. For a genuine one it is the fold in CALFW, and 1 in CPLFW."""
    cells = table.cells
    if len(cells) % 2:
        raise FaceageError(
            f"{table.source} has two lines for each pair, but {len(cells):,} lines in all."
        )
    first, second = cells.iloc[::2], cells.iloc[1::2].set_axis(cells.index[::2])
    differs = (first["n"] != second["n"]).reindex(cells.index, fill_value=False)
    table.reject(differs, "the pair's next line has another number", "line")
    number = first["n"].astype(int)
    same = number > 0
    pairs = pd.DataFrame({"path_a": first["path"], "path_b": second["path"], "same": same})
    if len(folds := np.unique(number[same])) > 1:
        pairs["fold"] = number.where(same, folds[parts_in_order(same, len(folds))])
    return pairs


def parts_in_order(same: pd.Series, parts: int) -> pd.Series:
    """Cut each kind of pair into equal parts, numbered from 0. Tenths are LFW's own folds."""
    kinds = same.groupby(same)
    return kinds.cumcount() * parts // kinds.transform("size")


SEPARATOR = r"(?:\s*[,;]\s*|\s+)"
KAGGLE_HEADER = rf"name1?{SEPARATOR}imagenum1"  # over LFW's lines
COUNTS = rf"\d+(?:{SEPARATOR}\d+)?"
SUFFIX = r"\.(?i:jpe?g|png|bmp|tiff?|p[gp]m|webp|jp2|gif|avif|hei[cf])\b"
_FILE = rf"(?:(?!{SUFFIX}{SEPARATOR})[^\t])+?{SUFFIX}"  # it may hold spaces and commas
_WORD, _NUMBER = r"[^\s,;]+", "[0-9]{1,9}"
_LABEL = r"(?P<same>[+-]?\d(?:\.0)?|[A-Za-z_-]+)"
_TWO_FILES = rf"(?P<path_a>{_FILE}){SEPARATOR}(?P<path_b>{_FILE})"
LFW = Form(
    "NAME I J or NAME I OTHER J",
    rf"(?P<name>{_WORD}){SEPARATOR}(?P<i>{_NUMBER}){SEPARATOR}(?:(?P<other>{_WORD}){SEPARATOR})?"
    rf"(?P<j>{_NUMBER})(?(other)(?:{SEPARATOR}{_LABEL})?)",
    _lfw_pairs,
)
FORMS = [
    LFW,
    Form("FILE FILE LABEL", f"{_TWO_FILES}{SEPARATOR}{_LABEL}", _one_line_pairs),
    Form("LABEL FILE FILE", f"{_LABEL}{SEPARATOR}{_TWO_FILES}", _one_line_pairs),
    Form("FILE N", rf"(?P<path>{_FILE}){SEPARATOR}(?P<n>-1|{_NUMBER})", _two_line_pairs),
]
