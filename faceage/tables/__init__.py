"""Read a user's table, as the settings in `Reading` say.

`files.py` opens a file or a DataFrame as a `Sheet`, with `text.py` and `workbooks.py`. `cells.py`
converts its columns, with `numbers.py` and `dates.py`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import field
from typing import Annotated, Literal

from pydantic import Field

from faceage.errors import FaceageError, require
from faceage.settings import settings

SYNONYMS = {"sex": "gender", "dob": "birth_date", "dateofbirth": "birth_date"}


@settings("data", kw_only=True)
class Reading:
    """How to read a table. A run that needs one of these settings stops and names it.

    Args:
        columns: Your own column names, as in data.columns.subject=PersonID.
        date_order: dmy, mdy or ymd, where the dates do not show it.
        latest_year: The last year that a two-digit year can mean.
        decimal: The decimal mark, point or comma, where 1,234 could be either.
        encoding: The text's encoding, such as cp1252. By default it is detected.
        sheet: The sheet to read, in a workbook with several tables.

    Example:
        >>> faceage.Reading(columns={"subject": "Person ID"}, date_order="dmy").date_order
        'dmy'
    """

    columns: dict[str, str] = field(default_factory=dict)
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    latest_year: Annotated[int, Field(ge=1900, le=2100)] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        distinct = set(map(snake_case, self.columns.values()))
        require(len(distinct) == len(self.columns), "data.columns gives one column two names.")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise FaceageError(f"data.encoding={self.encoding} names no encoding.") from error

    def names(
        self, header: Iterable[object], known: Collection[str], synonyms: Mapping[str, str] = {}
    ) -> list[str]:
        """The header in faceage's words, which are the `known`. A column with no name gets ''.

        `synonyms` has more spellings, without underscores, and what each stands for. One is used
        only if no other column claims its meaning.
        """
        names = list(map(snake_case, header))
        chosen = {snake_case(theirs): snake_case(ours) for ours, theirs in self.columns.items()}
        taken = {ours for theirs, ours in chosen.items() if theirs in names}
        usual = {name.replace("_", ""): name for name in known}
        usual |= {theirs: ours for theirs, ours in SYNONYMS.items() if ours in known}
        spellings = [name.replace("_", "") for name in names]
        claims = Counter(synonyms.get(spelling) for spelling in spellings)

        def translated(name: str, spelling: str) -> str:
            if name in chosen:
                return chosen[name]
            if name in taken:
                return f"unused_{name}"
            meant = synonyms.get(spelling)
            meant = usual.get(spelling, meant if meant and claims[meant] == 1 else name)
            return name if meant in taken or meant in names else meant

        return list(map(translated, names, spellings))

    def require_columns(self, header: list[str], source: str) -> None:
        """Insist that every column that `columns` names is in the header."""
        present = set(map(snake_case, header))
        wrong = [
            f"data.columns.{ours}={theirs}"
            for ours, theirs in self.columns.items()
            if snake_case(theirs) not in present
        ]
        listed = ", ".join(map(repr, header))
        message = f"{source} has no column for {', '.join(wrong)}. Its columns are: {listed}."
        require(not wrong, message)


def snake_case(header: object) -> str:
    """'Lapse (years) ' as 'lapse_years'."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", str(header)).lower()).strip("_")
