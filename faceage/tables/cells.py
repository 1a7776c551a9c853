"""Turn a table's cells into numbers, dates and labels, and name the faulty rows.

Whatever could be read in two ways is refused.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from faceage.errors import FaceageError, require
from faceage.tables import Reading, snake_case
from faceage.tables.dates import ISO, placeholders, read_dates
from faceage.tables.numbers import read_numbers

ROWS_NAMED = 8
MOST_LEVELS = 100  # a text column with more is no label, and keeps every spelling
GENDERS = dict.fromkeys(["m", "male", "man"], "male")
GENDERS |= dict.fromkeys(["f", "female", "w", "woman"], "female")
OTHER_GENDERS = ["x", "u", "other", "nonbinary", "non-binary", "diverse", "unspecified"]
RACES = {word[0]: word for word in ["white", "black", "asian", "hispanic", "other"]}
UNKNOWN = {"n/a", "#n/a", "nan", "null", "\\n", "unknown", "-", "?", ""}  # not NA: Native American
# What stands where there is nobody: a spreadsheet's error in any language, or a placeholder.
NOBODY = r"#[a-z/0¡¿ ]+[!?]|#n/?[adv]|#n/[a-z]|err:\d+|[-?.*#_]+|n[./]a\.?|\\n|<na>"
NOBODY += r"|\(?(?:blank|empty)\)?|nan|null|none|unk|unknown|missing|tbd|undefined"
NOBODY += "|unidentified|not available|-1"
NUMBER = re.compile(r"[+-]?(?:nan|inf|[.,]?\d[\d.,]*(?:e[+-]?\d+)?)", re.IGNORECASE)
BLANK = [*UNKNOWN, "na", "none", "nat", "-nan", "<na>", "."]  # in place of a number or a date
# How a pair is marked as of one person or of two. The first two lists could mark anything.
YES, NO = ["1", "+1", "true", "t", "yes", "y", "g"], ["0", "-1", "false", "f", "no", "n", "i"]
SAME = ["genuine", "gen", "mated", "mate", "target", "tgt", "same", "client", "authentic"]
DIFFERENT = ["impostor", "imposter", "imp", "nonmated", "nonmate", "unmated", "nontarget"]
DIFFERENT += ["different", "diff", "notsame"]
PAIR_MARKS = dict.fromkeys([*YES, *SAME, "match", "matched", "positive", "pos"], True)
PAIR_MARKS |= dict.fromkeys([*NO, *DIFFERENT, "nonmatch", "nomatch", "mismatch"], False)
PAIR_MARKS |= dict.fromkeys(["mismatched", "negative", "neg"], False)
PER_YEAR = {"year": 1, "month": 12, "week": 365.25 / 7, "day": 365.25}
SPACES = " \t\r\n\u00a0\u2007\u202f\u200b\u3000\ufeff"
Converter = Callable[["InputTable", str], pd.Series]  # such as `InputTable.dates`


class InputTable:
    """Cells as stripped text, blank ones missing, indexed by the row number that a user sees.

    Conversions note what they cannot read, and `finish` reports all of it together. The columns
    named in `floats` stay floats if they are, and those in `coded` stay categories.
    """

    def __init__(
        self,
        rows: pd.DataFrame,
        source: str,
        reading: Reading = Reading(),
        floats: Collection[str] = (),
        delimiter: str = "",
        coded: Collection[str] = (),
    ) -> None:
        twice = rows.columns[rows.columns.duplicated()]
        require(twice.empty, f"{source} has more than one column named {', '.join(twice)}.")
        cells = {
            name: (_categories(column) if name in coded else _cells(column, name in floats)).array
            for name, column in rows.items()
        }
        self.cells = pd.DataFrame(cells, rows.index).dropna(how="all")
        self.source, self.reading, self._delimiter = source, reading, delimiter
        self.decimals: dict[str, str | None] = {}  # the mark that each column turned out to have
        self.rows_are_files = False  # a folder's listing, whose row numbers no user sees
        self.spellings: dict[str, str] = {}  # the user's own name for each column
        self._faults: list[str] = []

    def spelling(self, column: str) -> str:
        """A column's name as `data.columns` takes it."""
        return snake_case(self.spellings.get(column, column))

    def need(self, *columns: str) -> None:
        """Insist on rows, on these columns, and on a value in every row of them."""
        require_header(self.source, columns, self.cells.columns, self.cells.columns)
        require(len(self.cells), f"{self.source} has no rows.")
        for column in columns:
            self.reject(self.cells[column].isna(), f"{column} is empty")

    def reject(self, wrong: pd.Series, cause: str, column: str = "", fix: str = "") -> None:
        """Note a fault in the marked rows, quoting the first one's cell in `column`."""
        if wrong.any():
            rows = self.cells.index[wrong]
            where = name_files(self.cells["path"][rows]) if self.rows_are_files else name_rows(rows)
            message = f"{where}: {cause}"
            if column:
                message += f" ({str(self.cells.at[rows[0], column])[:200]!r})"
            self._faults.append(f"{message}. {fix}" if fix else message)

    def finish(self) -> None:
        """Raise one error that lists every fault noted."""
        require(not self._faults, "\n  ".join([f"{self.source} has faults:", *self._faults]))

    def convert(self, converters: Mapping[str, Converter]) -> pd.DataFrame:
        """Each column through its converter, or as a covariate if it has none."""
        default = InputTable.covariate
        return pd.DataFrame({n: converters.get(n, default)(self, n) for n in self.cells})

    def text(self, column: str) -> pd.Series:
        """A column as it is written."""
        return self.cells[column]

    def identifiers(self, column: str) -> pd.Series:
        """IDs, as text: 007 is not 7, and NA is somebody."""
        text = self.cells[column]
        is_coded = isinstance(text.dtype, pd.CategoricalDtype)
        ids = pd.Series(text.cat.categories if is_coded else text.dropna().unique(), dtype="str")
        rounded = ids[ids.str.fullmatch(r"\d(?:[.,]\d+)?[eE]\+\d{2,3}")]
        fix = "Export the column again, as text."
        self.reject(text.isin(rounded), f"a spreadsheet has rounded {column}", column, fix)
        nobody = ids[ids.str.lower().str.fullmatch(NOBODY) & (ids != "Nan")]  # which is a name
        fix = "Fill it in, or delete the row."
        self.reject(text.isin(nobody), f"{column} is a placeholder and not an ID", column, fix)
        return text if ids.str.isascii().all() else text.str.normalize("NFC")

    def paths(self, column: str) -> pd.Series:
        """Paths with forward slashes."""
        return self.cells[column].str.replace("\\", "/", regex=False)

    def labels(self, column: str) -> pd.Series:
        """Labels, of which those that differ only in case or spaces take their usual spelling.

        Genders become `female` and `male`. A race code such as W joins White if both occur. No
        letter is translated beside a level that suggests another meaning, as H does for M.
        """
        text = self.cells[column]
        counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        tidy = counts.index.str.normalize("NFKC").str.split().map(" ".join)
        keys = [label.casefold().rstrip(".") for label in tidy]
        spelling: dict[str, str | None] = dict(zip(keys[::-1], tidy[::-1], strict=True))
        missing = {key for key in keys if key in UNKNOWN or re.fullmatch(r"#.+[!?]", key)}
        if column == "gender":
            missing |= {"na", "none"}
            others = set(keys) - missing - set(GENDERS) - set(OTHER_GENDERS)
            has_both = (
                len({GENDERS[key] for key in keys if key in GENDERS}) == 2 and "h" not in keys
            )
            spelling |= {
                k: word for k, word in GENDERS.items() if len(k) > 1 or has_both or not others
            }
        if column == "race":
            for code, word in RACES.items():
                if {key for key in keys if len(key) > 1 and key[0] == code} == {word}:
                    spelling[code] = spelling[word]
        spelling |= dict.fromkeys(missing)
        return text.map(dict(zip(counts.index, map(spelling.get, keys), strict=True))).astype("str")

    def pair_marks(self, column: str, fix: str = "", *, inverted: bool = False) -> pd.Series:
        """Whether each pair is of one person, from marks such as 1 and 0, or yes and no."""
        marks, theirs = pair_marks(self.cells[column], inverted=inverted), self.spelling(column)
        self.reject(self.cells[column].isna(), f"{theirs} is empty")
        cause = f"{theirs} is not 1 or 0, yes or no, genuine or impostor, or the like"
        self.reject(marks.isna() & self.cells[column].notna(), cause, column, fix)
        return marks.eq(True)

    def numbers(self, column: str) -> pd.Series:
        """A column of finite numbers, with one decimal mark throughout."""
        values = self.scores(column)
        self.reject(np.isinf(values), f"{column} is not a number", column)
        return values.where(np.isfinite(values))

    def years(self, column: str) -> pd.Series:
        """An age or a lapse in years, from the unit that the user's name for the column gives."""
        words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", self.spellings.get(column, column))
        units = {word.lower().removesuffix("s") for word in words}.intersection(PER_YEAR)
        return self.numbers(column) / PER_YEAR[units.pop() if len(units) == 1 else "year"]

    def scores(self, column: str) -> pd.Series:
        """The same, but they may be infinite, as some matchers' codes for a failure are."""
        if self.cells[column].dtype == float:
            return self.cells[column]
        text, decimal = self._filled(column), self.decimals.get(column) or self.reading.decimal
        values, self.decimals[column], unclear = read_numbers(text, decimal, self._delimiter)
        unread = text.notna() & values.isna()
        header = (
            text[unread]
            .map(snake_case)
            .eq(self.spelling(column))
            .reindex(text.index, fill_value=False)
        )
        self.reject(header, "the header is repeated", fix="Were two tables pasted together?")
        self.reject(unread & ~header, f"{column} is not a number", column)
        fix = "Pass data.decimal=comma for decimals, or data.decimal=point for thousands."
        self.reject(unclear, f"the comma in {column} may mark decimals or thousands", column, fix)
        return values

    def dates(self, column: str) -> pd.Series:
        """A column of local dates and times, with one order of day, month and year throughout."""
        text, order = self._filled(column), self.reading.date_order
        iso = text.str.fullmatch(ISO)
        values = pd.to_datetime(text.where(iso), format="ISO8601", errors="coerce").dt.as_unit("us")
        unordered = short = pd.Series(False, text.index)
        if (others := text[~iso].dropna()).size:
            moments, unclear, two_digit_years = read_dates(others, text.count(), self.reading)
            values = values.fillna(others.map(moments))
            unordered, short = text.isin(unclear), text.isin(two_digit_years)

        cause = "or has its day and month in another order than the others"
        if order:
            cause = f"in the order {order}"
        unread = text.notna() & values.isna() & ~unordered
        self.reject(unread, f"{column} is not a date, {cause}", column, "Write it as YYYY-MM-DD.")
        fix = "Pass data.date_order=dmy, mdy or ymd."
        self.reject(unordered, f"day and month cannot be told apart in {column}", column, fix)
        fix = "Name the last year that it can mean, as in data.latest_year=2025."
        self.reject(short, f"{column} has a two-digit year", column, fix)
        values = values.mask(unordered | short)
        placeholder = placeholders(values, is_birth="birth" in column)
        fix = "Mend it, or leave the cell empty."
        self.reject(placeholder, f"{column} is a placeholder or cannot be true", column, fix)
        return values.mask(placeholder)

    def covariate(self, column: str) -> pd.Series:
        """Numbers if every cell is one, and otherwise text."""
        text = self._filled(column)
        if text.dropna().str.fullmatch(r"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?").all():
            values, *_ = read_numbers(text, self.reading.decimal, self._delimiter)
            if np.isfinite(values).equals(text.notna()):
                return self.numbers(column)
        return self.labels(column) if text.nunique() <= MOST_LEVELS else self.cells[column]

    def _filled(self, column: str) -> pd.Series:
        text = self.cells[column]
        return text.mask(text.str.lower().isin(BLANK))


