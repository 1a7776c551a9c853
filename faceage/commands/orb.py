"""`faceage orb`: the own-race-bias experiment and its controls."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from faceage.datasets.dataset import Source, copies, with_statuses
from faceage.errors import require
from faceage.extraction.extractor import Extractor, Faces, Loader
from faceage.faces.decode import stop_if_most_fail
from faceage.own_race.design import OrbDesign, make_draws, rows_used, select, shuffled, sizes
from faceage.own_race.findings import findings
from faceage.own_race.page import Context, results, write_experiment
from faceage.own_race.searches import Vectors, search, trained_spaces
from faceage.progress import Stopwatch
from faceage.results import Report, Run, write_results, writing
from faceage.settings import describe
from faceage.storage.cache import Cache
from faceage.storage.output import claimed


def orb(
    data: Source,
    *,
    orb: OrbDesign = OrbDesign(),
    report: Report = Report(),
    faces: Faces = Faces(),
    loader: Loader = Loader(),
    out: Path | None = None,
    cache: Path | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Run:
    """Run Ricanek et al.'s own-race-bias experiment with its controls, and write its run folder."""
    config = describe(dict(locals()))
    store, stopwatch = Cache.at(cache), Stopwatch()
    require(not report.bob, "faceage orb exports no scores. Use faceage evaluate matcher=orb.")
    require(seed >= 0, "seed cannot be negative.")
    with claimed(out, "orb") as output:
        with stopwatch("data"):
            extractor = Extractor(data.load(store), store, faces, loader, device)
            dataset = extractor.dataset
            select(dataset.images, orb)  # too few subjects are refused before detection
        with stopwatch("faces"):
            status = pd.Series(extractor.run().faces["status"], dataset.images.index)
            stop_if_most_fail(Counter(status))
            repeats = copies(dataset.images, extractor.images["digest"].where(status == "ok"))
            status = with_statuses(status, faults := [*repeats, *dataset.faults])
            pool = select(dataset.images, orb, status != "ok")
            images = shuffled(pool.images, seed) if orb.shuffle_labels else pool.images
            draws = make_draws(images, orb, seed)
            vectors = _vectors(extractor, rows_used(draws), orb)
        with stopwatch("searches"):
            searches = search(images, vectors, draws, orb)
        with stopwatch("analysis"):
            found = findings(searches, orb)

        with writing(output, config | {"device": extractor.device}) as draft:
            with stopwatch("report"):
                tested = searches.probes.groupby("group")["subject"].nunique()
                shown = report.faces or dataset.synthetic
                context = Context(
                    orb,
                    dataset.name,
                    dataset.synthetic,
                    faces,
                    sizes(images).assign(tested=tested),
                    pool.table(),
                    int((status != "ok").sum()),
                    trained_spaces(draws[0], vectors, orb.components) if shown else [],
                )
                summary = write_experiment(found, context, draft)
                table = dataset.images[["path", "subject"]].assign(status=status)
                table.assign(left_out=pool.reasons()).to_parquet(
                    draft / "images.parquet", index=False
                )
            write_results(results(found, context) | {"seconds": stopwatch.seconds}, draft)
        return Run(
            output.folder, [*summary, *dataset.cautions(), *(fault.counted() for fault in faults)]
        )


def _vectors(extractor: Extractor, rows: pd.Index, design: OrbDesign) -> Vectors:
    pixels = design.pixels.vectors(extractor.crops(design.crop, rows))
    return lambda wanted: pixels[np.searchsorted(rows, wanted)]
