"""The synthetic cohort as a data set: `data=synthetic`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
from PIL import Image
from pydantic import NonNegativeInt, PositiveInt

from faceage.datasets.dataset import Dataset, Population
from faceage.datasets.manifest import Manifest
from faceage.progress import working
from faceage.settings import settings
from faceage.storage.atomic import shared_folder
from faceage.storage.cache import Cache, cached_folder
from faceage.synthetic.cohort import sittings
from faceage.synthetic.drawing import photograph

COLUMNS = ["subject", "date", "birth_date", "gender", "race", "quality"]


@settings("data")
class Synthetic:
    """The built-in cohort of drawn faces, which age. It needs no download.

    Args:
        subjects: How many people to draw, each with 5 to 9 photographs over 6 to 16 years.
        seed: Chooses the people. A larger cohort with the same seed extends a smaller one.
        path: A folder in which to keep the drawings and their manifest; by default, the cache.

    Example:
        >>> faceage.check(faceage.Synthetic(6)).statistics["All"]["Subjects"].item()
        6.0
    """

    subjects: PositiveInt = 200
    seed: NonNegativeInt = 0
    path: str | Path | None = None

    def load(self, cache: Cache) -> Dataset:
        """Draw the faces, unless they are there already, and read their manifest."""
        if self.path:
            folder = Path(self.path).expanduser() / f"{self.subjects}-subjects-seed-{self.seed}"
            if not folder.is_dir():
                with shared_folder(folder) as draft:
                    self._draw(draft)
        else:
            folder = cached_folder(cache.entry("synthetic", self.subjects, self.seed), self._draw)
        dataset = Manifest(folder / "manifest.csv").load(cache)
        population = Population(f"synthetic {self.seed}", "layout")
        return replace(dataset, name="the synthetic cohort", population=population, synthetic=True)

    def _draw(self, folder: Path) -> None:
        cohort = sittings(self.subjects, self.seed)
        paths = [f"{sitting.subject}_{sitting.date}.jpg" for sitting in cohort]
        with working("Drawing faces", len(cohort)) as advance, ThreadPoolExecutor(2) as pool:
            for path, pixels in zip(paths, pool.map(photograph, cohort), strict=True):
                Image.fromarray(pixels).save(folder / path, quality=92)
                advance(1)
        columns = {name: [getattr(sitting, name) for sitting in cohort] for name in COLUMNS}
        pd.DataFrame({"path": paths, **columns}).to_csv(folder / "manifest.csv", index=False)
