"""Export every genuine and impostor score in bob.bio's CSV format."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from faceage.datasets.dataset import GROUPS
from faceage.errors import require
from faceage.page.blocks import inert
from faceage.scores.genuine import pair_rows
from faceage.scores.impostors import Impostors
from faceage.scores.pairs import AllPairs
from faceage.scores.tail import ScoreCounts, SubjectCounts, Tail

MOST_SCORES = 4000


def save_impostors(impostors: Impostors, fmrs: list[float], path: Path) -> None:
    """The thresholds for these FMRs stay exact. The groups' tails are not kept."""
    tally, counts = impostors.tail.tally, impostors.tail.by_subject
    exact = [threshold for fmr in fmrs if (threshold := tally.threshold(fmr)) is not None]
    parts = {
        "tail": _thinned(tally, exact),
        "sample": _thinned(impostors.sample, []),
        "by_subject": counts,
    }
    arrays = {
        f"{name}.{key}": value
        for name, part in parts.items()
        if part
        for key, value in vars(part).items()
    }
    if impostors.subjects is not None:
        arrays["subjects"] = impostors.subjects.to_numpy(str)
    np.savez_compressed(path, **arrays)


def load_impostors(path: Path) -> Impostors:
    with np.load(path) as file:

        def part(name: str) -> dict:
            return {
                key.partition(".")[2]: file[key][()] for key in file if key.startswith(f"{name}.")
            }

        known = "subjects" in file
        tail = Tail(
            ScoreCounts(**part("tail")), SubjectCounts(**part("by_subject")) if known else None
        )
        return Impostors(
            tail, {}, ScoreCounts(**part("sample")), pd.Index(file["subjects"]) if known else None
        )


def _thinned(tally: ScoreCounts, kept: list[float]) -> ScoreCounts:
    """Scores at ranks in equal ratios, so the rarest are all there."""
    ranks = np.geomspace(1, len(tally.scores), MOST_SCORES).round().astype(int)
    at = np.union1d(len(tally.scores) - ranks, np.searchsorted(tally.scores, kept))
    return ScoreCounts(tally.scores[at], tally.at_least[at], tally.total)


MOST_PAIRS = 50_000_000
ROWS_AT_ONCE = 1 << 18


def require_exportable(pairs: AllPairs) -> None:
    require(
        pairs.pairs <= MOST_PAIRS,
        f"report.bob writes up to {MOST_PAIRS:,} impostor pairs, and this study has "
        f"{pairs.pairs:,}.",
    )


def write_bob(images: pd.DataFrame, genuine: pd.DataFrame, pairs: AllPairs, path: Path) -> None:
    """A row per comparison, with the subject, path, time and groups of both its images."""
    known = images.reindex(columns=["subject", "path", "date", "age", *GROUPS]).dropna(
        axis=1, how="all"
    )
    known = inert(known.rename(columns={"subject": "subject_id", "path": "key"}).astype("str"))
    metadata = pa.Table.from_pandas(known, preserve_index=False)

    def rows(scores: np.ndarray, references: np.ndarray, probes: np.ndarray) -> pa.Table:
        columns = {
            f"{side}_{name}": metadata[name].take(positions)
            for side, positions in (("probe", probes), ("bio_ref", references))
            for name in metadata.column_names
        }
        return pa.table(columns | {"score": scores.astype(float)})

    first = rows(genuine["score"].to_numpy(), *pair_rows(images["subject"]))
    with csv.CSVWriter(path, first.schema) as file:
        file.write_table(first)
        for block in pairs.images_above(-np.inf):
            for at in range(0, len(block[0]), ROWS_AT_ONCE):
                file.write_table(rows(*(part[at : at + ROWS_AT_ONCE] for part in block)))
