"""What the own-race-bias page says besides its findings."""

from dataclasses import dataclass

import pandas as pd

from faceage.extraction.settings import Faces
from faceage.matchers.subspace import Subspace
from faceage.own_race.settings import OrbDesign


@dataclass(frozen=True)
class Context:
    """`sizes` has `images`, `subjects`, `testable` and `tested`, indexed by group."""

    design: OrbDesign
    data: str
    synthetic: bool
    faces: Faces
    sizes: pd.DataFrame
    selection: pd.DataFrame
    failed_images: int
    spaces: list[Subspace]  # each group's and the blended one; empty if no face may be shown

    @property
    def pooled_gallery(self) -> int:
        return len(self.sizes) * self.design.test_subjects
