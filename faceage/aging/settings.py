"""What to ask of the scores."""

import inspect
from dataclasses import dataclass, field
from typing import Any, Self

from faceage.errors import require
from faceage.stats.formulas import parse

FORMULAS = {
    "B_T": "lapse",
    "C_GR": "lapse * (gender + race)",
    "Q_T": "lapse * enroll_quality * probe_quality",
    "A_T": "lapse * center(enroll_age)",
}
COVERAGES = (0.95, 0.99)


class _RemembersGiven:
    def __new__(cls, *values: Any, **named: Any) -> Self:
        settings = super().__new__(cls)
        positional = list(inspect.signature(cls).parameters)[: len(values)]
        vars(settings)["_given"] = [*positional, *named]
        return settings

    def given(self) -> dict[str, Any]:
        """The settings that were passed, as opposed to those left at their defaults."""
        return {name: getattr(self, name) for name in vars(self)["_given"]}


@dataclass(frozen=True)
class Analysis(_RemembersGiven):
    """The first FMR leads the report. `models` adds formulas, by name, to the built-in ones."""

    fmr: list[float] = field(default_factory=lambda: [1e-3, 1e-4])
    max_fnmr: float = 0.05
    fpir: float = 0.01
    bootstrap: int = 1000
    min_group: int = 5
    models: dict[str, str] = field(default_factory=dict)
    quality_random_effects: bool = False
    identification: bool = True

    def __post_init__(self) -> None:
        require(
            self.fmr and len(set(self.fmr)) == len(self.fmr),
            "analysis.fmr must list one or more different rates, such as [1e-3,1e-4].",
        )
        rates = {"fmr": self.fmr, "max_fnmr": [self.max_fnmr], "fpir": [self.fpir]}
        for key, values in rates.items():
            require(
                all(0 < value < 1 for value in values),
                f"analysis.{key} must lie between 0 and 1: 0.1% is written 0.001.",
            )
        require(
            self.bootstrap == 0 or 2 <= self.bootstrap <= 100_000,
            "analysis.bootstrap must be from 2 to 100,000, or 0 for no intervals.",
        )
        for name, formula in self.models.items():
            parse(formula)
            require(name not in FORMULAS, f"analysis.models.{name} is built in. Use another name.")
            require(name.isidentifier(), f"A model's name is letters, digits and _, not {name!r}.")
