"""The columns of a score table, and the names that the field has for them."""

from itertools import product

import pandas as pd

from faceage.datasets.dataset import GROUPS
from faceage.scores.pairs import SUBJECTS
from faceage.tables.cells import Converter, InputTable
from faceage.tables.sheets import Sheet

YEARS = ["lapse_years", "enroll_age", "probe_age"]
NUMBERS = [*YEARS, "enroll_quality", "probe_quality"]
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
    **dict.fromkeys(YEARS, InputTable.years),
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
