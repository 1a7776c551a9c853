"""Checkpoints load in the forms in which people have them, and run none of their code."""

from argparse import Namespace
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from torch import nn
from torch.nn import functional

import faceage
from faceage.matchers.contract import unit
from faceage.networks.architectures import IResNet
from faceage.networks.checkpoints import give_weights, read_tensors
from tests.matchers.samples.torch import Tiny, random_network

STATE = random_network().state_dict()


def under(prefix):
    return {prefix + key: tensor for key, tensor in STATE.items()}


def loaded(content, folder, **options):
    torch.save(content, folder / "saved.ckpt", **options)
    return give_weights(Tiny(), read_tensors(folder / "saved.ckpt"), "saved.ckpt").state_dict()


FORMS = {
    "plain": STATE,
    "DataParallel": under("module."),
    "compiled": under("module._orig_mod."),
    "with a classifier": STATE | {"fc.weight": torch.ones(2)},
    "a training loop's": {"epoch": 3, "model": STATE, "optimizer": {"state": {0: torch.ones(1)}}},
    "Lightning's": {
        "state_dict": under("model.backbone.") | {"loss.centers": torch.ones(2)},
        "callbacks": {"average": under("")},
        "hyper_parameters": OmegaConf.create({"rate": 0.1, "layers": [1, 2], "net": {"a": "b"}}),
        "counts": defaultdict(int, epochs=3),
        "others": [Namespace(rate=0.1), Path("data"), np.float64(0.9), np.arange(3), Tiny()],
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_weights(form, tmp_path):
    torch.testing.assert_close(loaded(FORMS[form], tmp_path), STATE, rtol=0, atol=0)


def test_torchs_first_format_loads(tmp_path):
    state = loaded(under("module."), tmp_path, _use_new_zipfile_serialization=False)
    torch.testing.assert_close(state, STATE, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (under("model.") | under("ema."), "several such networks, under 'model.' and 'ema.'"),
        (dict(list(under("module.").items())[1:]), r"Missing .*conv\.weight"),
        (under("module.") | {"module.conv2.weight": torch.ones(1)}, r"Unexpected .*conv2\.weight"),
        (Tiny(width=2).state_dict(), "size mismatch"),
        (Tiny(), r"network\.state_dict\(\)"),
    ],
)
def test_other_weights_are_refused(content, cause, tmp_path):
    with pytest.raises(faceage.FaceageError, match=cause):
        loaded(content, tmp_path)


class Touch:
    """Makes a file if it is unpickled in the usual way."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_code_runs(tmp_path):
    content = {"state_dict": STATE, "extra": Touch(tmp_path / "ran")}
    torch.testing.assert_close(loaded(content, tmp_path), STATE)
    with pytest.raises(faceage.FaceageError, match="plain tensors"):
        loaded(content, tmp_path, _use_new_zipfile_serialization=False)
    assert not (tmp_path / "ran").exists()


def insightface_r18(pixels):
    """The output of InsightFace's r18, and the state dict of the random weights that it drew."""
    state = {}

    def drawn(name, tensor):
        return state.setdefault(name, tensor)

    def conv(name, x, width, kernel=3, stride=1):
        weight = torch.randn(width, x.shape[1], kernel, kernel) / (kernel * x.shape[1] ** 0.5)
        return functional.conv2d(x, drawn(f"{name}.weight", weight), None, stride, kernel // 2)

    def norm(name, x):
        parts = ("running_mean", "running_var", "weight", "bias")
        drawn(f"{name}.num_batches_tracked", torch.tensor(1))
        values = [drawn(f"{name}.{part}", torch.rand(x.shape[1]) + 0.5) for part in parts]
        return functional.batch_norm(x, *values)

    def prelu(name, x):
        return functional.prelu(x, drawn(f"{name}.weight", torch.rand(x.shape[1])))

    x = prelu("prelu", norm("bn1", conv("conv1", pixels, 64)))
    for stage, width in enumerate((64, 128, 256, 512), 1):
        for at, stride in ((f"layer{stage}.0", 2), (f"layer{stage}.1", 1)):
            y = norm(f"{at}.bn2", conv(f"{at}.conv1", norm(f"{at}.bn1", x), width))
            y = norm(f"{at}.bn3", conv(f"{at}.conv2", prelu(f"{at}.prelu", y), width, 3, stride))
            if stride == 2:
                x = norm(f"{at}.downsample.1", conv(f"{at}.downsample.0", x, width, 1, 2))
            x = x + y
    fc = nn.Linear(512 * 7 * 7, 512).requires_grad_(False)
    state |= {"fc.weight": fc.weight, "fc.bias": fc.bias}
    return norm("features", fc(norm("bn2", x).flatten(1))), state


@pytest.mark.slow
def test_insightfaces_backbone_gives_its_own_embedding(tmp_path):
    torch.manual_seed(0)
    crops = np.random.default_rng(0).integers(256, size=(1, 112, 112, 3), dtype=np.uint8)
    expected, state = insightface_r18(torch.tensor(crops).permute(0, 3, 1, 2) / 127.5 - 1)
    torch.save(state, tmp_path / "backbone.pth")
    matcher = faceage.TorchMatcher("iresnet", weights=tmp_path / "backbone.pth")
    np.testing.assert_allclose(matcher.extractor("cpu")(crops), unit(expected.numpy()), atol=1e-5)


@pytest.mark.slow
def test_a_checkpoint_of_the_original_adaface_is_given_bgr(tmp_path):
    state = {f"model.{key}": tensor for key, tensor in IResNet(18).state_dict().items()}
    torch.save({"state_dict": state | {"head.kernel": torch.ones(2)}}, tmp_path / "ir18.ckpt")
    with pytest.raises(faceage.FaceageError, match=r"matcher\.channels=bgr"):
        faceage.AdaFace(tmp_path / "ir18.ckpt").network()
    network = faceage.AdaFace(tmp_path / "ir18.ckpt", channels="bgr").network()
    assert torch.equal(network.input_layer[0].weight, state["model.input_layer.0.weight"])
