"""Decode an image file to 8-bit RGB, as a viewer shows it, and describe the face in it."""

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, TiffImagePlugin

from faceage.datasets.dataset import Status
from faceage.errors import FaceageError
from faceage.faces.formats import open_image, with_end_marker

ADVICE: dict[str, str] = {
    Status.MISSING: "Paths are relative to the manifest's folder.",
    Status.UNREADABLE: (
        "Check that the files are whole images, and not links or placeholders. Export raw files "
        "as JPEG or TIFF."
    ),
    Status.TOO_LARGE: "Reduce the images to under 150 megapixels.",
    Status.NO_FACE: "If the images are already cropped to the face, pass faces.cropped=true.",
    Status.NO_TEMPLATE: "The matcher's output is NaN or zero. Check its weights.",
    Status.DUPLICATE: "These files or vectors are identical to others of their subject.",
    Status.TWO_SUBJECTS: "These files or vectors are identical to another subject's.",
}
FEWEST_TO_JUDGE = 100  # images

# Positions are in pixels of the full-size image as a viewer shows it, from its top left corner.
# They do not follow `turn`.
FACE = np.dtype(
    [
        ("status", "U12"),
        ("box", "f4", (4,)),  # left, top, right, bottom
        ("landmarks", "f4", (5, 2)),  # eyes, nose, mouth corners; left to right once upright
        ("confidence", "f4"),
        ("turn", "i2"),  # that makes the face upright: 0, 90, 180 or 270 degrees clockwise
    ]
)


def face_record(
    status: Status,
    box: np.ndarray | float = np.nan,
    landmarks: np.ndarray | float = np.nan,
    confidence: float = np.nan,
) -> np.ndarray:
    """One `FACE` record."""
    return np.array((status.value, box, landmarks, confidence, 0), FACE)


def explain_failures(statuses: Counter[str]) -> str:
    """How many images failed, why, and what to do about the most common cause."""
    failed = [(status, number) for status, number in statuses.most_common() if status != Status.OK]
    if not failed:
        return ""
    causes = ", ".join(f"{status}: {number:,}" for status, number in failed)
    total = statuses.total()
    return (
        f"{total - statuses[Status.OK]:,} of {total:,} images failed ({causes}). "
        f"{ADVICE[failed[0][0]]}"
    )


def stop_if_most_fail(statuses: Counter[str]) -> None:
    """Raise once a random share of the images shows, by three SDs, that over half of all fail."""
    total = statuses.total()
    sd = np.sqrt(total) / 2  # of a binomial count with a chance of one half
    if total >= FEWEST_TO_JUDGE and statuses[Status.OK] < total / 2 - 3 * sd:
        raise FaceageError(f"Stopped, because {explain_failures(statuses)}")


WHITES = [2**bits - 1 for bits in (1, 8, 10, 12, 14, 16)]  # at each depth that cameras write
GRAY = 128  # fills the part of a crop that is outside its photograph
WORKING_SIDE = 1000  # a large image is reduced, but its longer side stays above this


class Undecodable(Exception):
    """The bytes are no image that faceage reads."""

    def __init__(self, status: Status) -> None:
        self.status = status


@dataclass(frozen=True)
class Photo:
    """An image, perhaps reduced, and the file's bytes for when a small face needs every pixel."""

    image: Image.Image
    scale: float  # pixels of `image` per full-size pixel
    content: bytes
    _arrays: dict[int, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def size(self) -> np.ndarray:
        """Full-size width and height."""
        return np.array(self.image.size) / self.scale

    def at_least(self, scale: float) -> "Photo":
        """This photo with at least `scale` pixels per full-size pixel, if the file has them."""
        return self if self.scale >= min(scale, 1) else decode(self.content, reduce=False)

    def warp(self, matrix: np.ndarray, width: int, height: int, fill: int = GRAY) -> np.ndarray:
        """Resample by a similarity transform (2, 3) from full-size positions, without aliasing."""
        zoom = float(np.hypot(*matrix[:, 0]))
        photo = self.at_least(zoom)
        factor = max(1, int(photo.scale / zoom))
        factor -= factor % 2 if factor > 4 else 0  # halving is much the quickest way to reduce
        linear = matrix[:, :2] * factor / photo.scale
        shift = matrix[:, 2] + linear.sum(axis=1) / 2 - 0.5  # OpenCV counts from pixel centers
        return cv2.warpAffine(
            photo._reduced(factor),
            np.column_stack([linear, shift]),
            (width, height),
            borderValue=(fill,) * 3,
        )

    def _reduced(self, factor: int) -> np.ndarray:
        """The means of squares of this many pixels a side. Detection and the crop share them."""
        if factor not in self._arrays:
            if factor % 2:
                pixels = np.asarray(self.image.reduce(factor) if factor > 1 else self.image)
            else:
                pixels = _halved(self._reduced(factor // 2))
            self._arrays[factor] = pixels
        return self._arrays[factor]


def _halved(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    if height % 2 or width % 2:
        pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def decode(content: bytes, *, reduce: bool = True) -> Photo:
    """Decode a file's bytes, or raise `Undecodable`."""
    with _decoding():
        try:
            image, scale, wanted = _loaded(content, reduce)
        except OSError:
            image, scale, wanted = _loaded(with_end_marker(content), reduce)
        with suppress(Exception):  # damaged EXIF does not spoil the pixels
            ImageOps.exif_transpose(image, in_place=True)
        image = _rgb(image)
    if (factor := int(wanted * scale)) > 1:
        image, scale = image.reduce(factor), scale / factor
    return Photo(image, scale, content)


def _loaded(content: bytes, reduce: bool) -> tuple[Image.Image, float, int]:
    """The pixels, the scale at which they were read, and the factor of reduction that is wanted."""
    image = open_image(io.BytesIO(content))
    scale, wanted = 1.0, max(image.size) // WORKING_SIDE if reduce else 1
    if wanted > 1:  # JPEG can skip the detail while it decodes
        width, smaller = image.width, [max(1, side // wanted) for side in image.size]
        drafted = image.draft(None, (smaller[0], smaller[1]))
        scale = drafted[1][2] / width if drafted else 1.0
    image.load()
    return image, scale, wanted


def header_status(file: Path) -> Status:
    """What a file's header alone says. Damage further in shows only when it is decoded."""
    try:
        with _decoding(), file.open("rb") as stream:
            open_image(stream)
    except Undecodable as error:
        return error.status
    return Status.OK


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise Undecodable(Status.TOO_LARGE) from error
    except MemoryError:  # the machine's fault, which must not be cached as the file's
        raise
    except Exception as error:  # a damaged file makes Pillow raise errors of many types
        raise Undecodable(Status.UNREADABLE) from error


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":
        negative = _white_is_zero(image)  # Pillow undoes that only up to 8 bits
        image = _eight_bits(np.asarray(image))
        image = ImageOps.invert(image) if negative else image
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):  # a printer's inks are far from plain complements
            screen = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), screen, outputMode="RGB"
            )
            image = converted or image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _white_is_zero(image: Image.Image) -> bool:
    is_tiff = isinstance(image, TiffImagePlugin.TiffImageFile)
    return is_tiff and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0


def _eight_bits(gray: np.ndarray) -> Image.Image:
    """Pillow would clip deep gray to white. A 16-bit file may hold only 10, 12 or 14 bits."""
    gray = np.nan_to_num(gray.astype(np.float32), posinf=0).clip(0)
    white = next((level for level in WHITES if gray.max() <= level), gray.max())
    return Image.fromarray((gray * (255 / white)).round().astype(np.uint8))
