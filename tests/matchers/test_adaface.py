"""IResNet's layout, and the loading of CVLface's files."""

from dataclasses import replace

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from faceage.errors import FaceageError
from faceage.matchers.adaface import AdaFace
from faceage.matchers.contract import unit
from faceage.networks.architectures import IResNet
from faceage.networks.loading import load_iresnet
from faceage.storage.cache import Cache
from faceage.storage.keys import settings_digest
from tests.matchers.samples.adaface import random_folder

# Of the sorted names and shapes in the state dicts of CVLface's own IR_18 to IR_101.
LAYOUTS = {
    18: "cfebea40ea0bbf37",
    34: "7d9af2b1c5b7addc",
    50: "9e24e72245790765",
    101: "6237dbae4c005ceb",
}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return random_folder(tmp_path_factory.mktemp("adaface")) / "model.safetensors"


@pytest.mark.parametrize("depth", LAYOUTS)
def test_names_and_shapes_are_cvlfaces(depth):
    with torch.device("meta"):
        state = IResNet(depth).state_dict()
    layout = sorted([key, list(tensor.shape)] for key, tensor in state.items())
    assert settings_digest(layout)[:16] == LAYOUTS[depth]


def test_the_network_gets_rgb_from_minus_one_to_one(file, cache):
    crops = np.random.default_rng(0).integers(256, size=(1, 112, 112, 3), dtype=np.uint8)
    expected = load_iresnet(file)(torch.tensor(crops).permute(0, 3, 1, 2) / 255 * 2 - 1)
    matcher = AdaFace(str(file.parent), precision="float32").prepared(cache, "cpu")
    np.testing.assert_allclose(matcher.extractor("cpu")(crops), unit(expected.numpy()), atol=1e-5)
    flipped = replace(matcher, channels="bgr").extractor("cpu")(crops[..., ::-1].copy())
    np.testing.assert_allclose(flipped, unit(expected.numpy()), atol=1e-5)


def test_loading_is_strict(file, tmp_path):
    state = load_file(file)
    del state["model.net.output_layer.3.weight"]
    save_file(state, tmp_path / "short.safetensors")
    with pytest.raises(FaceageError, match=r"output_layer\.3\.weight"):
        load_iresnet(tmp_path / "short.safetensors")
    save_file({"other": torch.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(FaceageError, match="CVLface IResNet"):
        load_iresnet(tmp_path / "other.safetensors")


def test_the_hub_is_asked_once_and_for_the_tensors_alone(file, tmp_path, monkeypatch):
    asked = []

    def hub(model, name, cache_dir, local_files_only=False):
        path = cache_dir / model / name
        if not local_files_only:
            asked.append((model, name))
            if "webface12m" not in model:
                raise OSError("404")
            path.parent.mkdir(parents=True)
            path.hardlink_to(file)
        return path.stat() and str(path)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub)
    for _ in range(2):
        card = AdaFace(precision="float32").prepared(Cache(tmp_path), "cpu").card()
    assert asked == [("minchul/cvlface_adaface_ir101_webface12m", "model.safetensors")]
    assert (card.name, card.training_set) == ("AdaFace IR101", "WebFace12M")
    with pytest.raises(FaceageError, match=r"(?s)404.*matcher\.weights=FILE"):
        AdaFace("hf://nobody/nothing").prepared(Cache(tmp_path), "cpu")
