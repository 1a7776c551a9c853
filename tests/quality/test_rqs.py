import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from scipy.stats import spearmanr

from faceage.datasets.dataset import Status
from faceage.errors import FaceageError
from faceage.faces.decode import decode, face_record
from faceage.faces.detect import Detector
from faceage.quality import rqs
from faceage.quality import rqs as ranker
from faceage.quality.rqs import PACKAGED, RankedQuality
from faceage.quality.tiers import Tier, examples
from faceage.storage.weights import SavedModel
from faceage.synthetic.cohort import sittings
from faceage.synthetic.drawing import photograph

COHORT = sittings(10, seed=0)[:60]


def encoded(pixels):
    return decode(cv2.imencode(".bmp", pixels[..., ::-1])[1].tobytes())


def cut(photos):
    return np.stack([RankedQuality().crop.cut(*pair) for pair in photos])


@pytest.fixture(autouse=True)
def few_pairs(monkeypatch):
    monkeypatch.setattr(ranker, "PAIRS", 200)


@pytest.fixture(scope="module")
def photos():
    decoded = [encoded(photograph(sitting)) for sitting in COHORT]
    return list(zip(decoded, Detector("cpu")(decoded), strict=True))


@pytest.fixture(scope="module")
def packaged():
    return RankedQuality().extractor("cpu")


def test_the_packaged_weights_follow_the_quality_that_the_cohort_was_drawn_with(photos, packaged):
    assert spearmanr(packaged(cut(photos)), [one.quality for one in COHORT]).statistic > 0.4


def test_blur_lowers_the_quality_of_every_face(photos, packaged):
    crops = cut(photos)
    blurred = np.stack([cv2.blur(crop, (5, 5)) for crop in crops])
    assert (packaged(blurred) < packaged(crops)).all()


def test_crops_of_no_face_rank_below_every_face(photos, packaged):
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    stripes = np.broadcast_to(noise[:1], noise.shape)
    quality = packaged(np.stack([noise, stripes, noise * 0, noise * 0 + 255]))
    assert quality.dtype == np.float32
    assert 0 <= quality.min() <= quality.max() < packaged(cut(photos)).min()


def test_the_batch_does_not_matter(photos, packaged):
    crops = cut(photos)
    alone = np.concatenate([packaged(crop[None]) for crop in crops])
    assert alone == pytest.approx(packaged(crops), abs=1e-3)


@pytest.mark.parametrize("cropped", [False, True])
def test_training_orders_the_tiers_of_unseen_photos(photos, tmp_path, cropped):
    if cropped:
        photos = [(encoded(crop), face_record(Status.OK)) for crop in cut(photos)]
    extract = RankedQuality().fit(iter(photos[:40]), tmp_path, 0, "cpu").extractor("cpu")
    rng = np.random.default_rng(1)
    rows = [row for pair in photos[40:] for row in examples(*pair, rng)]
    tiers, crops = map(np.array, zip(*rows, strict=True))
    quality = extract(crops[..., None].repeat(3, axis=-1))
    for better, worse in [(Tier.GOOD, Tier.POOR), (Tier.POOR, Tier.NON_FACE)]:
        assert (quality[tiers == better, None] > quality[tiers == worse]).mean() > 0.85


def test_the_seed_decides_the_weights_and_the_order_does_not(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(rqs, "MAX_PHOTOS", 30)
    first, backward, reseeded = (
        RankedQuality().fit(order, tmp_path, seed, "cpu").fingerprint()
        for order, seed in [(photos, 0), (photos[::-1], 0), (photos, 1)]
    )
    assert first == backward != reseeded
    assert SavedModel(tmp_path, "rqs").record(rqs.RankerRecord).images == 30


def test_too_few_images_are_refused(photos, tmp_path):
    with pytest.raises(FaceageError, match=r"at least 30 images.*has 29"):
        RankedQuality().fit(photos[:29], tmp_path, 0, "cpu")


def test_weights_count_by_content(tmp_path):
    copy = shutil.copytree(PACKAGED, tmp_path / "copy")
    assert RankedQuality(copy).fingerprint() == RankedQuality().fingerprint()
    assert sum(file.stat().st_size for file in copy.iterdir()) < 100_000


def test_weights_for_other_features_are_refused(tmp_path):
    record = rqs.RankerRecord(revision=0, images=30, seed=0)
    SavedModel(tmp_path, "rqs").write(record, SavedModel(PACKAGED, "rqs").arrays())
    with pytest.raises(FaceageError, match="Train it again"):
        RankedQuality(tmp_path).extractor("cpu")


def test_a_cached_run_needs_no_torch():
    code = "import sys, faceage.quality.rqs as q; q.RankedQuality().fingerprint()"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)
