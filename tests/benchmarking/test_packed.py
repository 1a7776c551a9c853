"""InsightFace's `.bin`: reading it safely, and giving matchers its crops."""

import io
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import faceage
from faceage.benchmarking.pairs import read_pairs
from faceage.faces.crop import TEMPLATES

LABELS = [True, False] * 10
CROPS = np.random.default_rng(0).integers(0, 256, (40, 112, 112, 3), np.uint8)
IMAGES = [bytes([255, 216, number]) for number in range(40)]


def encoded(pixels):
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG", compress_level=0)
    return stream.getvalue()


def from_python_2(images, labels):
    """Its byte strings have an opcode that Python 3 reads and never writes."""
    strings = b"".join(b"T" + struct.pack("<i", len(image)) + image for image in images)
    flags = b"".join(b"\x88" if label else b"\x89" for label in labels)
    return b"\x80\x02](" + strings + b"e](" + flags + b"e\x86."


@pytest.fixture
def read(tmp_path, cache):
    def read(content):
        (tmp_path / "pairs.bin").write_bytes(content)
        return read_pairs(tmp_path / "pairs.bin", cache=cache)

    return read


ARRAYS = [np.frombuffer(image, np.uint8)[:, None] for image in IMAGES]  # as cv2.imencode's
PICKLES = {
    "python 2": from_python_2(IMAGES, LABELS),
    "bytes": pickle.dumps((IMAGES, LABELS), 4),
    "bytes as text": pickle.dumps([IMAGES, list(map(int, LABELS))], 2),
    "bytearrays": pickle.dumps((list(map(bytearray, IMAGES)), LABELS), 3),
    "numpy 1": pickle.dumps((ARRAYS, np.array(LABELS)), 2).replace(b"._core", b".core"),
    "buffers": pickle.dumps((ARRAYS, np.array(LABELS, ">i4")), 5),
    "scalars": pickle.dumps((IMAGES, list(np.array(LABELS))), 4),
}


@pytest.mark.parametrize("writer", PICKLES)
def test_each_writers_file_is_read(read, writer):
    listed = read(PICKLES[writer])
    files = np.array(listed.dataset.files())[listed.positions().T.ravel()]
    assert [file.read_bytes() for file in files] == IMAGES
    assert listed.pairs["same"].tolist() == LABELS
    assert listed.pairs["fold"].tolist() == [str(at // 2) for at in range(20)]


def test_equal_bytes_are_one_image_and_join_its_subjects_pairs(read):
    a, b, c, d = IMAGES[:4]
    listed = read(pickle.dumps(([a, b, b, c, a, d, d, d], [1, 1, 0, 1])))
    assert listed.dataset.images["subject"].factorize()[0].tolist() == [0, 0, 0, 1]


class Touches:
    def __init__(self, file):
        self.file = str(file)

    def __reduce__(self):
        return open, (self.file, "w")


def test_a_file_that_asks_to_run_code_runs_none(read, tmp_path):
    with pytest.raises(faceage.FaceageError, match=r"it asks to run _?io.open"):
        read(pickle.dumps(([Touches(tmp_path / "ran")], [True])))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PICKLES["bytes"][:-30], "not a whole InsightFace"),
        (b"", "not a whole InsightFace"),
        (pickle.dumps(([3, 4], [True])), "not a whole InsightFace"),
        (pickle.dumps((IMAGES[1:], LABELS)), "39 images and 20 labels"),
        (pickle.dumps((IMAGES[:2], [7])), "the label 7"),
        (pickle.dumps((list(CROPS[:2, :4]), [True])), "arrays of pixels"),
        (pickle.dumps((np.array(IMAGES, object), LABELS)), "other than numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_file_is_named(read, content, message):
    with pytest.raises(faceage.FaceageError, match=message):
        read(content)


class Pixels(faceage.ImageMatcher, faceage.VectorMatcher):
    """Keeps the crops that it is given."""

    seen = []  # noqa: RUF012

    def __init__(self, crop):
        self.crop = crop

    def extractor(self, device):
        return lambda crops: self.seen.extend(crops) or crops[:, ::8, ::8].reshape(len(crops), -1)


@pytest.fixture
def crops_given(tmp_path, undrawn):
    def run(images, crop, **options):
        Pixels.seen.clear()
        Path(file := tmp_path / "p.bin").write_bytes(
            pickle.dumps(([*map(encoded, images)], LABELS))
        )
        options |= {"out": tmp_path / "run", "cache": tmp_path / "cache"}
        return faceage.benchmark(file, Pixels(crop), **options), Pixels.seen

    return run


@pytest.mark.slow
def test_a_matcher_of_the_template_gets_the_files_own_pixels(crops_given):
    images = np.concatenate([CROPS[:1], CROPS[:1], CROPS[2:]])
    run, seen = crops_given(images, faceage.Crop(112, 112, "five_points"))
    assert {crop.tobytes() for crop in seen} == {crop.tobytes() for crop in images}
    assert run.config["aligned"] and "no detector ran" in run.report.read_text()
    assert [caution.code for caution in run.result.cautions] == ["self_pairs"]


@pytest.mark.slow
@pytest.mark.parametrize("width", [112, 96])
def test_any_other_matcher_gets_the_eyes_where_it_wants_them(crops_given, width):
    images = CROPS // 8
    for x, y in (TEMPLATES["five_points"][:2] * 112).astype(int):
        images[:, y - 1 : y + 2, x - 1 : x + 2] = 255
    edge = (112 - width) // 2
    _, seen = crops_given(images[:, :, edge : 112 - edge], faceage.Crop(100, 110, "eyes"))
    assert (np.array(seen)[:, 40, [30, 70]] > 200).all()


@pytest.mark.slow
def test_images_of_another_size_go_to_the_detector(crops_given):
    with pytest.raises(faceage.FaceageError, match="no_face: 2"):
        crops_given([np.full((64, 64, 3), gray, np.uint8) for gray in (0, 9)] * 20, faceage.Crop())
