"""The ONNX backend, against numpy and against FaceNet in torch."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from faceage.errors import FaceageError
from faceage.matchers.contract import unit
from faceage.matchers.onnx import ArcFace, Onnx, SFace
from faceage.networks.loading import load_inception
from faceage.results import Run
from tests.matchers.samples import facenet
from tests.matchers.samples.onnx import GRID, PROJECTION, tiny_model

onnx = pytest.importorskip("onnx", reason="the onnx extra is not installed")
runtime = pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")

CROPS = np.random.default_rng(0).integers(256, size=(5, 112, 112, 3), dtype=np.uint8)
USUAL = (CROPS - 127.5) / 127.5


def by_numpy(pixels):
    pooled = pixels.reshape(-1, GRID, 8, GRID, 8, 3).mean(axis=(2, 4)).transpose(0, 3, 1, 2)
    return unit(pooled.reshape(len(pixels), -1) @ PROJECTION)


@pytest.fixture
def file(tmp_path):
    return str(tiny_model(tmp_path / "tiny.onnx"))


@pytest.mark.parametrize(
    ("kind", "model", "settings", "pixels"),
    [
        (Onnx, {}, {}, USUAL),
        (Onnx, {"batch": 2, "last": True}, {}, USUAL),
        (Onnx, {"extra": True}, {"output": "embedding"}, USUAL),
        (Onnx, {"dtype": np.uint8}, {"mean": [0], "std": [1]}, CROPS),
        (
            Onnx,
            {},
            {"channels": "bgr", "mean": [120, 125, 130], "std": [1, 2, 3]},
            (CROPS[..., ::-1] - [120, 125, 130]) / [1, 2, 3],
        ),
        (Onnx, {"scales": True}, {}, USUAL),
        (ArcFace, {}, {}, USUAL),
        (ArcFace, {"scales": True}, {}, USUAL),
        (SFace, {"batch": 1}, {}, CROPS),
    ],
)
def test_the_model_gets_the_pixels_that_it_expects(kind, model, settings, pixels, cache, tmp_path):
    matcher = kind(str(tiny_model(tmp_path / "m.onnx", **model)), **settings).prepared(cache, "cpu")
    np.testing.assert_allclose(matcher.extractor("cpu")(CROPS), by_numpy(pixels), atol=1e-4)


class Starting(torch.nn.Module):
    """Starts with a function of the pixels, and then pools them."""

    def __init__(self, start):
        super().__init__()
        self.start = start

    def forward(self, pixels):
        return torch.nn.functional.avg_pool2d(self.start(pixels), 8).flatten(1)


MEANS = torch.tensor([104.0, 117.0, 123.0])[:, None, None]
GRAYS = np.array([Image.fromarray(crop).convert("L") for crop in CROPS])[..., None]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("start", "pixels"),
    [
        (lambda x: (x - 127.5) * 0.0078125, CROPS),
        (lambda x: x / 255 - 0.5, CROPS),
        (lambda x: x * (1 / 127.5) - 1, CROPS),
        (lambda x: x - MEANS, CROPS),
        (lambda x: (x - 0.1) * 2, USUAL),
        (lambda x: x, GRAYS / 127.5 - 1),
        (lambda x: x.permute(0, 3, 1, 2) / 255, GRAYS),
    ],
)
def test_scaling_and_gray_are_read_from_an_exported_graph(start, pixels, cache, tmp_path):
    is_last = pixels is GRAYS
    batch = torch.tensor(pixels if is_last else pixels.transpose(0, 3, 1, 2)).float()
    torch.onnx.export(Starting(start), (batch,), tmp_path / "m.onnx", dynamo=False)
    matcher = Onnx(tmp_path / "m.onnx").prepared(cache, "cpu")
    expected = unit(Starting(start)(batch).numpy())
    np.testing.assert_allclose(matcher.extractor("cpu")(CROPS), expected, atol=1e-3)
    assert ("gray crops" in matcher.input_form(False)) == (pixels.shape[-1] == 1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_exported_facenet_gives_the_same_scores(faceage_command, few_photos, cache, tmp_path):
    weights = facenet.overrides(tmp_path)
    torch.onnx.export(
        load_inception(tmp_path / "random.pt"),
        (torch.zeros(1, 3, 160, 160),),
        "facenet.onnx",
        input_names=["pixels"],
        dynamic_axes={"pixels": {0: "batch"}},
        dynamo=False,
    )
    crop = [
        f"matcher.crop.{word}" for word in ("width=160", "height=160", "align=box", "margin=14")
    ]
    scores = []
    for name, words in {
        "facenet": [*weights, "matcher.precision=float32"],
        "onnx": ["matcher.weights=facenet.onnx", "matcher.std=128", *crop],
    }.items():
        words += [f"matcher={name}", f"data.path={few_photos}", f"cache={cache.root}"]
        code, output = faceage_command("embed", *words, f"out={name}")
        assert code == 0, output
        templates = np.load(Run(tmp_path / name).folder / "embeddings.npy")
        scores.append(templates @ templates.T)
    assert np.ptp(scores[0]) > 0.05
    np.testing.assert_allclose(*scores, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("listed", [[], ["CUDAExecutionProvider"]])
def test_asking_for_cuda_and_getting_the_cpu_is_an_error(file, listed, monkeypatch):
    """A provider may be listed and yet fail to load, and then the session takes the CPU."""
    session = runtime.InferenceSession(file, providers=["CPUExecutionProvider"])
    monkeypatch.setattr(runtime, "get_available_providers", lambda: listed)
    monkeypatch.setattr(runtime, "InferenceSession", lambda *_: session)
    with pytest.raises(FaceageError, match="onnxruntime-gpu"):
        Onnx(file).extractor("cuda:0")


def test_weights_kept_beside_the_model_are_in_the_fingerprint(file, tmp_path):
    onnx.save(onnx.load(file), file, save_as_external_data=True, location="tensors")
    before, tensors = Onnx(file).fingerprint(), tmp_path / "tensors"
    tensors.write_bytes(tensors.read_bytes()[::-1])
    assert Onnx(file).fingerprint() != before
    tensors.unlink()
    with pytest.raises(FaceageError, match="missing"):
        Onnx(file).card()


def test_faults_name_their_fix(file, cache, tmp_path, monkeypatch):
    (page := tmp_path / "page.onnx").write_text("<html>Not found</html>")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: page)
    for matcher, message in [
        (Onnx("absent.onnx"), "is not a file"),
        (Onnx(str(page)), "not a whole ONNX model"),
        (Onnx(str(tiny_model(tmp_path / "own.onnx", scales=True)), std=128), "scaled twice"),
        (Onnx(file, channels="gray"), "matcher.channels=rgb"),
        (SFace(), "checksum"),
        (Onnx(file, crop=replace(Onnx(file).crop, width=96)), "crop.width"),
        (Onnx(str(tiny_model(tmp_path / "two.onnx", extra=True))), "matcher.output"),
        (Onnx(str(tiny_model(tmp_path / "raw.onnx", dtype=np.uint8))), "matcher.mean=0"),
    ]:
        with pytest.raises(FaceageError, match=message):
            matcher.prepared(cache, "cpu").extractor("cpu")