def mostly_numbers(text: pd.Series) -> bool:
    """Whether numbers are most of a column's cells that are not blank."""
    filled = text[~text.str.lower().isin(BLANK)].dropna()
    return bool(filled.str.fullmatch(NUMBER.pattern, case=False).sum() > len(filled) / 2)


def pair_marks(text: pd.Series, *, inverted: bool = False) -> pd.Series:
    """True for a pair of one person, False for two, or missing. `inverted` turns a yes or a no."""
    cells = pd.Series(text.dropna().unique(), dtype="str")
    meanings = PAIR_MARKS | (
        dict.fromkeys(YES, False) | dict.fromkeys(NO, True) if inverted else {}
    )
    return text.map(dict(zip(cells, mark_words(cells).map(meanings), strict=True)))


def mark_words(text: pd.Series) -> pd.Series:
    """Cells as `PAIR_MARKS` spells them: `Non-Mated` as `nonmated`, and `1.0` as `1`."""
    return text.str.lower().str.replace(r"\b[-_ ]|_|\.0*(e\+00)?$", "", regex=True)


def name_rows(rows: pd.Index) -> str:
    """'rows 2, 5 and 31 more', for a message."""
    return _first_few("row", rows)


def name_files(paths: pd.Series) -> str:
    """As `name_rows`, with each row's path in place of its number."""
    return _first_few("file", paths.map(repr))


