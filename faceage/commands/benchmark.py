"""`faceage benchmark`: check a matcher against its published figure on a pair list."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, cast

import pandas as pd
from pydantic import Field

from faceage.benchmarking.aligned import has_insightface_sizes, with_template_eyes
from faceage.benchmarking.pairs import read_pairs
from faceage.benchmarking.result import Benchmark, cross_validate, operating_points
from faceage.errors import require
from faceage.extraction.acquisition import TrainingIds, acquire
from faceage.extraction.extractor import Extractor, Faces, Loader
from faceage.matchers.contract import ImageMatcher, Matcher
from faceage.matchers.trainable import TrainableMatcher
from faceage.quality.measures import Quality
from faceage.results import Run, new_run
from faceage.settings import Rate, Seed, checked, checks_arguments
from faceage.storage.cache import Cache
from faceage.tables import Reading

FMR = [1e-2, 1e-3]
NO_DETECTOR = "The images were taken to be on ArcFace's template already, so no detector ran."


@checks_arguments
def benchmark(
    pairs: str | Path | pd.DataFrame,
    matcher: Matcher,
    *,
    images: str | Path | None = None,
    aligned: bool | None = None,
    data: Reading = Reading(),
    population: str | None = None,
    fmr: list[float] = FMR,
    faces: Faces = Faces(),
    loader: Loader = Loader(),
    train_share: float = 0.3,
    training_ids: TrainingIds = None,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    seed: Seed = 0,
    device: str = "auto",
) -> Run[Benchmark]:
    """Measure a matcher's ten-fold accuracy, and its true accept rate (TAR), on a pair list.

    Args:
        pairs: A list such as LFW's or CALFW's, InsightFace's .bin, or a table with path_a, path_b,
            same and optionally fold.
        images: The folder that the paths are relative to; by default the pair list's.
        aligned: The images are crops on ArcFace's template, so no detector runs. By default true
            only for a .bin whose images have InsightFace's size.
        data: How to read a table of pairs.
        population: That of the matcher's training manifest, if it has the same subject IDs.
        fmr: The false match rates at which to give the TAR.
        matcher, faces, loader, train_share, training_ids, out, cache, seed, device: As in
            `evaluate`.

    Returns:
        The saved run, whose `result` is a `Benchmark`.

    Example:
        >>> cohort = faceage.Synthetic(10).load(Cache.at(None))
        >>> photos = cohort.images.groupby("subject")[["path", "subject"]].head(2)
        >>> pairs = photos.merge(photos, "cross", suffixes=("_a", "_b")).query("path_a < path_b")
        >>> pairs["same"] = pairs["subject_a"] == pairs["subject_b"]
        >>> matcher, faces = faceage.Eigenfaces(components=3), faceage.Faces(cropped=True)
        >>> faceage.benchmark(pairs, matcher, images=cohort.root, faces=faces).result.accuracy
        Accuracy(mean=0.9..., sd=..., standard_error=..., of_scored_pairs=...)
    """
    with new_run("benchmark", locals()) as run:
        fmr = checked(fmr, Annotated[list[Rate], Field(min_length=1)], "fmr")
        store = Cache.at(cache)
        pair_list = read_pairs(pairs, images, population, data, store)
        pair_list.require_suitable(matcher)
        pair_list.require_images()
        dataset = pair_list.dataset
        if aligned is None:
            aligned = pair_list.packed and not faces.cropped and has_insightface_sizes(dataset)
        if aligned:
            require(not faces.cropped, "Pass aligned=true or faces.cropped=true, and not both.")
            dataset, faces = with_template_eyes(dataset), replace(faces, eyes="manifest")
        with run.timed("templates"):
            extractor = Extractor(dataset, store, faces, loader, device)
            acquired = acquire(
                extractor, matcher, Quality("none"), train_share, seed, training_ids=training_ids
            )
        with run.timed("scores"):
            scored = pair_list.scored(acquired)
        with run.timed("analysis"):
            judged = scored[~scored["trained_on"]]
            folds, correct = cross_validate(judged)
            input_form = cast(ImageMatcher, acquired.matcher).input_form(faces.cropped)
            result = Benchmark(
                pairs=scored.assign(correct=correct.astype("boolean")).reset_index(drop=True),
                folds=folds,
                operating_points=operating_points(judged, fmr, seed),
                images=acquired.table().reset_index(drop=True),
                matcher=acquired.matcher.card(),
                input_form=f"{input_form} {NO_DETECTOR}" if aligned else input_form,
                unnamed_subjects=isinstance(matcher, TrainableMatcher) and not pair_list.named,
            )
        run.config |= {**acquired.config(), "aligned": aligned}
        return run.save(result)
