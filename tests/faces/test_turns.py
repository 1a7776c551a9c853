"""Scans that lie on their side or upside down, against the same scans upright."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import faceage
from faceage.aging.photographs import PORTRAIT
from faceage.datasets.dataset import EYES
from faceage.extraction.acquisition import BOX, LANDMARKS
from faceage.extraction.extractor import Extractor
from faceage.faces.crop import Crop, Surround
from faceage.faces.decode import decode
from faceage.faces.detect import Detector
from faceage.own_race.design import find_faces
from faceage.quality.measures import geometric_quality
from scripts.turned_photographs import in_every_turn

TURNS = [90, 180, 270]


def scan(image, lying=0):
    """The image turned counterclockwise, with no EXIF."""
    image.rotate(lying, expand=True).save(file := io.BytesIO(), "BMP")
    return decode(file.getvalue())


def moved(points, size, lying):
    """Where the points (n, 2) of an image of this size are in its `scan`."""
    (x, y), (width, height) = np.transpose(points), size
    places = {0: (x, y), 90: (y, width - x), 180: (width - x, height - y), 270: (height - y, x)}
    return np.column_stack(places[lying])


@pytest.fixture(scope="module")
def detect():
    return Detector("cpu")


@pytest.fixture(scope="module")
def portraits(cohort):
    """Off center, so that a mirrored or shifted position would show."""
    return [Image.open(f).convert("RGB").crop((0, 0, 190, 210)) for f in cohort.files()[:42:7]]


@pytest.fixture(scope="module")
def upright(detect, portraits):
    return np.array(detect(list(map(scan, portraits))))


def test_upright_photographs_are_left_exactly_as_they_are(portraits, upright):
    unchecked = Detector("cpu", turn=False)(list(map(scan, portraits)))
    assert upright.tobytes() == np.array(unchecked).tobytes()


@pytest.mark.parametrize("lying", TURNS)
def test_a_turned_scan_gives_the_upright_crops_and_its_own_positions(
    detect, portraits, upright, lying
):
    scans = [scan(image, lying) for image in portraits]
    faces = np.array(detect(scans))
    assert faces["turn"].tolist() == [lying] * len(scans)
    np.testing.assert_allclose(
        *(geometric_quality(each["landmarks"]) for each in (faces, upright)), atol=0.5
    )
    for image, photo, face, plain in zip(portraits, scans, faces, upright, strict=True):
        corners = np.sort(moved(plain["box"].reshape(2, 2), image.size, lying), axis=0)
        np.testing.assert_allclose(face["box"], corners.ravel(), atol=0.5)
        landmarks = moved(plain["landmarks"], image.size, lying)
        np.testing.assert_allclose(face["landmarks"], landmarks, atol=0.5)
        for crop in (PORTRAIT, Crop(64, 70, "eyes"), Crop(112, 112, "five_points"), Surround()):
            difference = crop.cut(photo, face).astype(int) - crop.cut(scan(image), plain)
            assert np.abs(difference).mean() < 1, crop


def test_a_small_face_in_a_large_turned_scan_is_cropped_at_full_size(detect, portraits, upright):
    scene = Image.new("RGB", (2401, 1803), "gray")
    scene.paste(portraits[0], (1500, 600))
    photo = scan(scene, 90)
    (face,) = detect([photo])
    assert (photo.scale, face["turn"]) == (0.5, 90)
    expected = moved(upright[0]["landmarks"] + [1500, 600], scene.size, 90)
    np.testing.assert_allclose(face["landmarks"], expected, atol=3)
    face["landmarks"], crop = expected, Surround(200, 200, margin=20)
    difference = crop.cut(photo, face).astype(int) - crop.cut(scan(portraits[0]), upright[0])
    assert np.abs(difference).mean() < 1


@pytest.mark.parametrize("lying", [0, *TURNS])
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_manifests_eyes_place_a_turned_face(detect, portraits, upright, lying, order):
    image, eyes = portraits[0], upright[0]["landmarks"][:2]
    photo, marked = scan(image, lying), moved(eyes, image.size, lying)
    face, plain = detect.at_eyes([(photo, marked[order]), (scan(image), eyes)])
    assert face["turn"] == lying
    np.testing.assert_allclose(face["landmarks"][:2], marked, atol=1e-3)
    difference = PORTRAIT.cut(photo, face).astype(int) - PORTRAIT.cut(scan(image), plain)
    assert np.abs(difference).mean() < 1


def test_a_run_says_what_it_turned_and_the_key_that_it_names_stops_that(
    few_photos, faceage_command, tmp_path
):
    paths = pd.read_csv(few_photos)["path"]
    for path, lying in zip(paths, TURNS, strict=False):
        file = few_photos.parent / path
        Image.open(file).rotate(lying, expand=True).save(file, quality=95)

    def embed(out, *words):
        matcher = ["matcher=eigenfaces", "matcher.components=2"]
        code, output = faceage_command(
            "embed", f"data.path={few_photos}", *matcher, f"out={out}", *words
        )
        assert code == 0, output
        return faceage.Run(tmp_path / out), " ".join(output.split())

    run, output = embed("righted")
    assert run.result.images["face_turn"].tolist() == TURNS + [0] * 9
    assert run.results["caution_codes"] == ["turned_images"]
    assert "In 3 images, the face lay on its side" in output
    assert "faces.turn=false" in output

    as_is, _ = embed("as-is", "faces.turn=false")  # with the same cache
    assert not as_is.result.images["face_turn"].any()
    assert as_is.results["caution_codes"] == []

    # The positions that a run writes can be given back as a manifest's eyes.
    eyes = run.result.images[LANDMARKS[:4]].set_axis(EYES, axis=1)
    pd.read_csv(few_photos).join(eyes).to_csv(few_photos, index=False)
    placed, _ = embed("placed", "faces.eyes=manifest")
    assert placed.result.images["face_turn"].tolist() == TURNS + [0] * 9
    np.testing.assert_allclose(placed.result.images[BOX], run.result.images[BOX], atol=20)


def test_the_advice_for_faces_that_are_not_found_works(few_photos, faceage_command, tmp_path):
    for path in pd.read_csv(few_photos)["path"][-1:]:  # under the smallest face that is sought
        Image.open(few_photos.parent / path).resize((15, 18)).save(few_photos.parent / path)
    words = ["embed", f"data.path={few_photos}", "matcher=eigenfaces", "matcher.components=2"]
    _, output = faceage_command(*words, "out=detected")
    assert "(no_face: 1)" in " ".join(output.split())
    assert "faces.cropped=true" in output
    faceage_command(*words, "out=cropped", "faces.cropped=true")
    assert faceage.Run(tmp_path / "cropped").result.counts == {"images": 12, "failed_images": 0}


def test_fgnets_adults_are_righted(real_data, real_weights):
    files = sorted((real_data / "FGNET/images").glob("*A3[0-9].JPG"))[::7]
    files.append(real_data / "FGNET/images/008A18.JPG")  # on its side, it still looks upright
    scans = in_every_turn(files, real_weights)
    assert len(scans) >= 30
    assert scans["face_turn"].tolist() == scans["lying"].tolist()
    assert scans["cosine"].min() > 0.9


class Green(faceage.ImageMatcher, faceage.VectorMatcher):
    crop = Crop(16, 16, "eyes")

    def extractor(self, device):
        return lambda crops: crops[..., 1].reshape(len(crops), -1) - 128.0


def test_a_benchmark_and_the_own_race_pool_say_what_they_turned(
    few_photos, undrawn, cache, tmp_path
):
    rows = pd.read_csv(few_photos)
    file = few_photos.parent / rows["path"][0]
    Image.open(file).rotate(90, expand=True).save(file, quality=95)
    _, faults = find_faces(Extractor(faceage.Manifest(few_photos).load(cache), cache))
    assert [fault.counted().code for fault in faults] == ["turned_images"]

    pairs = rows.merge(rows, how="cross", suffixes=("_a", "_b")).query("path_a < path_b")
    pairs = pairs[["path_a", "path_b"]].assign(same=pairs["subject_a"] == pairs["subject_b"])
    run = faceage.benchmark(
        pairs, Green(), images=few_photos.parent, cache=cache.root, out=tmp_path / "run"
    )
    assert "turned_images" in run.results["caution_codes"]
