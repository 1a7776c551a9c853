"""`precision=auto` is decided on the crops of the data set at hand."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from faceage.extraction.acquisition import acquire
from faceage.extraction.extractor import Extractor
from faceage.faces.crop import Crop
from faceage.matchers import network
from faceage.quality.measures import Quality
from faceage.storage.cache import Cache
from faceage.synthetic.source import Synthetic


class Contrast(torch.nn.Module):
    """Each pixel's difference from the mean. bfloat16 rounds it away where the pixels are alike."""

    def forward(self, pixels):
        return (pixels - pixels.mean((1, 2, 3), keepdim=True)).flatten(1)


@dataclass(frozen=True)
class Matcher(network.NetworkMatcher):
    precision: str = "auto"
    crop = Crop(8, 8)

    def network(self):
        return Contrast()


@pytest.fixture(autouse=True)
def fast_in_bfloat16(monkeypatch):
    monkeypatch.setattr(network, "fast_precision", lambda device: "bfloat16")


def test_one_crop_that_changes_keeps_float32(tmp_path):
    vivid = np.random.default_rng(0).integers(256, size=(4, 8, 8, 3), dtype=np.uint8)
    with_a_pale_one = np.concatenate([vivid, 250 + vivid[:1] // 200])
    chosen = [
        Matcher().with_precision(Cache(tmp_path), "cpu", crops).precision
        for crops in (vivid, with_a_pale_one, vivid[:0])
    ]
    assert chosen == ["bfloat16", "float32", "float32"]


def test_a_run_tries_its_own_crops_in_any_row_order(cache, monkeypatch):
    tried = []

    def holds(self, precision, cache, device, crops):
        tried.append(crops)
        return True

    monkeypatch.setattr(Matcher, "_holds", holds)
    cohort = Synthetic(4).load(cache)
    for images in (cohort.images, cohort.images[::-1]):
        extractor = Extractor(replace(cohort, images=images), cache)
        assert acquire(extractor, Matcher(), Quality("none"), 0, 0).matcher.precision == "bfloat16"
    np.testing.assert_array_equal(*tried)
    own = {crop.tobytes() for crop in extractor.crops(Matcher.crop, cohort.images.index)}
    assert len({crop.tobytes() for crop in tried[0]} & own) == extractor.loader.batch_on("cpu")
