"""The own-race-bias router and matcher, against a direct SVD and scipy."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from faceage.datasets.dataset import Population
from faceage.errors import FaceageError
from faceage.matchers.orb import UNROUTED, OwnRaceBias, Router, Routing, subject_groups
from faceage.matchers.pca import Pixels, Subspace
from faceage.matchers.trainable import TrainingSet

SMALL = OwnRaceBias(components=8, router=Routing(components=2), pixels=Pixels("none", oval=False))


def svd_points(training, vectors, components):
    mean = training.mean(axis=0)
    return (vectors - mean) @ np.linalg.svd(training - mean, full_matrices=False).Vh[:components].T


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(2, 4), st.sampled_from([1, 3, 5]))
def test_routes_agree_with_svd_and_scipy(seed, groups, neighbors):
    rng = np.random.default_rng(seed)
    exemplars, probes = rng.random((groups, 15, 80)), rng.random((20, 80))
    router, flat = Router.fit(exemplars, 10), np.concatenate(exemplars)
    known, asked = svd_points(flat, flat, 10), svd_points(flat, probes, 10)
    distances = cdist(asked, known, "mahalanobis", VI=np.linalg.inv(np.cov(known.T)))
    votes = [Counter(row.argsort()[:neighbors] // 15) for row in distances]  # nearest first

    points = router.space.project(probes)
    np.testing.assert_allclose(router.distances(points), distances)
    assert list(router.by_neighbors(points, neighbors)) == [v.most_common()[0][0] for v in votes]


def test_the_threshold_rule_by_hand():
    # Centers 0 and 10. Radii 1, 1, 3, 3 accept up to 2 + 1.15, and four of 0.5 up to 0.5.
    exemplars = np.array([[-1, 1, -3, 3], [9.5, 10.5, 9.5, 10.5]])[..., None]
    router = Router(Subspace(np.zeros(1), np.eye(1), np.ones(1)), exemplars)
    points = np.array([[3.1], [3.2], [9.4], [9.6]])
    assert list(router.by_threshold(points, 1)) == [0, UNROUTED, UNROUTED, 1]
    assert list(router.by_threshold(points, 10)) == [0, 0, 0, 1]


@pytest.fixture(scope="module")
def training():
    """Three groups of 30 subjects, far apart and of very different spread."""
    rng = np.random.default_rng(0)
    gray = [rng.normal(rng.uniform(70, 190, (8, 8)), sd, (60, 8, 8)) for sd in (3, 8, 16)]
    crops = np.repeat(np.concatenate(gray).clip(0, 255)[..., None], 3, axis=-1).astype(np.uint8)
    numbers = np.arange(180)
    images = pd.DataFrame({"subject": numbers // 2, "digest": numbers}).astype(str)
    return TrainingSet(
        crops, images.assign(race=np.repeat(list("XYZ"), 60)), "noise", Population("noise"), 0
    )


@pytest.fixture(scope="module")
def fitted(training, tmp_path_factory):
    return SMALL.fit(training, tmp_path_factory.mktemp("orb"))


@pytest.fixture(scope="module")
def templates(fitted, training):
    return fitted.extractor("cpu")(training.crops)


def test_a_score_is_the_scaled_distance_in_the_probes_space(fitted, training, templates):
    scores, vectors = fitted.compare(templates, templates), training.crops[..., 0].reshape(180, -1)
    subjects = np.arange(180) // 2
    routed = fitted.vectors(templates)[1].reshape(180, 3, -1).any(axis=2)
    assert (routed.sum(axis=1) == 1).all()
    for members, probes in zip(np.split(np.arange(180), 3), routed.T, strict=True):
        assert probes[members].mean() > 0.8
        points = svd_points(vectors[members], vectors, 8)
        distances = cdist(points, points[probes])
        impostors = subjects[:, None] != subjects[probes]
        expected = -distances / np.quantile(distances[impostors], 0.01)
        np.testing.assert_allclose(scores[:, probes] ** 2, expected**2, atol=1e-3, rtol=1e-3)
        assert (scores[:, probes][impostors] >= -1).mean() == pytest.approx(0.01, abs=1e-3)
    assert not np.allclose(scores, scores.T, atol=0.1)


def test_a_template_holds_coordinates_and_no_route(fitted, templates):
    assert templates.shape == (180, 2 + 3 * 8)
    assert all(len(np.unique(column)) > 170 for column in templates.T)
    assert (templates != 0).all()
    assert '"X"' not in Path(fitted.weights, "model.json").read_text()


def test_a_missing_template_is_not_usable(fitted, templates):
    assert list(fitted.usable(np.array([templates[0], templates[1] * np.nan]))) == [True, False]


def test_loading_restores_the_settings_that_were_learned_with(fitted, templates):
    loaded = OwnRaceBias(router=Routing(neighbors=1)).with_weights(fitted.weights)
    assert loaded == fitted
    assert (loaded.compare(templates, templates) == fitted.compare(templates, templates)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": ["X"]}, "at least 2 groups"),
        ({"groups": ["X", "Q"]}, "names Q.*has X, Y, Z"),
        ({"components": 60}, "needs 61 training images.*X. has 60 images of 30"),
        ({"router": Routing(components=45)}, "span only 44"),
    ],
)
def test_training_that_cannot_work_is_refused(training, settings, message):
    with pytest.raises(FaceageError, match=message):
        replace(SMALL, **settings).training_rows(training.images)


def test_training_keeps_the_chosen_groups(training):
    matcher = replace(SMALL, groups=["Z", "X"], max_training_images=20)
    assert Counter(matcher.training_rows(training.images)["race"]) == {"X": 20, "Z": 20}


def test_a_subject_has_one_group():
    images = pd.DataFrame({"subject": list("aaabbccd"), "race": [*"YXYYX", None, "Z", None]})
    assert "".join(subject_groups(images).fillna("-")) == "YYYXXZZ-"


@pytest.mark.slow
def test_training_needs_labels_and_matching_does_not(faceage_command, cohort, cache, tmp_path):
    rows = pd.read_csv(cohort.root / "manifest.csv")
    rows["path"] = [cohort.root / path for path in rows["path"]]
    rows.to_csv(tmp_path / "labeled.csv", index=False)
    rows.drop(columns="race").head(30).to_csv(tmp_path / "bare.csv", index=False)
    common = ["matcher=orb", f"cache={cache.root}"]

    code, output = faceage_command("train", *common, "data.path=bare.csv")
    assert code == 1
    assert "needs group labels" in output
    assert faceage_command("train", *common, "data.path=labeled.csv", "out=model")[0] == 0
    words = ["data.path=bare.csv", "matcher.weights=model", "out=embedded"]
    assert faceage_command("embed", *common, *words)[0] == 0
    assert np.load(tmp_path / "embedded" / "embeddings.npy").shape == (30, 110)
    assert "race" not in pd.read_parquet(tmp_path / "embedded" / "images.parquet")
