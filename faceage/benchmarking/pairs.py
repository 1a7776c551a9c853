"""A benchmark's labeled pairs: checking them, finding who is in each image, and scoring them."""

import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from faceage.benchmarking.lists import PATHS, SUBJECTS, count_files, parts_in_order, read_list
from faceage.benchmarking.packed import FOLDS, unpack
from faceage.datasets.dataset import Dataset, Population, Status
from faceage.errors import FaceageError, require
from faceage.extraction.acquisition import Acquired
from faceage.faces.decode import explain_failures
from faceage.matchers.contract import ImageMatcher, Matcher
from faceage.matchers.trainable import TrainableMatcher
from faceage.scores.alike import stop_if_alike
from faceage.scores.scorer import scorer
from faceage.scores.tail import ScoreCounts
from faceage.storage.cache import Cache
from faceage.tables import Reading
from faceage.tables.cells import InputTable

NAMES_IN_PATHS = [
    r"([^/]+)/[^/]+$",  # the folder
    r"([^/]+)_\d+\.\w+$",  # Ada_Byron_0001.jpg, as in LFW, CALFW and CPLFW
    r"(?:^|/)\d+_([^/]+?) *_\d+_[fm]\.\w+$",  # 11706_AdaByron_31_f.jpg, as in AgeDB
]
FOLDERS_SEARCHED = 2000
NAMING = (
    "To name the subjects, use a table with the columns subject_a and subject_b, or keep each "
    "subject's images in one folder."
)


@dataclass(frozen=True)
class PairList:
    """`pairs` has `PATHS`, `SUBJECTS`, `same` and `fold`; `dataset` has each image once."""

    pairs: pd.DataFrame
    dataset: Dataset
    named: bool  # if not, a subject is only a group of images that genuine pairs connect
    packed: bool  # it is a `.bin`, which holds its images

    def positions(self) -> np.ndarray:
        """Where each pair's two images are in the data set, as (2, pairs)."""
        paths = pd.Index(self.dataset.images["path"])
        return np.array([paths.get_indexer(self.pairs[side]) for side in PATHS])

    def require_suitable(self, matcher: Matcher) -> None:
        """Refuse a matcher that reads no images, or that must be trained on unnamed subjects."""
        require(isinstance(matcher, ImageMatcher), "benchmark needs a matcher that reads images.")
        require(
            self.named or not (isinstance(matcher, TrainableMatcher) and matcher.weights is None),
            "This matcher must be trained first, and the list does not say who is in each image, "
            f"so no subjects can be set aside. {NAMING} Or pass matcher.weights=FOLDER.",
        )

    def require_images(self) -> None:
        """Stop if most of the files are missing, and name a folder nearby that has them."""
        root, paths = self.dataset.root, self.dataset.images["path"]
        missing = paths[[not file.is_file() for file in self.dataset.files()]]
        if len(missing) <= len(paths) / 2:
            return
        inside = [*root.glob("*/"), *root.glob("*/*/")][:FOLDERS_SEARCHED]
        found = [folder for folder in [*inside, root.parent] if count_files(folder, missing[:5])]
        options = [shlex.quote(f"images={folder}") for folder in found[:5]] or ["images=FOLDER"]
        raise FaceageError(
            f"{len(missing):,} of the list's {len(paths):,} images are missing, such as "
            f"{root / missing.iloc[0]}. Name the folder that its paths are relative to: "
            f"{' or '.join(options)}"
        )

    def scored(self, acquired: Acquired) -> pd.DataFrame:
        """The pairs with `score` and `trained_on`. A pair's first image is the reference.

        The score is NaN if an image failed, or shows a subject that the matcher was trained on.
        """
        positions = self.positions()
        trained_on = acquired.training.to_numpy()[positions].any(axis=0)
        require(not trained_on.all(), "Every pair shows a subject that the matcher was trained on.")
        usable = (acquired.images["status"] == Status.OK).to_numpy()[positions].all(axis=0)
        block = scorer(acquired.matcher, acquired.templates).block
        scores = np.full(len(self.pairs), np.nan, np.float32)
        for pair in np.flatnonzero(usable & ~trained_on):
            scores[pair] = block(*positions[:, pair, None]).item()
        scores[np.isinf(scores)] = np.nan
        require(np.isfinite(scores).any(), f"No pair has a score. {failures(acquired.images)}")
        same = self.pairs["same"].to_numpy(bool)
        stop_if_alike(scores[same], ScoreCounts.of(scores[~same & np.isfinite(scores)]))
        return self.pairs.assign(score=scores, trained_on=trained_on)


