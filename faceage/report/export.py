"""Tables as CSV and LaTeX, in which a user's text stays text."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"} | {"*": "{*}"}
# Text with apostrophes before such a mark gets one more too, so that `read_csv` can undo it.
FORMULA = r"'*[=+\-@\t\r]"
LABELS = ["subject", "group", "run", "baseline", "model", "path", "label", "folder"]


def inert(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""

    def guard(cell: object) -> object:
        return "'" + cell if isinstance(cell, str) and re.match(FORMULA, cell) else cell

    text = table.select_dtypes(exclude=["number", "bool", "datetime"])
    guarded = {name: column.astype(object).map(guard) for name, column in text.items()}
    return table.assign(**guarded).rename(columns=guard)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    inert(table).to_csv(path, index=False)


def read_csv(path: Path) -> pd.DataFrame:
    """The table that `write_csv` wrote. A label such as 007 or 3.10 stays text."""

    def unguard(cell: object) -> object:
        return cell[1:] if isinstance(cell, str) and re.match(f"'{FORMULA}", cell) else cell

    table = pd.read_csv(
        path, dtype=dict.fromkeys(LABELS, "str"), keep_default_na=False, na_values=[""]
    )
    for name in table.select_dtypes("str"):
        table[name] = table[name].map(unguard).astype("str")
    return table.rename(columns=unguard)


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
