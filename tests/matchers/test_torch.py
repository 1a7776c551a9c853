"""A user's network gives what it gives by itself, and never a stale template."""

import copy
import importlib
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import faceage
from faceage import Crop, FaceageError, TorchMatcher
from faceage.cli.sweep import job_key
from faceage.matchers import network as running
from faceage.matchers.contract import unit
from faceage.storage.cache import Cache
from tests.matchers.samples.torch import Tiny, random_network

CROP = Crop(32, 32, "eyes")
CROPS = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
GRAYS = np.array([Image.fromarray(crop).convert("L") for crop in CROPS])[..., None]
USUAL = CROPS / 127.5 - 1
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@torch.no_grad()
def plain(network, pixels):
    batch = torch.tensor(pixels.transpose(0, 3, 1, 2).copy()).float()
    return unit(copy.deepcopy(network).eval()(batch).numpy())


@pytest.mark.parametrize(
    ("settings", "pixels"),
    [
        ({}, USUAL),
        ({"mean": 0, "std": 1}, CROPS),
        ({"mean": 0, "std": 255}, CROPS / 255),
        ({"mean": IMAGENET[0], "std": IMAGENET[1]}, (CROPS / 255 - IMAGENET[0]) / IMAGENET[1]),
        (
            {"channels": "bgr", "mean": [104, 117, 123], "std": 1},
            CROPS[..., ::-1] - [104, 117, 123],
        ),
        ({"channels": "gray"}, GRAYS / 127.5 - 1),
    ],
)
def test_the_network_gets_the_pixels_that_it_expects(settings, pixels):
    network = random_network(colors=pixels.shape[-1])
    templates = TorchMatcher(network, CROP, **settings).extractor("cpu")(CROPS)
    tolerance = 2e-3 if pixels.shape[-1] == 1 else 1e-5  # Pillow may round a gray the other way
    np.testing.assert_allclose(templates, plain(network, pixels), atol=tolerance)


def test_the_users_network_is_left_as_it_was():
    network = random_network()
    network.kept = network(torch.ones(2, 3, 32, 32))  # torch cannot copy such a tensor by itself
    TorchMatcher(network, CROP, precision="bfloat16").extractor("cpu")(CROPS)
    assert network.training and network.conv.weight.requires_grad
    assert network.conv.weight.dtype == torch.float32


class WithNorm(Tiny):
    def forward(self, pixels):
        features = super().forward(pixels)
        return features.norm(dim=1), features


class InFloat32(Tiny):
    def forward(self, pixels):
        return super().forward(pixels.float())


def test_one_of_several_outputs_is_chosen():
    network = WithNorm()
    with pytest.raises(FaceageError, match=r"matcher\.output .* 0, 1"):
        TorchMatcher(network, CROP).extractor("cpu")
    with pytest.raises(FaceageError, match="a row for each image"):
        TorchMatcher(network, CROP, output=0).extractor("cpu")
    alone = Tiny()
    alone.load_state_dict(network.state_dict())
    templates = TorchMatcher(network, CROP, output=1).extractor("cpu")(CROPS)
    np.testing.assert_allclose(templates, plain(alone, USUAL), atol=1e-5)


def test_precision_is_reduced_only_if_the_network_can_run_so(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "fast_precision", lambda device: "bfloat16")
    matchers = [TorchMatcher(kind(), CROP) for kind in (Tiny, InFloat32)]
    chosen = [m.with_precision(Cache(tmp_path), "cpu", CROPS).precision for m in matchers]
    assert chosen == ["bfloat16", "float32"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"module": "nowhere.Net"}, "cannot be imported"),
        ({"module": "torch.nn.Linear"}, "could not be built.*in_features"),
        ({"module": "builtins.dict"}, "gives a dict"),
        ({"module": "iresnet"}, "matcher.weights=backbone.pth"),
        ({"module": Tiny(), "arguments": {"width": 2}}, "matcher.arguments go with"),
        ({"module": Tiny(), "std": 0.5}, "for the same pixels"),
        ({"module": Tiny(), "mean": 0.5}, "for the same pixels"),
        ({"module": Tiny(colors=1)}, "(?s)cannot run on rgb crops of 112 x 112.*matcher.channels"),
    ],
)
def test_faults_name_their_fix(settings, message):
    with pytest.raises(FaceageError, match=message):
        TorchMatcher(**settings).extractor("cpu")


def test_the_fingerprint_follows_all_that_the_network_holds():
    def build():
        network = nn.Sequential(nn.Conv2d(3, 2, 8), nn.LeakyReLU(0.1))
        nn.init.ones_(network[0].weight), nn.init.ones_(network[0].bias)
        network.register_buffer("unsaved", torch.ones(1), persistent=False)
        return network

    changes = [
        lambda network: None,
        lambda network: network[0].bias.data.add_(1),
        lambda network: network.unsaved.add_(1),
        lambda network: setattr(network[1], "negative_slope", 0.2),
        lambda network: network.append(nn.Tanh()),
        lambda network: network.register_forward_hook(lambda *call: call[2] + 1),
        lambda network: network.register_forward_hook(lambda *call: call[2] + 2),
    ]
    fingerprints = []
    for change in changes:
        change(network := build())
        fingerprints.append(repr(TorchMatcher(network).fingerprint()))
    assert len(set(fingerprints)) == len(changes)
    assert repr(TorchMatcher(build()).fingerprint()) == fingerprints[0]


def test_an_edit_of_the_networks_code_renews_the_cache_and_a_sweeps_jobs(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    keys = []
    for result in ("x + 1", "x + 1", "x - 10"):
        (tmp_path / "edited_net.py").write_text(
            f"import torch\nclass Net(torch.nn.Module):\n  def forward(self, x): return {result}\n"
        )
        importlib.invalidate_caches()
        matcher = TorchMatcher("edited_net.Net")
        job = job_key("evaluate", {"matcher": matcher, "cache": tmp_path / "cache"})
        keys.append((matcher.fingerprint(), job))
        del sys.modules["edited_net"]
    assert keys[0] == keys[1]
    assert keys[0][0] != keys[2][0] and keys[0][1] != keys[2][1]


@pytest.mark.slow
def test_a_module_is_embedded_and_then_found_in_the_cache(few_photos, cache, tmp_path, monkeypatch):
    def embedded(out):
        matcher, data = TorchMatcher(random_network(), CROP), faceage.Manifest(few_photos)
        run = faceage.embed(data, matcher, out=tmp_path / out, cache=cache.root)
        assert faceage.Run(run.folder).config["matcher"]["precision"] != "auto"
        return np.load(run.folder / "embeddings.npy")

    first = embedded("first")
    assert first.shape == (12, 64)
    monkeypatch.setattr(TorchMatcher, "network", lambda self: pytest.fail("It ran again."))
    np.testing.assert_array_equal(embedded("again"), first)


@pytest.mark.slow
def test_a_timm_model_gets_its_own_pixels_and_loses_its_classifier(tmp_path):
    timm = pytest.importorskip("timm", reason="the timm extra is not installed")
    network = timm.create_model("resnet10t", num_classes=7)
    torch.save(network.state_dict(), tmp_path / "trained.pt")
    network.reset_classifier(0)
    expected = plain(network, (CROPS / 255 - IMAGENET[0]) / IMAGENET[1])
    for matcher in (
        TorchMatcher(network, CROP),
        TorchMatcher("timm/resnet10t", CROP, weights=tmp_path / "trained.pt"),
    ):
        np.testing.assert_allclose(matcher.extractor("cpu")(CROPS), expected, atol=1e-5)
