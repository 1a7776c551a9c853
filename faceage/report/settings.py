"""What a run writes besides its usual files."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Report:
    """`faces` puts example photographs in the page. `bob` exports every score as bob's CSV."""

    faces: bool = False
    bob: bool = False
