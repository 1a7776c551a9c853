"""Detection against facenet-pytorch's MTCNN and FG-NET's own landmarks."""

import io

import numpy as np
import pytest
from facenet_pytorch import MTCNN, extract_face
from PIL import Image, ImageDraw

from faceage.datasets.dataset import EYES, Status
from faceage.datasets.layouts import FGNet
from faceage.extraction.extractor import Extractor
from faceage.faces.crop import Crop
from faceage.faces.decode import decode, face_record
from faceage.faces.detect import Detector


def photo(image, kind="BMP"):
    file = io.BytesIO()
    image.save(file, kind)
    return decode(file.getvalue())


@pytest.fixture(scope="module")
def detect():
    return Detector("cpu")


@pytest.fixture(scope="module")
def portraits(cohort):
    return [Image.open(file).convert("RGB") for file in cohort.files()[:70:7]]


def test_the_synthetic_cohort_is_found(cohort, cache):
    assert (Extractor(cohort, cache).run().faces["status"] == "ok").mean() >= 0.95


def test_faces_are_where_plain_mtcnn_puts_them(detect, portraits):
    for image, found in zip(portraits, detect(list(map(photo, portraits))), strict=True):
        boxes, _, landmarks = MTCNN(min_face_size=60).detect(image, landmarks=True)
        assert np.abs(found["box"] - boxes[0]).max() < 12
        assert np.abs(found["landmarks"] - landmarks[0]).mean() < 2


def test_eyes_are_near_fgnets_own_points(real_data, cache):
    dataset = FGNet(real_data / "FGNET").load(cache)
    faces, eyes = (
        Extractor(dataset, cache).run().faces,
        dataset.images[EYES].to_numpy().reshape(-1, 2, 2),
    )
    error = np.linalg.norm(faces["landmarks"][:, :2] - eyes, axis=2).mean(axis=1) / np.linalg.norm(
        eyes[:, 0] - eyes[:, 1], axis=1
    )
    assert (faces["status"] != "ok").sum() <= 3
    assert np.nanquantile(error, 0.9) < 0.08


def test_a_batch_of_any_sizes_gives_what_each_image_gives_alone(detect, portraits):
    blank = [Image.new("RGB", size, "gray") for size in ((1, 1), (16, 16), (3000, 5), (300, 200))]
    photos = list(
        map(
            photo,
            [
                portraits[0],
                *blank,
                portraits[1].resize((1280, 1536)),
                portraits[2].resize((50, 60)),
            ],
        )
    )
    together = np.array(detect(photos))
    assert together["status"].tolist() == ["ok", *["no_face"] * 4, "ok", "ok"]
    np.testing.assert_allclose(
        together["box"], [detect([one])[0]["box"] for one in photos], atol=0.01
    )


def test_the_central_face_wins_over_a_larger_one(detect, portraits):
    scene = Image.new("RGB", (560, 300), "gray")
    scene.paste(portraits[1].resize((220, 264)), (-10, 10))
    scene.paste(portraits[0], (210, 50))
    left, _, right, _ = detect([photo(scene)])[0]["box"]
    assert 210 < left < right < 370


def test_a_small_face_is_found_by_a_finer_search_and_cropped_at_full_size(detect, portraits):
    scene = Image.new("RGB", (4000, 3000), "gray")
    scene.paste(portraits[0], (2500, 1000))
    large, small = photo(scene, "PNG"), photo(portraits[0])
    found, expected = detect([large, small])
    assert large.scale == 0.25
    shift = np.array([2500, 1000] * 2)
    np.testing.assert_allclose(found["box"] - shift, expected["box"], atol=10)
    difference = Crop().cut(large, face_record(Status.OK, expected["box"] + shift)) - Crop().cut(
        small, expected
    ).astype(int)
    assert np.abs(difference).max() <= 1


def test_a_face_that_fills_the_frame_is_found(detect, portraits):
    found = detect(list(map(photo, portraits)))
    tight = [
        photo(image.crop(tuple(one["box"] + [6, 12, -6, -6])))
        for image, one in zip(portraits, found, strict=True)
    ]
    assert all(one["status"] == "ok" for one in detect(tight))


def test_the_box_crop_is_facenet_pytorchs(portraits):
    box = np.array([40.5, 50, 113.5, 196])  # with its margins, it lies on whole pixels
    image = portraits[0].resize((200, 240))
    ours = Crop(160, 160, "box", 14).cut(photo(image), face_record(Status.OK, box))
    theirs = extract_face(image, box, 160, 14).permute(1, 2, 0).numpy()
    assert np.abs(ours - theirs)[2:-2, 2:-2].max() <= 1


@pytest.mark.parametrize("zoom", [1, 4, 12])
def test_the_eye_crop_puts_the_eyes_on_their_points(zoom):
    eyes = zoom * np.array([[70.5, 100.5], [130.5, 80.5]])
    image = Image.new("RGB", (200 * zoom, 220 * zoom))
    for (x, y), color in zip(eyes, ("red", "lime"), strict=True):
        ImageDraw.Draw(image).rectangle(
            (x - 4.5 * zoom, y - 4.5 * zoom, x + 4.5 * zoom - 1, y + 4.5 * zoom - 1), color
        )
    crop = Crop(100, 110, "eyes").cut(
        photo(image), face_record(Status.OK, 0, np.vstack([eyes, np.zeros((3, 2))]))
    )
    rows, columns = np.indices((110, 100)) + 0.5
    for channel, x in enumerate((30, 70)):
        weights = (crop[..., channel].astype(float) - crop[..., 2]).clip(0)
        assert [np.average(axis, weights=weights) for axis in (columns, rows)] == pytest.approx(
            [x, 40], abs=0.15
        )


@pytest.mark.gpu
def test_cuda_finds_the_same_faces(detect, portraits):
    photos = list(map(photo, portraits))
    np.testing.assert_allclose(
        np.array(Detector("cuda")(photos))["box"], np.array(detect(photos))["box"], atol=1
    )
