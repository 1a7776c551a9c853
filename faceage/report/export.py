"""Tables as CSV and LaTeX, in which a user's text stays text."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"} | {"*": "{*}"}


def inert(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""

    def guard(cell: object) -> object:
        return "'" + cell if isinstance(cell, str) and re.match(r"[=+\-@\t\r]", cell) else cell

    text = table.select_dtypes(exclude=["number", "bool", "datetime"])
    guarded = {name: column.astype(object).map(guard) for name, column in text.items()}
    return table.assign(**guarded).rename(columns=guard)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    inert(table).to_csv(path, index=False)


def write_latex(table: pd.DataFrame, path: Path) -> None:
    """A booktabs `tabular`."""

    def line(cells: Iterable) -> str:
        escaped = [str(cell).translate(str.maketrans(LATEX)) for cell in cells]
        return " & ".join(escaped) + r" \\"

    head = [
        rf"\begin{{tabular}}{{l{'r' * (table.shape[1] - 1)}}}",
        r"\toprule",
        line(table),
        r"\midrule",
    ]
    body = map(line, table.itertuples(index=False))
    path.write_text("\n".join([*head, *body, r"\bottomrule", r"\end{tabular}", ""]), "utf-8")
