"""One photograph in every form that users have."""

import io

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

import faceage
from faceage.faces.decode import Undecodable, decode, header_status

TURN = Image.Transpose
# How a camera stores the pixels under each EXIF orientation.
STORED = [TURN.FLIP_LEFT_RIGHT, TURN.ROTATE_180, TURN.FLIP_TOP_BOTTOM, TURN.TRANSPOSE]
STORED += [TURN.ROTATE_90, TURN.TRANSVERSE, TURN.ROTATE_270]


def save_forms(photo, folder):
    """Each form's file name, and that of the plain form that it should match."""
    gray = photo.convert("L")
    deep = np.asarray(gray).astype(np.uint16)
    forms = {f"rgb.{kind}": photo for kind in ("png", "jpg", "tif", "bmp", "ppm", "webp", "jp2")}
    forms |= {"Zoë 李 (1).png": photo}
    # Reducing a photograph to 256 colors changes it, so the plain form has those colors too.
    few = photo.quantize()
    forms |= {"palette.png": few, "palette.gif": few, "palette-as-rgb.png": few.convert("RGB")}
    forms |= {f"rgba.{kind}": photo.convert("RGBA") for kind in ("png", "tif", "webp")}
    forms |= {f"cmyk.{kind}": photo.convert("CMYK") for kind in ("jpg", "tif")}
    forms |= {f"gray.{kind}": gray for kind in ("png", "jpg", "pgm", "bmp", "jp2")}
    forms |= {f"gray16.{k}": Image.fromarray(deep * 257) for k in ("png", "tif", "pgm", "jp2")}
    forms |= {"gray12.tif": Image.fromarray(deep * 16), "gray-alpha.png": gray.convert("LA")}
    forms |= {"gray-float.tif": Image.fromarray(deep.astype(np.float32) / 255)}
    for name, image in forms.items():
        image.save(folder / name, **({} if name.endswith(".tif") else {"quality": 95}))
    for orientation, turn in enumerate(STORED, 2):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        for kind in ("jpg", "png", "tif", "webp") if orientation == 6 else ("jpg",):
            options = {} if kind == "tif" else {"quality": 95}
            photo.transpose(turn).save(folder / f"turn{orientation}.{kind}", exif=exif, **options)
    for kind in ("png", "tif"):
        cv2.imwrite(str(folder / f"rgb16.{kind}"), np.asarray(photo)[..., ::-1] * np.uint16(257))
    names = sorted(file.name for file in folder.iterdir())
    plain = {"gray": "gray.png", "pale": "palette-as-rgb.png"}
    return {name: plain.get(name[:4], "rgb.png") for name in names}


@pytest.fixture(scope="module")
def drawn(cohort):
    return Image.open(cohort.files()[0]).convert("RGB")


def test_every_form_decodes_to_the_plain_forms_pixels(drawn, tmp_path):
    for name, plain in save_forms(drawn, tmp_path).items():
        found, expected = (decode((tmp_path / n).read_bytes()).image for n in (name, plain))
        assert (found.mode, found.size) == ("RGB", drawn.size), name
        assert np.abs(np.asarray(found, float) - expected).mean() < 3, name


def test_every_form_gives_the_plain_forms_embedding(real_data, real_weights, cache, tmp_path):
    photo = Image.open(real_data / "lfw_groups/s0000/s0000_1.jpg").convert("RGB")
    plain = save_forms(photo, tmp_path)
    pd.DataFrame({"path": list(plain), "subject": "s"}).to_csv(tmp_path / "m.csv", index=False)
    data, matcher = faceage.Manifest(tmp_path / "m.csv"), faceage.FaceNet(str(real_weights))
    run = faceage.embed(data, matcher, out=tmp_path / "run", cache=cache.root)
    vectors = np.load(run.folder / "embeddings.npy")
    units = dict(zip(plain, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), strict=True))
    cosines = {name: units[name] @ units[plain[name]] for name in plain}
    assert {name: cosine for name, cosine in cosines.items() if not cosine >= 0.98} == {}


def test_transparency_is_white_and_damaged_exif_is_ignored():
    file = io.BytesIO()
    Image.new("RGBA", (4, 4)).save(file, "PNG", exif=b"Exif\0\0not a directory")
    assert np.min(decode(file.getvalue()).image) == 255


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP", "JPEG2000"])
def test_a_truncated_file_is_unreadable(drawn, kind):
    drawn.save(file := io.BytesIO(), kind)
    with pytest.raises(Undecodable) as error:
        decode(file.getvalue()[: file.tell() // 2])
    assert error.value.status == "unreadable"


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 20000 20000 255 ")
    assert header_status(tmp_path / "huge.pgm") == "too_large"


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=100)
@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "BMP", "WEBP"]),
    st.integers(0, 200),
    st.integers(0, 255),
)
def test_a_damaged_file_decodes_or_gets_a_status(drawn, kind, at, byte):
    drawn.resize((24, 24)).save(file := io.BytesIO(), kind)
    content = bytearray(file.getvalue())
    content[at % len(content)] = byte
    try:
        assert decode(bytes(content)).image.mode == "RGB"
    except Undecodable as error:
        assert error.status in ("unreadable", "too_large")
