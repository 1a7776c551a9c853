"""Turn a table's cells into numbers, dates and labels, and name the faulty rows.

Whatever could be read in two ways is refused.
"""

import calendar
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from faceage.errors import FaceageError, require
from faceage.tables import Reading, snake_case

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

    def scores(self, column: str) -> pd.Series:
        """The same, but they may be infinite, as some matchers' codes for a failure are."""
        if self.cells[column].dtype == float:
            return self.cells[column]
        text, decimal = self._filled(column), self.decimals.get(column) or self.reading.decimal
        values, self.decimals[column], unclear = _numbers(text, decimal, self._delimiter)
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
            moments, unclear, two_digit_years = _dates(others, text.count(), self.reading)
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
        placeholder = _placeholders(values, is_birth="birth" in column)
        fix = "Mend it, or leave the cell empty."
        self.reject(placeholder, f"{column} is a placeholder or cannot be true", column, fix)
        return values.mask(placeholder)

    def covariate(self, column: str) -> pd.Series:
        """Numbers if every cell is one, and otherwise text."""
        text = self._filled(column)
        if text.dropna().str.fullmatch(r"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?").all():
            values, *_ = _numbers(text, self.reading.decimal, self._delimiter)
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


MARKS = {"point": (".", ","), "comma": (",", ".")}  # for decimals, and for thousands


def _numbers(
    text: pd.Series, decimal: str | None, delimiter: str
) -> tuple[pd.Series, str | None, pd.Series]:
    """The numbers, the decimal mark if it is known, and the cells that it would take to know it."""
    unclear = pd.Series(False, text.index)
    if decimal != "comma":
        with suppress(pa.ArrowInvalid):
            return _floats(text), decimal, unclear
    text = text.str.normalize("NFKC").str.replace("\u2212", "-")
    fits = {name: text.str.fullmatch(_number_pattern(*marks)) for name, marks in MARKS.items()}
    commas = text.str.contains(",", regex=False)
    if decimal is None and commas.any():
        lead = fits["comma"].sum() - fits["point"].sum()
        # Spreadsheets separate cells by semicolons where the comma is the decimal mark.
        if lead or (delimiter == ";" and not text.str.contains(".", regex=False).any()):
            decimal = "comma" if lead >= 0 else "point"
        elif fits["comma"].equals(fits["point"]):
            unclear = commas & fits["point"]
    mark, thousands = MARKS[decimal or "point"]
    bare = text.where(fits[decimal or "point"]).str.replace(f"[{thousands} ']", "", regex=True)
    return _floats(bare.str.replace(mark, ".")), decimal, unclear


def _number_pattern(mark: str, thousands: str) -> str:
    """Thousands come in threes. pandas' `thousands=` would read 0,5 as 5."""
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+)"
    finite = rf"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    return rf"[+-]?(?:{finite}|[iI]nf(?:inity)?)"


def _floats(text: pd.Series) -> pd.Series:
    """Arrow rounds correctly, so one number written in two ways ties. pandas' parser does not."""
    values = pa.array(text, pa.large_string()).cast(pa.float64())
    return pd.Series(values.to_numpy(zero_copy_only=False), text.index)


YEARS = range(1800, 2101)
ISO = r"(?:18|19|20)\d\d-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
TIME = re.compile(  # at the end of a cell. A time zone is ignored.
    r"(?:t|,?\s+(?:at\s+)?|(?<=[a-z]\d{4}):)([01]?\d|2[0-4]):([0-5]\d)(?::((?:[0-5]\d|60)(?:\.\d+)?))?"
    r"\s*(?:([ap])\.?m\.?)?\s*(?:z|utc|gmt)?\s*(?:[+-]\d\d(?::?\d\d)?)?$"
)
# Weekdays, the end of 3rd, "of", and the signs for year, month and day of East Asia and Russia.
FILLER = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\bof\b"
FILLER += r"|[年月日년월일]|\u0433\.?$"
# The zeros of spreadsheets, databases and clocks, which stand in for a date that is not known.
REMOTE_EPOCHS = pd.to_datetime(
    [
        "1899-12-30",
        "1899-12-31",
        "1900-01-01",
        "1901-01-01",
        "1904-01-01",
        "1800-01-01",
        "2099-12-31",
    ]
)
EPOCHS = REMOTE_EPOCHS.append(pd.to_datetime(["1969-12-31", "1970-01-01", "1980-01-01"]))
FEWEST_DAYS = 5  # that show what a column's real dates are like
MONTHS = {  # feb, febr and so on to february, as the three letters that %b reads
    name[:length].lower(): name[:3].lower()
    for name in calendar.month_name[1:]
    for length in range(3, len(name) + 1)
}
# The formats of `_date_words`. A year or a month alone stands for its first day.
ANY_ORDER = ["%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %d %y"]
ANY_ORDER += ["%Y %m", "%m %Y", "%Y %b", "%b %Y"]
DATE_FORMATS = {
    "dmy": [*ANY_ORDER, "%d %m %Y", "%d %m %y", "%d %b %y"],
    "mdy": [*ANY_ORDER, "%m %d %Y", "%m %d %y", "%d %b %y"],
    "ymd": [*ANY_ORDER, "%y %m %d", "%y %b %d"],
}
FIELDS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"\d\d?", "%b": "[a-z]+"}


