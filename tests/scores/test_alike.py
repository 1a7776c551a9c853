"""A matcher whose scores are all alike stops the run, unless they tell people apart."""

import numpy as np
import pandas as pd
import pytest
import torch

import faceage
from faceage.scores.alike import stop_if_alike
from faceage.scores.tail import ScoreCounts

NOISE = np.random.default_rng(0).normal(size=(2, 200))


@pytest.mark.parametrize(
    ("center", "spread", "lead", "stops"),
    [
        (0.9999, 1e-5, 0.3, True),
        (0, 0, 0, True),
        (-40, 0, 0, True),
        (0.9999, 1e-5, 4, False),  # a common offset in the embeddings hides nothing
        (0.5, 0.1, 0, False),  # a poor matcher is a result
    ],
)
def test_only_scores_that_are_narrow_and_useless_stop(center, spread, lead, stops):
    genuine = np.append(center + spread * (NOISE[0] + lead), np.nan)
    try:
        stop_if_alike(genuine, ScoreCounts.of(center + spread * NOISE[1]))
    except faceage.FaceageError as error:
        assert stops and "all alike" in str(error)
    else:
        assert not stops


@pytest.mark.slow
def test_a_study_and_a_benchmark_stop_with_the_likely_cause(few_photos, cache, tmp_path):
    constant = torch.nn.Conv2d(3, 4, 8)
    torch.nn.init.zeros_(constant.weight)
    matcher = faceage.TorchMatcher(constant, faceage.Crop(8, 8), precision="float32")
    options = {"faces": faceage.Faces(cropped=True), "cache": cache.root, "out": tmp_path / "run"}
    photos = pd.read_csv(few_photos)[["path", "subject"]]
    pairs = photos.merge(photos, "cross", suffixes=("_a", "_b")).query("path_a < path_b")
    pairs["same"] = pairs["subject_a"] == pairs["subject_b"]
    cause = r"all alike.*likely cause.*matcher\.mean=0"
    with pytest.raises(faceage.FaceageError, match=cause):
        faceage.benchmark(pairs, matcher, images=few_photos.parent, **options)
    with pytest.raises(faceage.FaceageError, match=cause):
        data, quality = faceage.Manifest(few_photos), faceage.Quality("none")
        faceage.evaluate(data, matcher, quality=quality, **options)
