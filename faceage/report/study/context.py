"""What a study's report says about where the scores came from."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from faceage.matchers.contract import Card


@dataclass(frozen=True)
class Context:
    """Only `matcher` and `data` are known of a vendor's scores."""

    matcher: Card
    data: str
    synthetic: bool = False
    names_subjects: bool = field(default=True, kw_only=True)  # or each score counts as a subject
    images: pd.DataFrame | None = None  # those studied
    selection: pd.DataFrame = field(default_factory=pd.DataFrame)  # what each rule removed
    statuses: dict[str, int] = field(default_factory=dict)  # of the images or scores that failed
    methods: list[str] = field(default_factory=list)  # sentences on how the scores were made
    cautions: list[str] = field(default_factory=list)
    photographs: Callable[[list[str]], np.ndarray] | None = None  # paths to crops, if to be shown
    faults: pd.DataFrame | None = None  # a line for each fault of each manifest row
    mislabeled: pd.DataFrame | None = None  # the images that are likely of someone else
