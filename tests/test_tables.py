"""Tables as people save them give the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
from datetime import date, datetime
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from faceage.datasets.manifest import Frame, Manifest
from faceage.errors import FaceageError
from faceage.scores.supplied import ScoreSheet, read_scores
from faceage.tables import Reading, sheets
from faceage.tables.cells import InputTable

MANIFEST = [
    ["path", "subject", "date", "birth_date", "gender", "race", "quality"],
    ["a/1.jpg", "007", date(2001, 3, 25), date(1970, 1, 14), "male", "White", 0.5],
    ["a/2.jpg", "007", date(2004, 4, 3), date(1970, 1, 14), "male", "White", 12.25],
    ["b/José Muñoz.jpg", "7", date(2002, 12, 1), date(1981, 6, 2), "female", "A", 3.0],
    ["c/Françoise, é.jpg", "NA", date(2010, 2, 11), date(1955, 5, 5), "female", "B", 1.125],
]
SCORES = [
    ["subject", "enroll_date", "probe_date", "gender", "score"],
    ["007", date(2001, 3, 25), date(2004, 4, 13), "male", 0.1234567890123456],
    ["7", date(2002, 12, 1), date(2003, 1, 2), "female", -1.5],
    ["NA", date(2010, 2, 11), date(2020, 2, 11), "female", 1234.5],
]


def changed(rows, kind, change):
    return [rows[0], *([change(c) if isinstance(c, kind) else c for c in row] for row in rows[1:])]


def as_text(rows, path, encoding="utf-8", above="", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    path.write_bytes((above + text.getvalue()).encode(encoding))
    return path


def as_workbook(rows, path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["A title"], [], *rows]:
        sheet.append([None, *row])
    book.save(path.with_suffix(".xlsx"))
    return path.with_suffix(".xlsx")


def as_parquet(rows, path):
    frame = pd.DataFrame(rows[1:], [f"r{n}" for n in range(len(rows) - 1)], rows[0])
    frame.to_parquet(path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def as_gzip(rows, path):
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(as_text(rows, path).read_bytes()))
    return path.with_suffix(".csv.gz")


def respelled(kind, change, **options):
    return lambda rows, path: as_text(changed(rows, kind, change), path, **options)


def comma(number):
    return repr(number).replace(".", ",")


TYPED = {"male": " M", "female": "Female ", "a/1.jpg": r"a\1.jpg"}
DATE_FORMS = ["%d.%m.%Y", "%m/%d/%Y", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%A, %B %d, %Y", "%d%b%Y"]
DATE_FORMS += ["%Y:%m:%d 00:00:00", "%m/%d/%Y 12:00 AM", "%Y-%m-%dT00:00:00.000+02:00"]
FORMS = {
    "tabs": partial(as_text, delimiter="\t"),
    "semicolons and decimal commas": respelled(float, comma, delimiter=";"),
    "quoted decimal commas": respelled(float, comma),
    "byte-order mark": partial(as_text, encoding="utf-8-sig"),
    "utf-16": partial(as_text, encoding="utf-16", delimiter="\t"),
    "old line ends": partial(as_text, lineterminator="\r"),
    "all quoted": partial(as_text, quoting=csv.QUOTE_ALL),
    "title": partial(as_text, above='Score, by "subject\nSubject;aging\n\n', delimiter=";"),
    "sep line": partial(as_text, above="sep=;\n", delimiter=";"),
    "empty rows": lambda rows, path: as_text([*rows[:2], [], [" "], *rows[2:], ["", ""]], path),
    "header in words": lambda rows, path: as_text(
        [[f" {name.replace('_', ' ').title()} " for name in rows[0]], *rows[1:]], path
    ),
    "wrapped header": lambda rows, path: as_text(
        [[name.replace("_", "\n") for name in rows[0]], *rows[1:]], path
    ),
    "typed labels and paths": respelled(str, lambda text: TYPED.get(text, text)),
    "serial dates": respelled(date, lambda day: (day - date(1899, 12, 30)).days),
    **{form: respelled(date, lambda day, f=form: day.strftime(f)) for form in DATE_FORMS},
    "xlsx": as_workbook,
    "parquet": as_parquet,
    "gzip": as_gzip,
}


def manifest(path, **options):
    return Manifest(path, **options).load(None).images


def genuine(path):
    return ScoreSheet(path).genuine()[0]


def column(values, kind, **options):
    table = InputTable(
        pd.DataFrame({"x": values}, range(1, len(values) + 1)), "test", Reading(**options)
    )
    found = getattr(table, kind)("x")
    table.finish()
    return found.tolist()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "table.csv"


@pytest.mark.parametrize("form", FORMS)
def test_each_saved_form_gives_the_clean_files_result(form, file):
    for rows, read in ((MANIFEST, manifest), (SCORES, genuine)):
        clean, saved = read(as_text(rows, file)), read(FORMS[form](rows, file))
        assert set(clean["subject"]) == {"007", "7", "NA"}
        pd.testing.assert_frame_equal(
            saved.reset_index(drop=True), clean.reset_index(drop=True), check_exact=True
        )


@pytest.mark.parametrize("form", FORMS)
def test_streamed_scores_equal_those_read_whole(form, file, monkeypatch):
    monkeypatch.setattr(sheets, "ROWS_AT_ONCE", 2)
    streamed = pd.concat(ScoreSheet(FORMS[form](SCORES, file)).chunks())
    assert streamed["score"].tolist() == [row[-1] for row in SCORES[1:]]


def test_rows_have_the_numbers_that_a_spreadsheet_shows(file):
    assert manifest(FORMS["title"](MANIFEST, file)).index.tolist() == [5, 6, 7, 8]
    assert manifest(FORMS["empty rows"](MANIFEST, file)).index.tolist() == [2, 5, 6, 7]
    assert manifest(as_workbook(MANIFEST, file)).index.tolist() == [4, 5, 6, 7]


def test_a_guessed_encoding_is_reported_and_can_be_named(file):
    expected = manifest(as_text(MANIFEST, file))
    guessed = Manifest(as_text(MANIFEST, file, "cp1252")).load(None)
    assert "data.encoding=" in guessed.cautions()[0].text
    pd.testing.assert_frame_equal(guessed.images, expected)
    pd.testing.assert_frame_equal(manifest(file, encoding="cp1252"), expected)
    with pytest.raises(FaceageError, match="do not fit its encoding"):
        manifest(file, encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Hélène", "cp1252"), ("Jørgen Müller", "cp1252"), ("Сидорова Анна", "cp1251")],
)
def test_names_in_a_windows_code_page_come_back_as_written(file, name, encoding):
    as_text([["path", "subject"], ["1.jpg", name]], file, encoding)
    assert manifest(file)["subject"].tolist() == [name]


def test_one_accent_among_many_plain_rows_is_read(file):
    names = [*(f"Bob {number}" for number in range(300)), "Hélène"]
    as_text([["path", "subject"], *enumerate(names)], file, "cp1252")
    assert manifest(file)["subject"].tolist() == names


def test_a_plain_table_of_digits_has_no_caution_about_its_encoding(file):
    scores = np.random.default_rng(0).normal(size=2000)
    as_text([["path", "subject"], *enumerate(scores)], file)
    assert "encoding" not in str(Manifest(file).load(None).cautions())


def test_a_months_name_may_be_cut_anywhere(file):
    dates = ["3 Febr 2004", "Sept. 3, 2004", "3rd of September 2004"]
    as_text([["path", "subject", "date"], *([n, n, date] for n, date in enumerate(dates))], file)
    assert manifest(file)["date"].dt.month.tolist() == [2, 9, 9]


def test_a_users_own_column_names(file):
    file.write_text("Photo File,Person,subject,Sex\n1.jpg,p1,history,W\n")
    images = manifest(file, columns={"path": "Photo File", "subject": "person"})
    assert images.loc[2, ["path", "subject", "gender"]].tolist() == ["1.jpg", "p1", "female"]
    with pytest.raises(FaceageError, match=r"no column for data.columns.race=Origin"):
        manifest(file, columns={"race": "Origin"})


def test_labels_have_one_spelling_and_abstract_ones_keep_theirs(file):
    races = ["White", "white ", "White", "W", "A", "B", "NA", "n/a"]
    as_text([["path", "subject", "race"], *([n, n, race] for n, race in enumerate(races))], file)
    assert manifest(file)["race"].fillna("").tolist() == ["White"] * 4 + ["A", "B", "NA", ""]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("path,subject\n", "has no rows"),
        ("file,person\na,b\n", r"'file', 'person'.*data.columns.path="),
        ("path,subject,Subject\na,b,c\n", "more than one column named subject"),
        ("path,subject,age\na,s,1\nb,s,2,5\n", "row 3 has more than 3 cells"),
        ("title\npath,subject\na,s\nb,s,2,5,6\n", "row 4 has more than 2 cells"),
        ("path,subject,date\na,s,01/02/2003\n", "row 2: day and month.*data.date_order="),
        ("path,subject,date\na,s,25-Mar-03\n", "two-digit year.*data.latest_year="),
        ("path,subject,date\na,s,13/02/2003\nb,s,02/13/2003\n", "date"),
        ("path,subject,date\na,s,2003-02-30\nb,s,now\nc,s,2003.5\n", "rows 2, 3, 4: date is not"),
        ('path,subject,quality\na,s,"1,234"\n', "data.decimal="),
        ("path,subject\na,1.23457E+11\n", "a spreadsheet has rounded subject"),
        ("path,subject\na,s\npath,subject\n", "row 3: the header is repeated"),
    ],
)
def test_what_is_unclear_or_wrong_is_named(file, text, message):
    file.write_text(text)
    with pytest.raises(FaceageError, match=message):
        manifest(file)


def test_the_named_keys_settle_it():
    assert column(["01/02/2003"], "dates", date_order="mdy") == [datetime(2003, 1, 2)]
    assert column(["1/2/26", "1/2/25"], "dates", date_order="dmy", latest_year=2025) == [
        datetime(1926, 2, 1),
        datetime(2025, 2, 1),
    ]
    assert column(["1,234"], "numbers", decimal="comma") == [1.234]
    assert column(["1,234"], "numbers", decimal="point") == [1234]
    assert column(["1.234,5", "2.000"], "numbers") == [1234.5, 2000]


def test_two_sheets_with_a_table_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "m.xlsx") as book:
        for subject in (1, 2):
            rows = pd.DataFrame({"path": ["a"], "subject": [subject]})
            rows.to_excel(book, sheet_name=f"wave{subject}")
    with pytest.raises(FaceageError, match=r"data\.sheet="):
        manifest(tmp_path / "m.xlsx")
    assert manifest(tmp_path / "m.xlsx", sheet="wave2")["subject"].tolist() == ["2"]


@pytest.mark.parametrize("limit", ["MOST_ROWS", "MOST_BYTES"])
@pytest.mark.parametrize("save", [as_text, as_parquet])
def test_a_table_over_a_limit_is_refused(file, monkeypatch, limit, save):
    monkeypatch.setattr(sheets, limit, 3)
    with pytest.raises(FaceageError, match="limit"):
        manifest(save(MANIFEST, file))


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2026, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%y-%m-%d", "%d-%b-%y", "%b %d, %Y"]),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p"]),
)
def test_a_date_is_read_right_or_refused(moments, day, time):
    moments = [m.replace(microsecond=0, year=m.year // 4 * 4) for m in moments if m.year >= 1952]
    moments = [m for m in moments if m.date() != date(1980, 1, 1)]  # which may be a placeholder
    texts = [moment.strftime(day + time) for moment in moments] or ["2000-01-01"]
    expected = moments or [datetime(2000, 1, 1)]
    order = "".join(part for part in day.lower().replace("b", "m") if part in "dmy")
    assert column(texts, "dates", date_order=order, latest_year=2049) == expected
    try:
        assert column(texts, "dates", latest_year=2049) == expected
    except FaceageError as error:
        assert "data.date_order" in str(error)


@settings(max_examples=60)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
@example([1.234], True)
def test_a_number_is_read_exactly_or_refused(numbers, commas):
    try:
        assert column(list(map(comma if commas else repr, numbers)), "numbers") == numbers
    except FaceageError as error:
        assert commas
        assert "data.decimal" in str(error)


@settings(max_examples=60)
@given(
    st.lists(st.text("07NAna ,;|\"'é李=#", min_size=1).map(str.strip).filter(bool), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "Our photographs, 2020\n\n"]),
)
def test_ids_come_back_as_written(tmp_path_factory, ids, delimiter, encoding, above):
    rows = [["subject", "path"], *([name, f"{n}.jpg"] for n, name in enumerate(ids))]
    file = tmp_path_factory.getbasetemp() / "ids.csv"
    assert (
        manifest(as_text(rows, file, encoding, above, delimiter=delimiter))["subject"].tolist()
        == ids
    )


@settings(max_examples=80)
@given(
    st.sampled_from([as_text, as_text, as_workbook, as_parquet]),
    st.booleans(),
    st.integers(0, 9999),
    st.integers(0, 30),
    st.one_of(st.binary(max_size=6), st.text('019,.;"\n -/:eT', max_size=6).map(str.encode)),
)
def test_a_damaged_table_never_ends_in_a_traceback(tmp_path_factory, save, scores, at, cut, junk):
    rows, read = (SCORES, genuine) if scores else (MANIFEST, manifest)
    file = save(rows, tmp_path_factory.getbasetemp() / "damaged.csv")
    content = file.read_bytes()
    at %= len(content)
    file.write_bytes(content[:at] + junk + content[at + cut :])
    try:
        assert read(file)["subject"].notna().all()
    except FaceageError as error:
        assert file.name in str(error)


def test_float32_scores_tie_between_a_table_and_a_stream(tmp_path):
    scores = np.random.default_rng(0).random(50, np.float32)
    pd.DataFrame({"subject": "s", "score": scores}).to_parquet(tmp_path / "s.parquet")
    streamed = next(ScoreSheet(tmp_path / "s.parquet").chunks())["score"]
    assert genuine(tmp_path / "s.parquet")["score"].tolist() == streamed.tolist()


@pytest.mark.parametrize("others", [["2001", "2003"], ["2001-03-25", "2003-01-02"]])
def test_a_mistyped_year_is_no_spreadsheet_date(others):
    with pytest.raises(FaceageError, match="row 3: x is not a date"):
        column([*others, "20045"], "dates")


def test_a_data_frame_takes_the_synonyms_that_a_file_takes(file):
    rows = [["path", "subject", "date", "DOB", "Sex"], ["a", "s", "2001-05-01", "1991-05-01", "F"]]
    frame = Frame(pd.DataFrame(rows[1:], columns=rows[0])).load(None).images
    assert frame[["age", "gender"]].to_numpy().tolist() == [[10, "female"]]
    assert list(frame) == list(manifest(as_text(rows, file)))


def test_a_data_frame_of_scores_is_read_as_its_file_is(file):
    frame = pd.DataFrame({"Genuine": [1, -1, 1, -1], "Score": [0.9, 0.1, 0.8, 0.2]})
    frame.to_parquet(file.with_suffix(".parquet"))
    keys = {"format": "auto", "distance": False, "failure_score": None, "reading": Reading()}
    held, saved = (
        read_scores(source, None, **keys) for source in (frame, file.with_suffix(".parquet"))
    )
    pd.testing.assert_frame_equal(held.attempts, saved.attempts)
    assert held.impostors.sample().tolist() == saved.impostors.sample().tolist() == [0.1, 0.2]
    assert [caution.code for caution in held.cautions] == ["anonymous_scores"]


def test_the_separator_is_the_one_that_shows_the_headers_names(file):
    file.write_text("path;subject;Height, in cm, at capture, rounded\na.jpg;s;170,5\n")
    assert manifest(file)["height_in_cm_at_capture_rounded"].tolist() == [170.5]


def test_rows_between_two_stray_quotes_are_not_swallowed(file):
    file.write_text('path,subject,age,note\na,s,30,scar\nb,s,35,"\nc,t,20,cap\nd,t,25,"\ne,u,20,\n')
    with pytest.raises(FaceageError, match="row 3 has a quotation mark"):
        manifest(file)
    file.write_text('path,subject,age,note\na,s,30,"scar,\nand a cap"\nb,s,35,\n')
    assert len(manifest(file)) == 2


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_needs_no_byte_order_mark(encoding, file):
    saved = manifest(as_text(MANIFEST, file, encoding))
    assert saved["path"].tolist() == [row[0] for row in MANIFEST[1:]]


@pytest.mark.parametrize(
    "text",
    [
        "subject  score\n  a  0,5\n  b  0,25\n",
        "Scores of one subject\n# subject score\na 0.5\nb 0.25\n",
        '"subject" "score"\n"1" "a" 0.5\n"2" "b" 0.25\n',
    ],
)
def test_a_table_may_be_separated_by_spaces(text, file):
    file.write_text(text)
    assert genuine(file).to_numpy().tolist() == [["a", 0.5], ["b", 0.25]]


@pytest.mark.parametrize(
    ("written", "read"),
    [("HM", "HM"), ("MV", "MV"), ("HF", "HF"), ("MFX", ["male", "female", "X"]), ("M", ["male"])],
)
def test_no_gender_is_translated_on_a_guess(written, read):
    table = InputTable(pd.DataFrame({"gender": list(written)}), "test")
    assert table.labels("gender").tolist() == list(read)


def test_a_race_code_that_fits_two_levels_joins_neither():
    table = InputTable(pd.DataFrame({"race": ["A", "Asian", "African", "W", "White"]}), "test")
    assert table.labels("race").tolist() == ["A", "Asian", "African", "White", "White"]


REAL_DAYS = [f"{year}-03-25" for year in range(2001, 2009)]


@pytest.mark.parametrize(
    "day",
    ["1900-01-01", "1970-01-01", "2093-03-25", "2004-03-??", "3 марта 2004", "<2004", "2004-02-30"],
)
def test_a_date_that_is_a_placeholder_or_partly_unread_is_refused(day):
    with pytest.raises(FaceageError, match="row 9: x is"):
        column([*REAL_DAYS, day], "dates")


def test_an_epoch_among_its_neighbors_is_a_date():
    days = ["1968-05-06", "1970-01-01", "1975-01-02", "2004年3月25日", *REAL_DAYS]
    assert column(days, "dates")[1::2][:2] == [pd.Timestamp(0), pd.Timestamp("2004-03-25")]
