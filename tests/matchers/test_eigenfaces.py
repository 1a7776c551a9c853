"""Eigenfaces and their preprocessing, against a direct SVD and scipy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from faceage.commands.embed import embed
from faceage.commands.train import train
from faceage.datasets.dataset import Population
from faceage.datasets.manifest import Manifest
from faceage.errors import FaceageError
from faceage.extraction.extractor import Faces
from faceage.faces.crop import Crop
from faceage.matchers.eigenfaces import Eigenfaces
from faceage.matchers.pca import Pixels, Subspace
from faceage.matchers.trainable import TrainingSet

PLAIN = Pixels("none", oval=False)


def as_crops(gray):
    return np.repeat(gray[..., None], 3, axis=-1).astype(np.uint8)


@pytest.mark.parametrize("metric", ["mahalanobis_cosine", "cosine", "euclidean"])
def test_scores_and_neighbors_agree_with_svd_and_scipy(metric, tmp_path):
    gray = np.random.default_rng(0).integers(256, size=(70, 11, 10))
    names = [str(number) for number in range(40)]
    rows = pd.DataFrame({"subject": names, "digest": names})
    matcher = Eigenfaces(components=12, metric=metric, pixels=PLAIN)
    matcher = matcher.fit(
        TrainingSet(as_crops(gray[:40]), rows, "noise", Population("noise"), 0), tmp_path
    )
    templates = matcher.extractor("cpu")(as_crops(gray))
    scores = matcher.compare(templates[:40], templates[40:])

    centered = (gray - gray[:40].mean(axis=0)).reshape(70, -1) / 255
    _, singular, axes = np.linalg.svd(centered[:40], full_matrices=False)
    points = centered @ axes[:12].T / (singular[:12] if metric == "mahalanobis_cosine" else 1)
    if metric == "euclidean":
        expected = -cdist(points[:40], points[40:])
    else:
        expected = 1 - cdist(points[:40], points[40:], "cosine")
    np.testing.assert_allclose(scores, expected, atol=1e-3)
    assert (scores.argmax(axis=0) == expected.argmax(axis=0)).all()


@pytest.mark.slow
def test_orl_rank_one_rate(real_data, cache, tmp_path):
    rows = pd.DataFrame(
        {"path": real_data / "orl" / f"s{s}" / f"{n}.pgm", "subject": s, "enrolled": n <= 5}
        for s in range(1, 41)
        for n in range(1, 11)
    )
    rows.to_csv(tmp_path / "all.csv", index=False)
    rows[rows["enrolled"]].to_csv(tmp_path / "first.csv", index=False)
    options = {"faces": Faces(cropped=True), "cache": cache.root}
    matcher = Eigenfaces(metric="euclidean", crop=Crop(92, 112), pixels=PLAIN)
    trained = train(Manifest(tmp_path / "first.csv"), matcher, out=tmp_path / "model", **options)
    matcher = matcher.with_weights(trained.folder)
    run = embed(Manifest(tmp_path / "all.csv"), matcher, out=tmp_path / "embedded", **options)

    templates, enrolled = np.load(run.folder / "embeddings.npy"), rows["enrolled"].to_numpy()
    best = matcher.compare(templates[enrolled], templates[~enrolled]).argmax(axis=0)
    assert (best // 5 == np.arange(200) // 5).mean() == 0.885


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 3), st.integers(0, 60))
def test_the_stretch_undoes_brightness_and_contrast(seed, gain, offset):
    gray = np.random.default_rng(seed).integers(64, size=(1, 22, 20))
    stretched = Pixels("stretch").vectors(as_crops(np.concatenate([gray, gain * gray + offset])))
    np.testing.assert_allclose(stretched[0], stretched[1], atol=1e-6)
    assert (stretched.min(), stretched.max()) == (0, 1)


def test_a_picture_puts_the_vector_back_in_its_oval():
    pixels, gray = Pixels("none"), np.tile(np.arange(100), (1, 110, 1))
    picture = pixels.picture(pixels.vectors(as_crops(gray))[0], 110, 100)
    assert pixels.mask(110, 100).mean() == pytest.approx(np.pi / 4, abs=0.005)
    np.testing.assert_allclose(picture[55], np.linspace(0, 255, 100), atol=1)
    assert picture[0, 0] == 255


def test_too_few_or_copied_images_are_refused():
    vectors = np.random.default_rng(0).random((4, 30))
    with pytest.raises(FaceageError, match="more than 4 training images"):
        Subspace.fit(vectors, 4)
    with pytest.raises(FaceageError, match="copies"):
        Subspace.fit(np.tile(vectors, (5, 1)), 6)
