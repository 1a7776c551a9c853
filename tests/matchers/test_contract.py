"""What every matcher must do. Each file in `configs/matcher/` is tested as it stands.

A matcher that needs files to run has `samples/NAME.py`, whose `overrides(folder)` makes them.
"""

import importlib.util
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from faceage.cli.config import CONFIGS, arguments, compose
from faceage.datasets.protocols import training_subjects
from faceage.extraction.acquisition import acquire
from faceage.extraction.extractor import Extractor
from faceage.matchers.contract import ImageMatcher
from faceage.matchers.trainable import TrainableMatcher
from faceage.quality.measures import Quality
from faceage.scores.scorer import scorer
from faceage.synthetic.source import Synthetic

NAMES = sorted(path.stem for path in (CONFIGS / "matcher").glob("*.yaml"))
LARGE = {
    "adaface",
    "dlib",
    "facenet",
    "mobilefacenet",
    "torch",
}  # each takes seconds to load and to run
MATCHERS = [pytest.param(n, marks=pytest.mark.slow) if n in LARGE else n for n in NAMES]


@pytest.fixture(scope="module", params=MATCHERS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def cohort(name, cohort, cache):
    """The large networks learn nothing here, so they need only the 40 images that are compared."""
    return Synthetic(8).load(cache) if name in LARGE else cohort


@pytest.fixture(scope="module")
def acquired(name, cohort, cache, tmp_path_factory):
    overrides = [f"matcher={name}", "data=synthetic"]
    if importlib.util.find_spec(sample := f"tests.matchers.samples.{name}"):
        overrides += importlib.import_module(sample).overrides(tmp_path_factory.mktemp("sample"))
    matcher = arguments("embed", compose("embed", overrides))["matcher"]
    return acquire(Extractor(cohort, cache), matcher, Quality("none"), train_share=0.75, seed=0)


@pytest.fixture
def matcher(acquired):
    if not isinstance(acquired.matcher, ImageMatcher):
        pytest.skip("it reads no images")
    return acquired.matcher


def test_nearly_every_image_gets_a_template(acquired, cohort):
    assert len(acquired.templates) == len(cohort.images)
    assert (acquired.images["status"] == "ok").mean() > 0.95


def test_scores_are_finite_and_highest_for_the_same_image(acquired):
    templates = acquired.templates[acquired.images["status"] == "ok"][:40]
    scores = acquired.matcher.compare(templates, templates[:25])
    assert scores.shape == (40, 25)
    assert np.isfinite(scores).all()
    assert (scores.argmax(axis=0) == np.arange(25)).all()
    if acquired.matcher.symmetric:
        np.testing.assert_allclose(scores[:25], scores[:25].T, atol=2e-3 * np.ptp(scores))


def test_a_block_of_scores_does_not_depend_on_its_neighbors(acquired):
    templates = acquired.templates[acquired.images["status"] == "ok"][:40]
    whole = acquired.matcher.compare(templates, templates)
    block = scorer(acquired.matcher, templates).block(slice(3, 9), np.array([30, 11, 12]))
    np.testing.assert_allclose(block, whole[3:9, [30, 11, 12]], atol=1e-4 * np.ptp(whole))


def test_a_template_does_not_depend_on_its_batch(matcher, acquired, cohort, cache):
    crops = Extractor(cohort, cache).crops(matcher.crop, cohort.images.index[:5])
    if hasattr(matcher, "precision"):  # a reduced one is held to float32 by a test of its own
        matcher = replace(matcher, precision="float32")
    extract, others = matcher.extractor("cpu"), acquired.templates[5:40]
    together = matcher.compare(others, extract(crops))
    alone = matcher.compare(others, np.concatenate([extract(crop[None]) for crop in crops]))
    np.testing.assert_allclose(alone, together, atol=1e-4 * np.ptp(together))
    in_the_run = matcher.compare(others, acquired.templates[:5])
    assert np.corrcoef(in_the_run.ravel(), together.ravel())[0, 1] > 0.999


def test_the_fingerprint_follows_the_crop(matcher):
    other = replace(matcher, crop=replace(matcher.crop, height=matcher.crop.height + 2))
    assert other.fingerprint() != matcher.fingerprint() == replace(matcher).fingerprint()


def test_the_card_names_no_path(acquired):
    card = acquired.matcher.card()
    assert card.name
    assert not any(
        Path(word).is_absolute() for text in vars(card).values() for word in str(text).split()
    )


def test_a_trained_matcher_knows_its_training_subjects(matcher, acquired, cohort, cache):
    if not isinstance(matcher, TrainableMatcher):
        pytest.skip("it is not trained here")
    images = Extractor(cohort, cache).images
    chosen = images["subject"].isin(training_subjects(images["subject"], 0.75, seed=0))
    renamed, retaken = images.assign(subject="x" + images["subject"]), images.assign(digest="0")
    for known_by in (renamed, retaken):
        assert matcher.has_seen(known_by, cohort.population).tolist() == chosen.tolist()
