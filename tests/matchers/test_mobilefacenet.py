"""MobileFaceNet against the same weights in ONNX Runtime, and its accuracy on real faces."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import faceage
from faceage.extraction.extractor import Extractor
from faceage.matchers.contract import unit
from faceage.networks.fast_paths import InOneDnn, fast_precision, tuned_mobilefacenet
from faceage.networks.loading import load_mobilefacenet
from tests.matchers.samples.mobilefacenet import random_network

CROPS = np.random.default_rng(0).integers(256, size=(5, 112, 112, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def espdl(real_data):
    return real_data / "weights/human_face_feat_mbf_s8_v1.espdl"


@pytest.fixture(scope="module")
def random_weights(tmp_path_factory):
    """A file of them, and what the plain network makes of `CROPS`."""
    network, file = random_network(), tmp_path_factory.mktemp("weights") / "random.pt"
    torch.save(network.state_dict(), file)
    return file, unit(network(torch.tensor(CROPS).permute(0, 3, 1, 2) / 127.5 - 1).numpy())


def test_the_fast_path_changes_nothing(random_weights):
    file, expected = random_weights
    matcher = faceage.MobileFaceNet(file, precision="float32")
    assert (expected @ expected.T).min() < 0.9
    np.testing.assert_allclose(matcher.extractor("cpu")(CROPS), expected, atol=1e-5)
    flipped = replace(matcher, channels="bgr").extractor("cpu")(CROPS[:1, ..., ::-1].copy())
    np.testing.assert_allclose(flipped, expected[:1], atol=1e-5)


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability()[:3] != "AVX", reason="it needs AVX2")
@pytest.mark.parametrize("precision", sorted({"float32", fast_precision("cpu")}))
def test_the_fast_path_passes_its_trial(precision):
    assert isinstance(tuned_mobilefacenet(random_network(), getattr(torch, precision))[0], InOneDnn)


@pytest.mark.parametrize(
    ("owner", "name"),
    [(torch.ops.mkldnn, "_reorder_convolution_weight"), (torch, "mkldnn_convolution")],
)
def test_it_does_without_each_private_call(random_weights, monkeypatch, owner, name):
    file, expected = random_weights
    monkeypatch.setattr(owner, name, None, raising=False)
    extract = faceage.MobileFaceNet(file, precision="float32").extractor("cpu")
    np.testing.assert_allclose(extract(CROPS[:1]), expected[:1], atol=1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: b"<html>Not found</html>", "not an unencrypted ESP-DL model"),
        (lambda content: content[:4] + b"\1" + content[5:], "not an unencrypted ESP-DL model"),
        (lambda content: content[:16], "not a whole ESP-DL model"),
        (lambda content: content[: len(content) // 2], "not a whole ESP-DL model"),
        (lambda content: content.replace(b"Gemm_bias", b"Gemm_none", 1), "another network"),
    ],
)
def test_a_damaged_file_is_refused(espdl, tmp_path, change, cause):
    (file := tmp_path / "damaged.espdl").write_bytes(change(espdl.read_bytes()))
    with pytest.raises(faceage.FaceageError, match=cause):
        load_mobilefacenet(file)


def test_only_the_published_file_is_credited_to_espressif(espdl, random_weights):
    assert faceage.MobileFaceNet(espdl).card().training_set == "not stated by Espressif"
    assert faceage.MobileFaceNet(random_weights[0]).card().training_set == "not known"


@pytest.fixture(scope="module")
def adults(real_data, espdl, cache, tmp_path_factory, undrawn_in_module):
    """The study of FG-NET's adults, at the default precision."""
    images = faceage.FGNet(real_data / "FGNET").load(cache)
    rows = images.images.assign(path=images.files()).query("age >= 18")
    data = faceage.Frame(rows[["path", "subject", "age"]].astype({"path": str}))
    run = faceage.evaluate(
        data,
        faceage.MobileFaceNet(espdl),
        quality=faceage.Quality("none"),
        analysis=faceage.Analysis(bootstrap=0, identification=False),
        out=tmp_path_factory.mktemp("adults") / "run",
        cache=cache.root,
        device="cpu",
    )
    return run, Extractor(data.load(cache), cache, requested_device="cpu")


@pytest.mark.slow
def test_it_rejects_at_most_12_percent_of_fgnets_adults(adults):
    results = adults[0].results
    point = results["operating_points"][0]
    assert (results["counts"]["genuine"], point["fmr"]) == (298, 0.001)
    assert point["fnmr"] <= 0.12


@pytest.mark.slow
def test_embeddings_match_onnx_runtimes(adults, real_data, espdl):
    runtime = pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    run, extractor = adults
    matcher = faceage.MobileFaceNet(espdl, precision=run.config["matcher"]["precision"])
    crops = extractor.crops(matcher.crop, extractor.images.index)
    oracle = runtime.InferenceSession(real_data / "weights/mbf_dequantized.onnx")
    pixels = (crops.transpose(0, 3, 1, 2) / 127.5 - 1).astype(np.float32)
    parts = [oracle.run(None, {"input.1": part})[0] for part in np.array_split(pixels, 40)]
    expected = unit(np.concatenate(parts))
    assert np.vecdot(extractor.run([matcher]).arrays[0], expected).min() >= 0.9995
    exact = replace(matcher, precision="float32").extractor("cpu")(crops[:8])
    np.testing.assert_allclose(exact, expected[:8], atol=1e-5)


@pytest.mark.slow
def test_it_passes_99_5_percent_of_the_lfw_pairs(real_data, espdl, cache, tmp_path, undrawn):
    pairs, matcher = real_data / "lfw_groups/pairs.csv", faceage.MobileFaceNet(espdl)
    run = faceage.benchmark(pairs, matcher, out=tmp_path / "run", cache=cache.root, device="cpu")
    assert run.result.accuracy.mean >= 0.995
