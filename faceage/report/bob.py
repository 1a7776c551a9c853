"""Export every genuine and impostor score in bob.bio's CSV format."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from faceage.data.dataset import GROUPS
from faceage.errors import require
from faceage.report.export import inert
from faceage.scoring.genuine import pair_rows
from faceage.scoring.pairs import AllPairs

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
