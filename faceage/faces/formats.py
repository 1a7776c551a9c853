"""Which files are opened as photographs: the formats, and those that only look like one."""

import bz2
import io
import re
import warnings
from typing import IO

from PIL import ExifTags, Image, TiffImagePlugin
from pillow_heif import register_heif_opener

FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP", "JPEG2000", "GIF", "AVIF", "HEIF"]
MAX_PIXELS = 150_000_000
TAG = ExifTags.Base

# JPEG's markers.
START, END, PROGRESSIVE_FRAME = b"\xff\xd8", b"\xff\xd9", b"\xff\xc2"
SCAN = re.compile(rb"\xff\xda\x00.(?P<channels>[\x01-\x04])", re.DOTALL)
# Arbitrary picture data, with each of the eight restart markers that a decoder may be waiting for.
FILLER = b"".join(bytes([*range(254, 0, -3), 0xFF, 0xD0 + restart]) for restart in range(8))

register_heif_opener()
# Pillow warns about images over its own, lower limit. Ours is checked before any is decoded.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def open_image(stream: IO[bytes]) -> Image.Image:
    """Read an image's header. Raise if the file is no photograph, or is too large."""
    header = stream.read(16)
    stream.seek(0)
    if header.startswith(b"BZh"):  # as Color FERET is distributed
        image = Image.open(bz2.BZ2File(stream), formats=["PPM"])
    else:
        image = Image.open(stream, formats=FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if isinstance(image, TiffImagePlugin.TiffImageFile) and _is_preview(image, stream, header):
        raise ValueError("The file's first image is only a preview.")
    return image


def _is_preview(image: TiffImagePlugin.TiffImageFile, stream: IO[bytes], header: bytes) -> bool:
    """Most raw files are TIFFs that start with a preview, which Pillow takes for the picture."""
    tags = image.tag_v2
    marked_reduced = tags.get(TAG.NewSubfileType, 0) & 1 or tags.get(TAG.SubfileType) == 2
    if marked_reduced or TAG.DNGVersion in tags or header[8:11] == b"CR\x02":  # Canon marks none
        return True
    for offset in tags.get(TAG.SubIFDs, ()):
        child = TiffImagePlugin.ImageFileDirectory_v2(header if header[2] == 43 else header[:8])
        stream.seek(offset)
        child.load(stream)
        if child.get(TAG.ImageWidth, 0) > tags[TAG.ImageWidth]:
            return True
    return False


def with_end_marker(content: bytes) -> bytes:
    """A JPEG that lacks only its end marker, with it. Raise for any other file.

    A decoder makes up what is missing before the marker. So the picture is whole only if filler in
    that place changes no pixel.
    """
    content = content.removesuffix(END[:1])
    if content.startswith(START):
        plain, filled = (open_image(io.BytesIO(content + end)) for end in (END, FILLER + END))
        if plain.tobytes() == filled.tobytes() and (
            not plain.info.get("progressive") or _has_every_scan(content, len(plain.getbands()))
        ):
            return content + END
    raise ValueError("The file is damaged or cut short.")


def _has_every_scan(content: bytes, channels: int) -> bool:
    """Whether a progressive JPEG's scans reach the last bit of each channel's 64 coefficients."""
    finished = 0
    for scan in SCAN.finditer(content, content.rindex(PROGRESSIVE_FRAME)):
        in_scan = ord(scan["channels"])
        at = scan.end() + 2 * in_scan
        first, last, bits = content[at : at + 3]
        if bits & 0xF == 0:  # the lowest bit that the scan holds
            finished += in_scan * (last - first + 1)
    return finished == 64 * channels