def _dates(text: pd.Series, count: int, reading: Reading) -> tuple[pd.Series, pd.Index, pd.Index]:
    """For the cells that are not ISO dates, out of a column's `count`: each one's moment, those
    that only `date_order` can settle, and those that only `latest_year` can.
    """
    cells = pd.Series(text.unique(), text.unique()).str.lower()
    days = cells.str.replace(TIME, "", regex=True)
    words = days.map({day: _date_words(day) for day in days.unique().tolist()}).astype("str")
    distinct = pd.Series(words.unique(), words.unique())
    orders = [reading.date_order] if reading.date_order else list(DATE_FORMATS)
    latest = reading.latest_year or 2050  # any will do to tell the order
    moments = pd.DataFrame({o: _days(distinct, DATE_FORMATS[o], latest) for o in orders})
    moments = moments.loc[words].set_axis(cells.index).add(_time_of_day(cells), axis=0)
    short = moments.notna().any(axis=1) & ~words.str.contains(r"\d{4}")

    # Among years or written dates, a number such as 20045 is a typing error and not a day's number.
    if text.str.fullmatch(r"\d{5}(?:[.,]\d+)?").sum() > count / 2:
        serial = _floats(
            days[days.str.fullmatch(r"[0-9]{3,5}(?:[.,][0-9]+)?")].str.replace(",", ".")
        )
        moment = pd.to_datetime((serial * 86400).round(), unit="s", origin="1899-12-30")
        is_date = moment.dt.year.isin(YEARS) & ~serial.isin(YEARS)  # 1950 could be a day in 1905
        for order in orders:
            moments.loc[serial.index, order] = moment.where(is_date)

    best = moments.loc[:, moments.count() == moments.count().max()]
    first = best.iloc[:, 0]
    unclear = best.notna().any(axis=1) & best.ne(first, axis=0).any(axis=1)
    return first, cells.index[unclear], cells.index[short & (reading.latest_year is None)]


def _placeholders(dates: pd.Series, is_birth: bool) -> pd.Series:
    """Dates that are an epoch or in the future, and that do not fit in with the column's others."""
    days = dates.dt.normalize()
    counts, year = days.value_counts().sort_index(), pd.Timedelta(days=365)
    others, wrong = counts.drop(EPOCHS, errors="ignore"), []
    are_years = others.index.is_year_start.sum() > len(others) / 2
    for epoch in counts.index.intersection(EPOCHS):
        is_far = not (abs(others.index - epoch) <= 10 * year).any()
        is_piled = len(others) >= FEWEST_DAYS and counts[epoch] > FEWEST_DAYS * others.max()
        could_be_real = epoch not in REMOTE_EPOCHS
        if could_be_real and (are_years or others.empty):
            continue
        # One may well be born on the first day of 1970, and be the oldest by far.
        if is_piled or (is_far and not (could_be_real and is_birth)):
            wrong.append(epoch)
    gaps = counts.index.to_series().diff()
    is_leap = (gaps > 25 * year) | ((gaps > 2 * year) & (gaps > 3 * gaps.median()))
    leaps = gaps.index[is_leap & (gaps.index > pd.Timestamp.now())]
    return days.isin(wrong) | (days >= leaps.min())


def _date_words(day: str) -> str:
    """'monday, 3rd of may, 2004' as '3 may 2004', and '20040503' as '2004 05 03'."""
    if compact := re.fullmatch(r"(\d{4})(?:(\d\d)(\d\d))?(?:\.0)?", day):
        return " ".join(compact.groups("1"))
    if re.fullmatch(r"\d{4}[.,]\d+", day):  # a decimal year, not a year and a month
        return ""
    # Only separators are dropped, so a date with a part that is not understood fits no form.
    words = re.findall(r"[0-9]+|[a-z]+|[^\s,./:'_\-\u2010-\u2015]", re.sub(FILLER, " ", day))
    return " ".join(MONTHS.get(word, word) for word in words)


def _days(words: pd.Series, formats: list[str], latest_year: int) -> pd.Series:
    """Each day, by the one of the formats that it fits."""
    days = pd.Series(pd.NaT, words.index, "datetime64[us]")
    for form in formats:
        # Choosing the cells first is faster than failing on the others, and keeps out "now".
        shaped = words[words.str.fullmatch(" ".join(FIELDS[part] for part in form.split()))]
        if shaped.empty:
            continue
        parsed = pd.to_datetime(shaped, format=form, errors="coerce").dropna()
        if "%y" in form:
            year = latest_year - (latest_year - parsed.dt.year) % 100
            parts = {"year": year, "month": parsed.dt.month, "day": parsed.dt.day}
            parsed = pd.to_datetime(pd.DataFrame(parts), errors="coerce")
        days = days.fillna(parsed)
    return days.where(days.dt.year.isin(YEARS))


def _time_of_day(cells: pd.Series) -> pd.Series:
    clock = cells.str.extract(TIME)
    hours, minutes, seconds = (clock[part].astype(float).fillna(0) for part in range(3))
    hours = hours.where(clock[3].isna(), hours % 12 + np.where(clock[3] == "p", 12, 0))
    microseconds = (1e6 * (3600 * hours + 60 * minutes + seconds)).round().astype(int)
    return pd.to_timedelta(microseconds, "us")
