"""Training each backbone, from scratch and from pretrained weights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from faceage.datasets.dataset import Population
from faceage.devices import Devices
from faceage.errors import FaceageError
from faceage.faces.crop import Crop
from faceage.matchers.cnn import CNN, Backbone
from faceage.matchers.facenet import FaceNet
from faceage.matchers.mobilefacenet import MobileFaceNet
from faceage.matchers.trainable import TrainingSet
from faceage.networks.architectures import IResNet
from faceage.training import loop
from faceage.training.loop import WholeCheckpoints
from faceage.training.settings import Margin, Training
from tests.matchers.samples.facenet import random_network

ONE_STEP = Training(epochs=0.1, batch_size=4, validation_share=0, precision="float32", loggers=[])
SMALL_CROP = Crop(80, 80)


def noise(crop, cache, subjects=4):
    """Three noisy copies of a random picture for each subject."""
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(subjects), 3)
    pictures = rng.uniform(0, 1, (subjects, 8, 8, 3))[labels] + rng.uniform(
        0, 2, (len(labels), 8, 8, 3)
    )
    crops = np.kron(85 * pictures, np.ones((1, crop.height // 8, crop.width // 8, 1)))
    images = pd.DataFrame({"subject": labels.astype(str), "age": rng.uniform(20, 60, len(labels))})
    images["digest"] = images.index.astype(str)
    return TrainingSet(crops.astype(np.uint8), images, "noise", Population("noise"), 0, cache)


def trained(matcher, cache, folder, subjects=4):
    matcher.fit(noise(matcher.crop, cache, subjects), folder)
    return CNN(folder, "float32").prepared(cache, "cpu")


@pytest.fixture(scope="module")
def inception_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "20180408-102900-casia-webface.pt"
    torch.save(random_network().state_dict(), path)
    return path


@pytest.mark.parametrize("margin", ["arcface", "cosface", "adaface"])
def test_the_loss_falls_and_the_best_check_is_kept(margin, cache, tmp_path):
    settings = Training(epochs=20, batch_size=16, check_every=6, validation_share=0.4)
    matcher = CNN(crop=Crop(32, 32), margin=Margin(margin), training=settings)
    results = trained(matcher, cache, tmp_path, subjects=12).results()
    log = pd.read_csv(tmp_path / "logs" / "metrics.csv")
    assert log["identity_loss"].iloc[-1] < log["identity_loss"].iloc[0] / 2
    assert results["best"] == pytest.approx(log.loc[log["validation"][::-1].idxmax()].to_dict())
    assert results["last"] == pytest.approx(log.iloc[-1].to_dict())


def test_the_saved_weights_are_those_of_the_best_check(cache, tmp_path, monkeypatch):
    seen = []

    def falling(directions, subjects):
        seen.append(directions)
        return {"validation": 1 / len(seen)}

    monkeypatch.setattr("faceage.training.module.verification", falling)
    matcher = CNN(training=replace(ONE_STEP, epochs=2, check_every=1, validation_share=0.5))
    best, training = trained(matcher, cache, tmp_path), noise(matcher.crop, cache)
    crops = training.crops[matcher.learner(training).data.validation]
    last = best.with_weights(tmp_path / "last")
    np.testing.assert_allclose(best.extractor("cpu")(crops), seen[0], atol=1e-5)
    np.testing.assert_allclose(last.extractor("cpu")(crops), seen[-1], atol=1e-5)
    assert np.abs(seen[0] - seen[-1]).max() > 1e-3


@pytest.mark.slow
def test_fine_tuning_changes_the_named_layers_and_no_batch_norm(inception_file, cache, tmp_path):
    backbone = Backbone("inception", pretrained=str(inception_file), layers=["block8"])
    matcher = trained(CNN(backbone=backbone, crop=SMALL_CROP, training=ONE_STEP), cache, tmp_path)
    before = torch.load(inception_file)
    changed = {key for key in before if not np.array_equal(before[key], matcher.arrays[key])}
    assert changed == {key for key in before if key.startswith("block8.") and ".bn." not in key}
    assert matcher.card().training_set == "CASIA-WebFace, then 4 subjects of noise"
    assert str(inception_file.parent) not in (tmp_path / "model.json").read_text()


@pytest.mark.slow
def test_fine_tuning_starts_from_facenets_own_embeddings(inception_file, cache, tmp_path):
    backbone = Backbone("inception", pretrained=str(inception_file))
    still = replace(ONE_STEP, learning_rate=1e-12, head_learning_rate=1e-12)
    matcher, training = (
        CNN(backbone=backbone, crop=SMALL_CROP, training=still),
        noise(SMALL_CROP, cache),
    )
    expected = FaceNet(str(inception_file), "float32").extractor("cpu")(training.crops)
    found = trained(matcher, cache, tmp_path).extractor("cpu")(training.crops)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_pretrained_networks_centers_start_at_its_subjects(cache, tmp_path):
    matcher = CNN(training=replace(ONE_STEP, learning_rate=1e-12, head_learning_rate=1e-12))
    learner = matcher.learner(training := noise(matcher.crop, cache))
    learner.embedder.pretrained = True
    loop.run(learner, tmp_path, "cpu", Devices(), "float32")
    faces = learner.embedder.eval()(torch.tensor(training.crops).permute(0, 3, 1, 2))
    unit = torch.nn.functional.normalize
    expected = unit(unit(faces).view(4, 3, -1).mean(1))
    torch.testing.assert_close(learner.identity_head.centers, expected)


@pytest.mark.parametrize("check_every", [1, 2])
@pytest.mark.slow
def test_a_run_stopped_at_every_checkpoint_ends_the_same(check_every, cache, tmp_path, monkeypatch):
    settings = Training(epochs=4, batch_size=4, validation_share=0.5, check_every=check_every)
    matcher, save = CNN(training=settings), WholeCheckpoints.save_checkpoint
    unbroken = trained(matcher, cache, tmp_path / "unbroken")

    def save_and_stop(*arguments, **options):
        save(*arguments, **options)
        raise InterruptedError

    monkeypatch.setattr(WholeCheckpoints, "save_checkpoint", save_and_stop)
    for _ in range(6 // check_every):
        with pytest.raises(InterruptedError):
            trained(matcher, cache, tmp_path / "resumed")
    assert trained(matcher, cache, tmp_path / "resumed").record == unbroken.record
    for name in ("last/weights.safetensors", "logs/metrics.csv"):
        assert len({(tmp_path / run / name).read_bytes() for run in ("unbroken", "resumed")}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("insightface", [False, True])
def test_a_pretrained_iresnet_keeps_its_own_depth_and_normalization(cache, tmp_path, insightface):
    torch.save(IResNet(34, insightface).state_dict(), tmp_path / "ir34.pt")
    backbone = Backbone("iresnet", 18, str(tmp_path / "ir34.pt"), "WebFace4M", ["body.15"])
    settings = replace(ONE_STEP, batch_size=2)
    matcher = trained(CNN(backbone=backbone, training=settings), cache, tmp_path / "out", 2)
    assert (matcher.backbone.depth, matcher.crop) == (34, Crop(112, 112, "five_points"))
    assert matcher.standardize(torch.tensor([0, 255])).tolist() == [-1, 1]
    assert matcher.card().training_set.startswith("WebFace4M, then")
    assert np.isfinite(matcher.extractor("cpu")(noise(matcher.crop, cache).crops[:1])).all()


@pytest.mark.slow
def test_mobilefacenet_is_fine_tuned_from_espressifs_file(real_data, cache, tmp_path):
    file = real_data / "weights/human_face_feat_mbf_s8_v1.espdl"
    backbone = Backbone("mobilefacenet", pretrained=file, layers=["stage3", "output"])
    settings = replace(ONE_STEP, learning_rate=1e-5)
    matcher = trained(CNN(backbone=backbone, training=settings), cache, tmp_path / "out", 2)
    published = MobileFaceNet(file, precision="float32")
    before, after = published.network().state_dict(), matcher.network().state_dict()
    changed = {key.split(".")[0] for key in before if not torch.equal(before[key], after[key])}
    assert changed == {"stage3", "output"}
    crops = noise(matcher.crop, cache).crops[:2]
    assert np.vecdot(*(m.extractor("cpu")(crops) for m in (matcher, published))).min() > 0.99
    assert matcher.card().training_set.startswith("a set that is not stated by Espressif, then")


def test_mobilefacenet_is_not_trained_from_scratch():
    with pytest.raises(FaceageError, match="pretrained=espressif"):
        Backbone("mobilefacenet")


def test_the_recipe_follows_the_pretrained_files_content(cache, tmp_path):
    matcher, recipes = CNN(backbone=Backbone("iresnet", pretrained=str(tmp_path / "w.pt"))), []
    for content in (b"one", b"another"):
        (tmp_path / "w.pt").write_bytes(content)
        recipes.append(matcher.recipe(cache))
    assert recipes[0] != recipes[1]


def test_a_diverging_run_says_what_to_change(cache, tmp_path):
    wild = replace(ONE_STEP, epochs=3, optimizer="sgd", learning_rate=1e30)
    with pytest.raises(FaceageError, match="no longer finite"):
        trained(CNN(training=wild), cache, tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("margin", ["arcface", "cosface", "adaface"])
def test_a_step_on_cuda_is_the_step_on_the_cpu(margin, cache, tmp_path):
    settings = replace(ONE_STEP, optimizer="sgd", learning_rate=0.1, age_weight=1)
    matcher = CNN(margin=Margin(margin), training=settings)
    training = noise(matcher.crop, cache)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        cpu, cuda = (
            matcher.fit(replace(training, device=d), tmp_path / d) for d in ("cpu", "cuda")
        )
    assert cuda.record.metrics == pytest.approx(cpu.record.metrics, rel=1e-4)
    for name, array in cpu.arrays.items():
        np.testing.assert_allclose(cuda.arrays[name], array, rtol=1e-3, atol=1e-4)
