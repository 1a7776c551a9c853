"""`faceage benchmark`: check a matcher against its published figure on a pair list."""

from pathlib import Path
from typing import cast

import numpy as np

from faceage.benchmark.page import write_benchmark
from faceage.benchmark.pairs import PairList, read_pairs
from faceage.benchmark.tenfold import tenfold
from faceage.errors import require
from faceage.extraction.acquisition import Acquired, acquire
from faceage.extraction.extractor import Extractor, Faces, Loader
from faceage.faces.decode import explain_failures
from faceage.matchers.contract import ImageMatcher, Matcher
from faceage.matchers.trainable import TrainableMatcher
from faceage.page.numbers import plural
from faceage.progress import Stopwatch
from faceage.quality.measures import Quality
from faceage.results import Run, write_results, writing
from faceage.scores.scorer import scorer
from faceage.settings import describe
from faceage.storage.cache import Cache
from faceage.storage.output import claimed

FMR = [1e-2, 1e-3]
NAMING = "Add the columns subject_a and subject_b, or keep each subject's images in one folder."


def benchmark(
    pairs: Path,
    matcher: Matcher,
    *,
    images: Path | None = None,
    population: str | None = None,
    fmr: list[float] = FMR,
    faces: Faces = Faces(),
    loader: Loader = Loader(),
    train_share: float = 0.3,
    training_ids: str | None = None,
    out: Path | None = None,
    cache: Path | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Run:
    """Measure ten-fold accuracy and TAR at FMR, and write the run folder."""
    config = describe(dict(locals()))
    store, stopwatch = Cache.at(cache), Stopwatch()
    require(fmr and all(0 < rate < 1 for rate in fmr), "fmr must list rates between 0 and 1.")
    with claimed(out, "benchmark") as output:
        listed = read_pairs(pairs, images, population)
        _require_suitable(matcher, listed)
        with stopwatch("templates"):
            extractor = Extractor(listed.dataset, store, faces, loader, device)
            acquired = acquire(
                extractor, matcher, Quality("none"), train_share, seed, training_ids=training_ids
            )
        with stopwatch("scores"):
            positions = listed.positions()
            trained_on = acquired.training.to_numpy()[positions].any(axis=0)
            require(
                not trained_on.all(), "Every pair shows a subject that the matcher was trained on."
            )
            kept = listed.pairs[~trained_on].assign(
                score=_scores(acquired, positions[:, ~trained_on])
            )
            require(kept["score"].notna().any(), f"No pair has a score. {_failures(acquired)}")
        with stopwatch("analysis"):
            found = tenfold(kept, fmr, seed)

        with writing(output, config | acquired.config()) as draft:
            with stopwatch("report"):
                cautions = _cautions(acquired, listed, int(trained_on.sum()))
                crops = cast(ImageMatcher, acquired.matcher).input_form(faces.cropped)
                summary = write_benchmark(found, acquired.matcher.card(), crops, cautions, draft)
                table = listed.pairs.join(found.pairs[["score"]]).assign(trained_on=trained_on)
                table["correct"] = found.pairs["correct"].astype("boolean")
                table.to_parquet(draft / "pairs.parquet", index=False)
                acquired.table().to_parquet(draft / "images.parquet", index=False)
            counts = {
                "images": acquired.statuses["ok"],
                "failed_images": len(acquired.images) - acquired.statuses["ok"],
                "genuine": kept["same"].sum(),
                "impostor": (~kept["same"]).sum(),
                "failed_pairs": kept["score"].isna().sum(),
                "trained_on_pairs": trained_on.sum(),
            }
            results = {"counts": counts, "accuracy": found.accuracy, "folds": found.folds}
            results |= {"operating_points": found.operating_points, "seconds": stopwatch.seconds}
            write_results(results, draft)
        return Run(output.folder, summary)


def _require_suitable(matcher: Matcher, listed: PairList) -> None:
    require(isinstance(matcher, ImageMatcher), "benchmark needs a matcher that reads images.")
    unfitted = isinstance(matcher, TrainableMatcher) and matcher.weights is None
    require(
        listed.named or not unfitted,
        "This matcher must be trained first, and the list does not say who is in each image, so "
        f"no subjects can be set aside. {NAMING} Or pass matcher.weights=FOLDER.",
    )


def _scores(acquired: Acquired, positions: np.ndarray) -> np.ndarray:
    """Each pair's score with its first image as the reference, or NaN if it has none."""
    usable = (acquired.images["status"] == "ok").to_numpy()
    block = scorer(acquired.matcher, acquired.templates).block
    scores = np.full(positions.shape[1], np.nan, np.float32)
    for at in np.flatnonzero(usable[positions].all(axis=0)):
        scores[at] = block(*positions[:, at, None]).item()
    return np.where(np.isfinite(scores), scores, np.nan)


def _failures(acquired: Acquired) -> str:
    where = "images=FOLDER, or else to the pair list's folder"
    return explain_failures(acquired.statuses).replace("the manifest's folder", where)


def _cautions(acquired: Acquired, listed: PairList, trained_on: int) -> list[str]:
    cautions = [_failures(acquired)]
    if trained_on:
        cautions.append(
            f"Left out: {plural(trained_on, 'pair')} with a subject that the matcher was trained "
            "on. So this is not the figure for the whole list."
        )
    if isinstance(acquired.matcher, TrainableMatcher) and not listed.named:
        cautions.append(
            "The list does not say who is in each image, so a training subject is recognized only "
            f"by a photograph used in training. {NAMING}"
        )
    return list(filter(None, cautions))
