"""A benchmark's labeled pairs: reading LFW's `pairs.txt` or a table, and scoring them."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from faceage.datasets.dataset import Dataset, Population, Status
from faceage.errors import require
from faceage.extraction.acquisition import Acquired
from faceage.faces.decode import explain_failures
from faceage.matchers.contract import ImageMatcher, Matcher
from faceage.matchers.trainable import TrainableMatcher
from faceage.scores.scorer import scorer
from faceage.tables.cells import InputTable
from faceage.tables.sheets import TABLES, open_sheet

FOLDS = 10  # as in LFW
PATHS, SUBJECTS = ["path_a", "path_b"], ["subject_a", "subject_b"]
LABELS = {"1": True, "true": True, "0": False, "false": False}
NAMING = "Add the columns subject_a and subject_b, or keep each subject's images in one folder."


@dataclass(frozen=True)
class PairList:
    """`pairs` has `PATHS`, `SUBJECTS`, `same` and `fold`; `dataset` has each image once."""

    pairs: pd.DataFrame
    dataset: Dataset
    named: bool  # if not, a subject is only a group of images that genuine pairs connect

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
        return self.pairs.assign(score=scores, trained_on=trained_on)


def failures(images: pd.DataFrame) -> str:
    """How many of a list's images failed, why, and what to do. Empty if none did."""
    where = "images=FOLDER, or else to the pair list's folder"
    return explain_failures(Counter(images["status"])).replace("the manifest's folder", where)


def read_pairs(
    file: str | Path, images: str | Path | None = None, population: str | None = None
) -> PairList:
    """Read a list whose paths are relative to `images`, or else to the file."""
    file = Path(file).expanduser()
    root = Path(images).expanduser() if images else file.parent
    if file.suffix.lower() in TABLES:
        sheet = open_sheet(file, [*PATHS, *SUBJECTS, "same", "fold"])
        table = sheet.table(sheet.whole())
    else:
        table = _read_lfw(file)
    require(root.is_dir(), f"images={images} is not a folder.")
    table.need(*PATHS, "same", *table.cells.columns.intersection(["fold"]))
    if set(SUBJECTS) & set(table.cells):
        table.need(*SUBJECTS)
    cells = table.cells
    cells[PATHS] = cells[PATHS].assign(**{side: table.paths(side) for side in PATHS})
    same = cells["same"].str.lower().str.removesuffix(".0").map(LABELS)
    table.reject(same.isna() & cells["same"].notna(), "same is not 1, 0, true or false", "same")
    table.reject(cells["path_a"] == cells["path_b"], "an image is paired with itself", "path_a")
    table.finish()

    pairs = cells[PATHS].assign(same=same.astype(bool))
    require(pairs["same"].nunique() == 2, f"{file} needs both genuine and impostor pairs.")
    pairs["fold"] = cells["fold"] if "fold" in cells else _default_folds(pairs["same"])
    require(pairs["fold"].nunique() >= 2, f"{file} needs at least 2 folds.")
    subjects, named = _subjects(table, pairs)
    pairs[SUBJECTS] = np.column_stack([pairs[side].map(subjects) for side in PATHS])
    rows = subjects.rename_axis("path").reset_index(name="subject").assign(date=pd.NaT, age=np.nan)
    # IDs that were made up here are nobody else's.
    people = Population.of(population, root) if named else Population("an unnamed pair list")
    dataset = Dataset(rows, root, "the pair list", people, prescribed=True)
    return PairList(pairs, dataset, named)


def _read_lfw(file: Path) -> InputTable:
    """After `FOLDS PAIRS` or `PAIRS` come the lines `NAME I J` and `NAME I OTHER J`."""
    require(file.is_file(), f"pairs={file} is not a file.")
    text = file.read_bytes().decode("utf-8-sig", errors="replace")
    lines = [(at, line.split()) for at, line in enumerate(text.splitlines(), 1) if line.strip()]
    header = lines.pop(0)[1] if lines else []
    require(
        len(header) in (1, 2) and all(map(str.isdecimal, header)),
        f"{file} does not start with its numbers of folds and pairs, as LFW's pairs.txt does. "
        "A table with the columns path_a, path_b and same must be named .csv, .xlsx or .parquet.",
    )
    folds, per_fold = int(header[0]) if len(header) == 2 else 1, 2 * int(header[-1])
    require(
        len(lines) == folds * per_fold > 0,
        f"{file} announces {folds * per_fold:,} pairs, and has {len(lines):,}.",
    )
    rows = pd.DataFrame([_lfw_pair(words) for _, words in lines], [at for at, _ in lines])
    if folds > 1:
        rows["fold"] = np.arange(len(rows)) // per_fold
    table = InputTable(rows, str(file))
    table.reject(~rows["formed"], "it is neither NAME I J nor NAME I OTHER J")
    table.finish()
    return table


def _lfw_pair(words: list[str]) -> dict[str, object]:
    same = len(words) == 3
    names, numbers = ([words[0]] * 2, words[1:]) if same else (words[::2], words[1::2])
    if len(words) not in (3, 4) or not all(map(str.isdecimal, numbers)):
        return {"formed": False}
    paths = [f"{name}/{name}_{int(n):04d}.jpg" for name, n in zip(names, numbers, strict=True)]
    return dict(zip(PATHS + SUBJECTS, paths + names, strict=True), same=same, formed=True)


def _default_folds(same: pd.Series) -> pd.Series:
    """Cut each kind of pair into tenths, in order. In LFW's order these are LFW's folds."""
    kinds = same.groupby(same)
    return (kinds.cumcount() * FOLDS // kinds.transform("size")).astype("str")


def _subjects(table: InputTable, pairs: pd.DataFrame) -> tuple[pd.Series, bool]:
    """The subject of each path: from its column, else its folder if that fits every label."""
    declared = SUBJECTS[0] in table.cells
    names = table.cells[SUBJECTS] if declared else pairs[PATHS].map(lambda p: Path(p).parent.name)
    flat = pd.Series(names.to_numpy().ravel(), pairs[PATHS].to_numpy().ravel(), "str")
    subjects = flat.groupby(level=0).first()
    contradicted = (names.iloc[:, 0] == names.iloc[:, 1]) != pairs["same"]
    if declared:
        changed = (flat.to_numpy() != subjects[flat.index].to_numpy()).reshape(-1, 2).any(axis=1)
        table.reject(pd.Series(changed, pairs.index), "an image has another subject elsewhere")
        table.reject(contradicted, "the label disagrees with the two subjects")
        table.finish()
    if not contradicted.any():
        return subjects, True
    links = [subjects.index.get_indexer(pairs[side][pairs["same"]]) for side in PATHS]
    graph = coo_array((np.ones(len(links[0])), tuple(links)), shape=(len(subjects),) * 2)
    groups = connected_components(graph, directed=False)[1]
    return pd.Series([f"group {group}" for group in groups], subjects.index), False
