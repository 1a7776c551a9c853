"""One photograph in every form that users have."""

import bz2
import io
import struct
from contextlib import suppress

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


def tiff(image, tags={}, *, after_header=b"", child_width=None):  # noqa: B006
    """A gray TIFF written by hand, so that it can be laid out as a camera's raw file is."""

    def directory(entries):
        fields = (struct.pack("<HHII", tag, 4, 1, entries[tag]) for tag in sorted(entries))
        return struct.pack("<H", len(entries)) + b"".join(fields) + bytes(4)

    pixels, bits = image.tobytes(), 8 * np.asarray(image).itemsize
    own = {256: image.width, 257: image.height, 258: bits, 262: 1, 273: 16, 279: len(pixels)}
    child = directory({256: child_width, 257: child_width}) if child_width else b""
    own |= {330: 16 + len(pixels)} if child else {}
    header = b"II*\0" + struct.pack("<I8s", 16 + len(pixels) + len(child), after_header)
    return header + pixels + child + directory(own | tags)


def save_forms(photo, folder):
    """Each form's file name, and that of the plain form that it should match."""
    gray = photo.convert("L")
    deep = np.asarray(gray).astype(np.uint16)
    forms = {f"rgb.{kind}": photo for kind in ("png", "jpg", "tif", "bmp", "ppm", "webp", "jp2")}
    forms |= {"rgb.avif": photo, "rgb.heic": photo}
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
        for kind in ("jpg", "png", "tif", "webp", "avif", "heic") if orientation == 6 else ("jpg",):
            options = {} if kind == "tif" else {"quality": 95}
            file = folder / f"turn{orientation}.{kind}"
            photo.transpose(turn).save(file, exif=exif.tobytes(), **options)
    for kind in ("png", "tif"):
        cv2.imwrite(str(folder / f"rgb16.{kind}"), np.asarray(photo)[..., ::-1] * np.uint16(257))
    (folder / "rgb.ppm.bz2").write_bytes(bz2.compress((folder / "rgb.ppm").read_bytes()))
    (folder / "rgb-no-end.jpg").write_bytes((folder / "rgb.jpg").read_bytes()[:-2])
    (folder / "gray-white-is-zero.tif").write_bytes(tiff(Image.fromarray(~(deep * 257)), {262: 0}))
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


@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP", "JPEG2000", "AVIF", "HEIF"]
)
def test_a_truncated_file_is_unreadable(drawn, kind):
    drawn.save(file := io.BytesIO(), kind)
    with pytest.raises(Undecodable) as error:
        decode(file.getvalue()[: file.tell() // 2])
    assert error.value.status == "unreadable"


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("restart_marker_blocks", [0, 2])
def test_a_jpeg_cut_anywhere_is_read_only_if_no_pixel_is_lost(
    drawn, progressive, restart_marker_blocks
):
    options = {"progressive": progressive, "restart_marker_blocks": restart_marker_blocks}
    drawn.resize((40, 48)).save(file := io.BytesIO(), "JPEG", **options)
    content, read = file.getvalue(), {}
    for lost in range(len(content)):
        with suppress(Undecodable):
            read[lost] = decode(content[: len(content) - lost]).image
    assert {0, 1, 2} <= read.keys()
    assert [lost for lost, image in read.items() if image != read[0]] == []


@pytest.mark.parametrize(
    "layout",
    [
        pytest.param({"tags": {254: 1}, "child_width": 4000}, id="NEF, ARW and most DNG"),
        pytest.param({"tags": {50706: 0x0401}}, id="any DNG"),
        pytest.param({"after_header": b"CR\x02\0"}, id="CR2"),
        pytest.param({"tags": {254: 1}}, id="marked as reduced"),
        pytest.param({"tags": {255: 2}}, id="marked in the old way"),
        pytest.param({"child_width": 4000}, id="unmarked"),
    ],
)
def test_a_raw_files_preview_is_never_read(drawn, tmp_path, layout):
    content = tiff(drawn.convert("L"), **layout)
    assert Image.open(io.BytesIO(content)).size == drawn.size  # Pillow would take the preview
    with pytest.raises(Undecodable) as error:
        decode(content)
    (tmp_path / "raw").write_bytes(content)
    assert error.value.status == header_status(tmp_path / "raw") == "unreadable"


@pytest.mark.parametrize("layout", [{"tags": {254: 2}}, {"child_width": 40}])
def test_a_tiff_that_is_a_page_or_has_a_thumbnail_is_read(drawn, layout):
    gray = drawn.convert("L")
    np.testing.assert_array_equal(decode(tiff(gray, **layout)).image, gray.convert("RGB"))


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 20000 20000 255 ")
    assert header_status(tmp_path / "huge.pgm") == "too_large"


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=100)
@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "BMP", "WEBP", "AVIF"]),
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
