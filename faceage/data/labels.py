"""Give each level of a label one spelling."""

import pandas as pd

GENDERS = dict.fromkeys(["m", "male", "man"], "male")
GENDERS |= dict.fromkeys(["f", "female", "w", "woman"], "female")
RACES = {word[0]: word for word in ["white", "black", "asian", "hispanic", "other"]}
UNKNOWN = {"n/a", "#n/a", "nan", "null", "\\n", "unknown", "-", "?", ""}  # not NA: Native American


def levels(text: pd.Series, column: str) -> pd.Series:
    """Labels that differ only in case or spaces take their most frequent spelling.

    Genders become `female` and `male`. A race code such as W joins White if the column has both.
    """
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    tidy = counts.index.str.normalize("NFKC").str.split().map(" ".join)
    keys = [label.casefold().rstrip(".") for label in tidy]
    spelling: dict[str, str | None] = dict(zip(keys[::-1], tidy[::-1], strict=True))
    if column == "gender":
        spelling |= {**GENDERS, "na": None}
    if column == "race":
        spelling |= {code: spelling[word] for code, word in RACES.items() if word in spelling}
    spelling |= dict.fromkeys(UNKNOWN)
    return text.map(dict(zip(counts.index, map(spelling.get, keys), strict=True))).astype("str")
