"""Decode an image file to upright 8-bit RGB, no larger than the work needs."""

import io
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageOps

from faceage.faces.face import Status

FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP", "JPEG2000", "GIF"]
MAX_PIXELS = 150_000_000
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

    @property
    def size(self) -> np.ndarray:
        """Full-size width and height."""
        return np.array(self.image.size) / self.scale

    def at_least(self, scale: float) -> "Photo":
        """This photo with at least `scale` pixels per full-size pixel, if the file has them."""
        return self if self.scale >= min(scale, 1) else decode(self.content, reduce=False)

    def warp(self, matrix: np.ndarray, width: int, height: int) -> np.ndarray:
        """Resample by a similarity transform (2, 3) from full-size positions, without aliasing."""
        zoom = float(np.hypot(*matrix[:, 0]))
        photo = self.at_least(zoom)
        factor = max(1, int(photo.scale / zoom))
        linear = matrix[:, :2] * factor / photo.scale
        shift = matrix[:, 2] + linear.sum(axis=1) / 2 - 0.5  # OpenCV counts from pixel centers
        pixels = np.asarray(photo.image.reduce(factor) if factor > 1 else photo.image)
        return cv2.warpAffine(
            pixels, np.column_stack([linear, shift]), (width, height), borderValue=(128, 128, 128)
        )


def decode(content: bytes, *, reduce: bool = True) -> Photo:
    """Decode a file's bytes, or raise `Undecodable`."""
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        scale, wanted = 1.0, max(image.size) // WORKING_SIDE if reduce else 1
        if wanted > 1:  # JPEG can skip the detail while it decodes
            width, smaller = image.width, [max(1, side // wanted) for side in image.size]
            drafted = image.draft(None, (smaller[0], smaller[1]))
            scale = drafted[1][2] / width if drafted else 1.0
        ImageOps.exif_transpose(image, in_place=True)
        image = _rgb(image)
    except Image.DecompressionBombError as error:
        raise Undecodable(Status.TOO_LARGE) from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:
        raise Undecodable(Status.UNREADABLE) from error
    if (factor := int(wanted * scale)) > 1:
        image, scale = image.reduce(factor), scale / factor
    return Photo(image, scale, content)


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit gray to white
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
