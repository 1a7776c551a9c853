"""Remember whom a matcher was trained on, as hashes, and recognize them in other data."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from faceage.data.dataset import Population
from faceage.errors import require
from faceage.storage.digests import settings_digest

SHORT = 20  # hex digits of a remembered digest
ANY_POPULATION = ""
ANSWERS = ["same", "different"]  # of `training_ids`


def remember(images: pd.DataFrame, population: Population) -> dict[str, Any]:
    """The entries of a saved matcher's record that `TrainingSubjects` reads."""
    subjects = images["subject"].drop_duplicates()
    return {
        "subjects": sorted(_digests(subjects, population.name)),
        "ids": sorted(_digests(subjects, ANY_POPULATION)),
        "population_from": population.origin,
        "images": sorted(set(images["digest"].str[:SHORT])),
    }


@dataclass(frozen=True)
class TrainingSubjects:
    """Those of the matcher that is saved in `folder` with this `record`."""

    record: dict[str, Any]
    folder: Path

    def among(self, images: pd.DataFrame, population: Population, answer: str | None) -> pd.Series:
        """Mark every image of a training subject.

        One shared photograph gives a subject away. A shared ID does if the IDs mean the same
        people in both data sets, which the user's `answer` may say. If nothing says, this raises.
        """
        subjects = images["subject"]
        shared_photograph = images["digest"].str[:SHORT].isin(self.record["images"])
        by_photograph = shared_photograph.groupby(subjects).transform("any")
        same_population = _digests(subjects, population.name).isin(self.record["subjects"])
        by_id = same_population | self._has_id(subjects)
        if answer:
            return by_photograph | by_id if answer == "same" else by_photograph
        if same_population.any():
            return by_photograph | by_id
        if self._is_named_apart(population):
            return by_photograph
        if (by_id & by_photograph).any():  # one ID with one photograph in both: the IDs are shared
            return by_photograph | by_id
        shared = sorted(subjects[by_id].unique())
        require(
            not shared,
            f"The matcher was trained on {len(shared):,} of these subject IDs "
            f"({', '.join(shared[:3])}{', ...' if len(shared) > 3 else ''}), and nothing says "
            "whether they are the same people. If they are, pass training_ids=same to leave them "
            "out. If the IDs only coincide, pass training_ids=different.",
        )
        return by_photograph

    def _is_named_apart(self, population: Population) -> bool:
        """Whether another name for the population means other people. A folder says nothing."""
        if population.origin == "layout":
            return self.record.get("population_from") != "folder"
        return population.origin == "user"

    def _has_id(self, subjects: pd.Series) -> pd.Series:
        """Mark the IDs that were trained on, in whatever population."""
        if "ids" in self.record:
            return _digests(subjects, ANY_POPULATION).isin(self.record["ids"])
        marks = pd.Series(False, subjects.index)
        for name in self._possible_populations():
            marks |= _digests(subjects, name).isin(self.record["subjects"])
        return marks

    def _possible_populations(self) -> set[str]:
        """Release 0.1.0 hashed each ID only with its population, which `config.yaml` lets us find.

        A relative path there is tried from the working folder, and from each above the matcher.
        """
        for folder in (self.folder, self.folder.parent):  # a CNN's `last` is one level down
            with suppress(OSError, yaml.YAMLError, KeyError, TypeError):
                data = yaml.safe_load((folder / "config.yaml").read_bytes())["data"]
                path = Path(data.get("path") or data.get("root") or "").expanduser()
                places = [(base / path).resolve() for base in (Path(), *folder.resolve().parents)]
                names = [data.get("population"), data["_target_"].rpartition(".")[2].lower()]
                return set(map(str, [*names, *places, *(place.parent for place in places)]))
        return set()


def _digests(subjects: pd.Series, population: str) -> pd.Series:
    return subjects.map({s: settings_digest(population, s)[:SHORT] for s in subjects.unique()})
