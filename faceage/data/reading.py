"""The settings that settle what a table leaves open, and the names of its columns."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from faceage.errors import FaceageError, require
from faceage.settings import require_choice

ORDERS = ["dmy", "mdy", "ymd"]
SYNONYMS = {"sex": "gender", "dob": "birth_date", "date_of_birth": "birth_date"}


def plain(header: object) -> str:
    """'Lapse (years) ' as 'lapse_years'."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", str(header)).lower()).strip("_")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """`columns` maps faceage's names to the file's. The rest are needed only when a run asks."""

    columns: dict[str, str] = field(default_factory=dict)
    date_order: str | None = None
    latest_year: int | None = None  # two-digit years lie in the hundred that end with this one
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        require_choice("data.date_order", self.date_order or "dmy", ORDERS)
        require_choice("data.decimal", self.decimal or "point", ["point", "comma"])
        require(
            self.latest_year is None or 1900 <= self.latest_year <= 2100,
            "data.latest_year must be a year from 1900 to 2100.",
        )
        require(
            len(set(map(plain, self.columns.values()))) == len(self.columns),
            "data.columns gives one column two names.",
        )
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise FaceageError(f"data.encoding={self.encoding} names no encoding.") from error

    def names(self, header: Iterable[object], known: Collection[str]) -> list[str]:
        """The header in faceage's words. A column with no name gets ''."""
        names = list(map(plain, header))
        chosen = {plain(theirs): plain(ours) for ours, theirs in self.columns.items()}
        taken = {ours for theirs, ours in chosen.items() if theirs in names}
        usual = {name.replace("_", ""): name for name in known}
        usual |= {theirs: ours for theirs, ours in SYNONYMS.items() if ours in known}

        def ours(name: str) -> str:
            if name in chosen:
                return chosen[name]
            if name in taken:
                return f"unused_{name}"
            meant = usual.get(name, name)
            return name if meant in taken or meant in names else meant

        return list(map(ours, names))

    def require_columns(self, header: list[str], source: object) -> None:
        """Insist that every column that `columns` names is in the header."""
        present = set(map(plain, header))
        wrong = [
            f"data.columns.{k}={v}" for k, v in self.columns.items() if plain(v) not in present
        ]
        require(
            not wrong,
            f"{source} has no column for {', '.join(wrong)}. "
            f"Its columns are: {', '.join(map(repr, header))}.",
        )