def failures(images: pd.DataFrame) -> str:
    """How many of a list's images failed, why, and what to do. Empty if none did."""
    where = "images=FOLDER, or else to the pair list's folder"
    return explain_failures(Counter(images["status"])).replace("the manifest's folder", where)


def read_pairs(
    source: str | Path | pd.DataFrame,
    images: str | Path | None = None,
    population: str | None = None,
    reading: Reading = Reading(),
    cache: Cache | None = None,
) -> PairList:
    """Read a list whose paths are relative to `images`, or else to the file."""
    folder, packed = Path(), False
    if not isinstance(source, pd.DataFrame):
        source = Path(source).expanduser()
        require(source.is_file(), f"pairs={source} is not a file.")
        folder, packed = source.parent, source.suffix.lower() == ".bin"
    if packed and isinstance(source, Path):
        require(not images, f"{source} holds its own images, so leave out images={images}.")
        table, root = unpack(source, cache or Cache.at(None))
    else:
        root = Path(images).expanduser() if images else folder
        require(root.is_dir(), f"images={images} is not a folder.")
        table = read_list(source, root, reading)
    pairs = _pairs(table, may_repeat=packed)
    subjects, named = _subjects(table, pairs)
    pairs[SUBJECTS] = np.column_stack([pairs[side].map(subjects) for side in PATHS])
    rows = subjects.rename_axis("path").reset_index(name="subject").assign(date=pd.NaT, age=np.nan)
    # IDs that were made up here are nobody else's.
    people = Population.of(population, root) if named else Population("an unnamed pair list")
    dataset = Dataset(rows, root, "the pair list", people, prescribed=True)
    return PairList(pairs, dataset, named, packed)


def _pairs(table: InputTable, may_repeat: bool) -> pd.DataFrame:
    """`PATHS`, `same` and `fold`. Only if it `may_repeat` can a pair have one image twice."""
    table.need(*PATHS, "same", *table.cells.columns.intersection(["fold"]))
    if set(SUBJECTS) & set(table.cells):
        table.need(*SUBJECTS)
    cells = table.cells
    cells[PATHS] = cells[PATHS].assign(**{side: table.paths(side) for side in PATHS})
    same = table.pair_marks("same")
    if not may_repeat:
        table.reject(cells["path_a"] == cells["path_b"], "an image is paired with itself", "path_a")
    table.finish()

    pairs = cells[PATHS].assign(same=same)
    require(pairs["same"].nunique() == 2, f"{table.source} needs both genuine and impostor pairs.")
    pairs["fold"] = cells.get("fold", parts_in_order(pairs["same"], FOLDS).astype("str"))
    require(pairs["fold"].nunique() >= 2, f"{table.source} needs at least 2 folds.")
    return pairs


def _subjects(table: InputTable, pairs: pd.DataFrame) -> tuple[pd.Series, bool]:
    """The subject of each path, and whether it has a name.

    That is from its column, or else from the first of `NAMES_IN_PATHS` that fits every label.
    """
    paths = pairs[PATHS].to_numpy().ravel()
    if SUBJECTS[0] in table.cells:
        names = pd.Series(table.cells[SUBJECTS].to_numpy().ravel(), paths, "str")
        subjects = names.groupby(level=0).first()
        changed = (names.to_numpy() != subjects[paths].to_numpy()).reshape(-1, 2).any(axis=1)
        table.reject(pd.Series(changed, pairs.index), "an image has another subject elsewhere")
        table.reject(_contradicted(pairs, names), "the label disagrees with the two subjects")
        table.finish()
        return subjects, True
    for pattern in NAMES_IN_PATHS:
        names = pd.Series(paths, paths, "str").str.extract(pattern, expand=False).fillna("")
        subjects, contradicted = names.groupby(level=0).first(), _contradicted(pairs, names)
        if not contradicted.any() and (names != "").all():
            return subjects, True
        require(
            not contradicted.all(),
            f"In {table.source}, every label is the opposite of what the paths say. A genuine pair "
            "must have 1, and an impostor pair 0.",
        )
    links = [subjects.index.get_indexer(pairs[side][pairs["same"]]) for side in PATHS]
    graph = coo_array((np.ones(len(links[0])), tuple(links)), shape=(len(subjects),) * 2)
    groups = connected_components(graph, directed=False)[1]
    return pd.Series([f"group {group}" for group in groups], subjects.index), False


def _contradicted(pairs: pd.DataFrame, names: pd.Series) -> pd.Series:
    """The pairs whose label disagrees with their two names, which are one after the other."""
    first, second = names.to_numpy().reshape(-1, 2).T
    return pairs["same"] != (first == second)
