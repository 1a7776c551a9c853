"""What the columns of a score table mean, and above all which of them say that a row is genuine."""

from collections.abc import Collection
from itertools import product

import pandas as pd

from faceage.datasets.dataset import GROUPS
from faceage.errors import require
from faceage.scores.pairs import SUBJECTS
from faceage.tables import snake_case
from faceage.tables.cells import PAIR_MARKS, Converter, InputTable, mark_words
from faceage.tables.sheets import Sheet

NUMBERS = ["lapse_years", "enroll_age", "probe_age", "enroll_quality", "probe_quality"]
DATES = ["enroll_date", "probe_date", "birth_date"]
KEYS = ["enroll_key", "probe_key"]
IDS = ["enroll_id", "probe_id"]  # of subjects or of images, which only the rows can tell
TEXT = [
    f"{side}_{name}" for side in ("enroll", "probe") for name in ("path", "key", "sha256", "id")
]
CONVERTERS: dict[str, Converter] = {
    "subject": InputTable.identifiers,
    "score": InputTable.scores,
    **dict.fromkeys(TEXT, InputTable.text),
    **dict.fromkeys(GROUPS, InputTable.labels),
    **dict.fromkeys([*NUMBERS, "rank", "best_impostor", "gallery"], InputTable.numbers),
    **dict.fromkeys(DATES, InputTable.dates),
}
MARKS = ["genuine", "impostor"]  # a column that is true of such pairs
KNOWN = ["subject", "score", "genuine", *NUMBERS, *DATES, *GROUPS, *SUBJECTS]  # in a header

# A header is matched without its spaces and underscores: `Reference Subject ID` is `reference` and
# `subjectid`, in either order. A pair's sides may also be numbered, as in `subject_1` or `id2`.
SIDE_WORDS = {
    "enroll": "enroll enrol enrolled enrollment enrolment reference ref bioref gallery",
    "probe": "probe query verif verification",
}
SIDE_ENDINGS = {"enroll": "1 a", "probe": "2 b"}
FIELD_WORDS = {
    "subject": "subject subjectid subj subjid person personid identity identityid individual",
    "id": "id name referenceid",
    "key": "key image imageid img photo photoid template templateid templ sample sampleid",
    "path": "path file filename",
    "date": "date capturedate datecaptured datetaken imagedate photodate acquisitiondate",
    "age": "age",
    "quality": "quality",
    "gender": "gender sex",
    "race": "race",
    "birth_date": "birthdate dob dateofbirth",
}
SYNONYMS = {
    spelling: f"{side}_{field}"
    for side, field in product(SIDE_WORDS, FIELD_WORDS)
    for word in FIELD_WORDS[field].split()
    for spelling in (
        *(own + word for own in SIDE_WORDS[side].split()),
        *(word + own for own in f"{SIDE_WORDS[side]} {SIDE_ENDINGS[side]}".split()),
    )
}
SYNONYMS |= {word: f"{side}_id" for side in SIDE_WORDS for word in SIDE_WORDS[side].split()}
del SYNONYMS["gallery"]  # which is its size
SYNONYMS |= {"claimedid": "enroll_subject", "realid": "probe_subject"}

# Names for the truth about a pair. `match` is not one, since it may be the matcher's decision.
TRUTHS = "genuine label mated mate same sameperson samesubject sameidentity sameid target truth"
TRUTHS += " groundtruth gt truelabel ytrue pairtype pairlabel comparisontype trialtype"
FALSEHOODS = "impostor imposter nonmated nonmate nontarget different"
MARK_NAMES = {
    start + word: mark
    for mark, words in zip(MARKS, (TRUTHS, FALSEHOODS), strict=True)
    for start, word in product(("", "is"), words.split())
}


def settled_names(sheet: Sheet, subjects: Collection[str] | None) -> list[str]:
    """The sheet's names, once its first rows have shown what the doubtful ones are.

    `subjects` are those of the genuine scores, if this is a table of their impostors.
    """
    names, given = list(sheet.names), set(map(snake_case, sheet.reading.columns))
    sides = [side for side in SUBJECTS if side in names]
    if len(sides) == 1:  # a plain `subject` is the pair's other one, if there is any
        (other,) = set(SUBJECTS) - set(sides)
        change = {"subject": other} if "subject" in names else {sides[0]: "subject"}
        names = [change.get(name, name) for name in names]

    marks = [n for n in names if n.replace("_", "") in MARK_NAMES and n not in given]
    if "genuine" in names or "impostor" in given:
        marks = []
    if not marks and not {*IDS} <= {*names}:
        return names
    top = sheet.table(next(sheet.chunks([*marks, *MARKS, *IDS]), pd.DataFrame())).cells
    marks = [name for name in marks if name in top and holds_marks(top[name])]
    require(
        len(marks) < 2,
        f"In {sheet.source}, each of {' and '.join(marks)} may say which pairs are genuine. Choose "
        f"one, as in data.columns.genuine={''.join(marks[:1])}.",
    )
    change = {name: MARK_NAMES[name.replace("_", "")] for name in marks}
    if {*IDS} <= {*top}:
        top = top.rename(columns=change)
        are_people = "subject" not in names and _are_subjects(top, subjects)
        meant = SUBJECTS if are_people and not {*SUBJECTS} <= {*names} else KEYS
        change |= {old: new for old, new in zip(IDS, meant, strict=True) if new not in names}
    return [change.get(name, name) for name in names]


def holds_marks(cells: pd.Series) -> bool:
    """Whether a column has nothing but marks such as 1 and 0."""
    words = mark_words(pd.Series(cells.dropna().unique(), dtype="str"))
    return bool(len(words) and words.isin(PAIR_MARKS).all())


def _are_subjects(top: pd.DataFrame, subjects: Collection[str] | None) -> bool:
    """Whether a pair of IDs names people: they agree with any mark, and with the genuine scores."""
    if subjects is not None:
        return bool(top[IDS].isin(subjects).any(axis=None))
    for mark in top.columns.intersection(MARKS):
        marked = mark_words(top[mark]).map(PAIR_MARKS) == (mark == "genuine")
        return bool(marked.equals(top["enroll_id"] == top["probe_id"]))
    return True


def meanings(sheet: Sheet) -> pd.DataFrame:
    """Each `column` as the user spells it, the name that it is `read_as`, and its `use`."""
    uses = {
        "subject": "whose comparison it is",
        "score": "the match score",
        "genuine": "marks the genuine pairs",
        "impostor": "marks the impostor pairs",
        **dict.fromkeys(SUBJECTS, "a pair is genuine if its two subjects are the same"),
        **dict.fromkeys(TEXT, "names an image"),
        **dict.fromkeys(["lapse_years", "enroll_date", "probe_date"], "gives the lapse"),
        **dict.fromkeys(["enroll_age", "probe_age", "birth_date"], "gives the age"),
        **dict.fromkeys(["enroll_quality", "probe_quality"], "an image's quality"),
        **dict.fromkeys(["rank", "best_impostor", "gallery"], "for identification"),
        **dict.fromkeys(GROUPS, "a group"),
        "": "ignored, since it has no name",
    }
    shared = {f"{s}_{name}": name for s in SIDE_WORDS for name in (*GROUPS, "birth_date")}
    return pd.DataFrame(
        {"column": column, "read_as": name, "use": uses.get(shared.get(name, name), "a covariate")}
        for column, name in zip(sheet.header, sheet.names, strict=True)
    )