def _first_few(noun: str, names: Collection[object]) -> str:
    shown = ", ".join(map(str, islice(names, ROWS_NAMED)))
    more = f" and {len(names) - ROWS_NAMED:,} more" if len(names) > ROWS_NAMED else ""
    return f"{noun}{'s' if len(names) > 1 else ''} {shown}{more}"


def require_header(
    source: str, needed: Iterable[str], names: Collection[str], shown: Collection[str]
) -> None:
    """Insist that the `needed` are among a table's `names`, or else list its columns as `shown`."""
    if absent := [name for name in needed if name not in names]:
        listed = ", ".join(repr(name[:60]) for name in list(shown)[:40])  # a screenful at most
        raise FaceageError(
            f"{source} has no column named {' or '.join(absent)}. Its columns are: {listed}. If "
            f"one of them is meant, pass data.columns.{absent[0]}=NAME."
        )


def _categories(column: pd.Series) -> pd.Series:
    """A column of few texts that repeat, each of which is tidied only once."""
    coded = column.astype("category").cat
    places, texts = pd.factorize(_cells(pd.Series(coded.categories), keep_floats=False))
    return pd.Series(pd.Categorical.from_codes(np.append(places, -1)[coded.codes], texts))


def _cells(column: pd.Series, keep_floats: bool) -> pd.Series:
    if column.dtype.kind == "f":  # widened first, so that float32 is the same number as text
        column = column.astype(float)
        if keep_floats:
            return column
        is_exact_whole = (column % 1 == 0) & (column.abs() <= 2**53)  # as IDs are: 7.0 becomes 7
        whole = pa.array(column.where(is_exact_whole)).cast(pa.int64()).cast(pa.string())
        return pd.Series(whole.fill_null(pa.array(column).cast(pa.string())), dtype="str")
    text = column.astype("str").str.strip(SPACES)
    return text.mask(text == "")
