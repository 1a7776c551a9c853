"""What a matcher is: settings that extract templates and score blocks of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np

from faceage.errors import FaceageError, require
from faceage.faces.crop import Crop
from faceage.settings import describe
from faceage.storage.cache import Cache
from faceage.storage.keys import code_digest, content_digest, is_builtin, unique_key


def import_extra(library: str, extra: str) -> Any:
    """The library's module, or an error that names the extra which installs it."""
    try:
        return import_module(library)
    except ImportError as error:
        raise FaceageError(
            f"This matcher needs {library}, which cannot be imported ({error}). Install faceage "
            f"with its {extra} extra: pip install '.[{extra}]' in faceage's folder."
        ) from error


@dataclass(frozen=True)
class Card:
    """What a report says about a matcher. Reports are passed on, so it must hold no path.

    Args:
        name: The matcher's name.
        training_set: What it was trained on.
        license: The terms of its weights.
        weights_sha256: The digest of its weights, which also enters the cache key.

    Example:
        >>> faceage.Card("Mine", license="MIT").origin()
        'Matcher: Mine. Training set: not known. License: MIT.'
    """

    name: str
    training_set: str = "not known"
    license: str = "not known"
    weights_sha256: str | None = None

    def origin(self) -> str:
        """The card as sentences."""
        text = f"Matcher: {self.name}. Training set: {self.training_set}. License: {self.license}."
        return f"{text} SHA-256: {self.weights_sha256}." if self.weights_sha256 else text


class Matcher(ABC):
    """Scores templates, which are the rows of an array. A higher score means more alike."""

    symmetric: ClassVar[bool] = True  # if not, impostor pairs are scored in both orders

    def card(self) -> Card:
        """The name and origin of the matcher."""
        return Card(type(self).__name__)

    @abstractmethod
    def compare(self, references: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """The scores (n, m) of n reference templates against m probe templates."""

    def usable(self, templates: np.ndarray) -> np.ndarray:
        """Which templates can be scored: finite floats, or anything else that is not all zeros."""
        rows = np.ascontiguousarray(templates).reshape(len(templates), -1)
        if rows.dtype.kind in "fc":
            return np.isfinite(rows).all(axis=1)
        return np.count_nonzero(rows.view(np.uint8), axis=1) > 0


class VectorMatcher(Matcher):
    """A matcher whose score is an increasing function of a dot product. By default, the cosine.

    Inherit from it beside `ImageMatcher` in place of writing `compare`, which is slower.

    Example:
        >>> faceage.VectorMatcher().compare(np.array([[2, 0]]), np.array([[1, 0], [0, 1]]))
        array([[1., 0.]], dtype=float32)
    """

    def vectors(self, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each template's vector as a reference, and as a probe."""
        directions = unit(templates)
        return directions, directions

    def score(self, products: np.ndarray) -> np.ndarray:
        """The scores for these dot products. It must be an increasing function."""
        return products

    def compare(self, references: np.ndarray, probes: np.ndarray) -> np.ndarray:
        return self.score(self.vectors(references)[0] @ self.vectors(probes)[1].T)

    def usable(self, templates: np.ndarray) -> np.ndarray:
        parts = np.array_split(templates, 1 + len(templates) // 4096)  # to bound the memory
        return np.concatenate([np.isfinite(self.vectors(part)[1]).all(axis=1) for part in parts])


class ImageMatcher(Matcher):
    """The base of a matcher that makes its templates from face crops.

    A subclass sets `crop`, and defines `extractor` and `compare`. It is best a frozen dataclass,
    whose fields are its settings.

    Example:
        >>> class Brightness(faceage.ImageMatcher):
        ...     crop = faceage.Crop(8, 8)
        ...     def extractor(self, device):
        ...         return lambda crops: crops.mean(axis=(1, 2, 3))[:, None]
        ...     def compare(self, references, probes):
        ...         return -abs(references - probes.T)
        >>> Brightness().extractor("cpu")(np.ones((1, 8, 8, 3), np.uint8))
        array([[1.]])
    """

    crop: Crop
    thread_safe: ClassVar[bool] = False  # if so, each CPU core runs the extractor on its own batch
    _code: ClassVar[str | None]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Read on import, since a file edited later is not the code that this process runs.
        cls._code = code_digest(cls)

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        if cls.__init__ is object.__init__:
            require(not arguments and not keywords, f"{cls.__name__} takes no settings.")
        matcher = super().__new__(cls)
        if "__dataclass_fields__" not in vars(cls):  # it may keep no trace of its arguments
            vars(matcher)["_given"] = [arguments, keywords]
        return matcher

    def prepared(self, cache: Cache, device: str) -> Self:
        """A copy with its weights at hand and every automatic setting decided."""
        return self

    @abstractmethod
    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        """Load what is needed, and return the function from uint8 RGB crops to templates.

        Crops come as (n, height, width, 3). A row of NaN means that a crop gave no template.
        """

    def input_form(self, cropped: bool) -> str:
        """A sentence for the report. `cropped` says that the images were only resized."""
        placed = {"box": "cut by the face's box", "eyes": "aligned by the eyes"}
        how = placed.get(self.crop.align, "aligned by five landmarks")
        if self.crop.margin:
            how += f" with a margin of {self.crop.margin}"
        order = {"bgr": "BGR", "gray": "gray"}.get(str(getattr(self, "channels", None)), "RGB")
        return (
            f"The matcher was given {order} crops of "
            f"{self.crop.width} x {self.crop.height} pixels, "
            f"{'resized from whole images' if cropped else how}."
        )

    def fingerprint(self) -> object:
        """All that the templates depend on. The weights count by content, not by path."""
        digest = self.card().weights_sha256
        return self.identity() | ({"weights": digest} if digest else {})

    def identity(self) -> dict[str, object]:
        """The class and its settings; for a user's class, also its code and the files it names."""
        if is_builtin(type(self)):
            return describe(self)
        state: object = self
        if "_given" in vars(self):
            attributes = {name: item for name, item in vars(self).items() if _is_setting(item)}
            state = [vars(self)["_given"], self.crop, dict(sorted(attributes.items()))]
        code = self._code or unique_key()
        return describe(self) | {"_code": code, "_state": content_digest(state)}


def _is_setting(value: object) -> bool:
    """Whether an attribute is plain data, and not something loaded, such as an SDK's handle."""
    if is_dataclass(value) or isinstance(value, np.ndarray):
        return True
    return "_target_" not in repr(describe(value))  # which is how other objects are described


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows of length 1, in float32. A row of zeros has no direction, and becomes NaN."""
    vectors = vectors.astype(np.float32, copy=False)
    with np.errstate(invalid="ignore", divide="ignore"):
        return vectors / np.sqrt(np.vecdot(vectors, vectors))[:, None]


HEADER = 4  # bytes that start a row and hold its template's length, which is 0 for a failure


class OpaqueMatcher(ImageMatcher):
    """The base for an SDK whose templates are bytes, and which compares two at a time.

    A subclass sets `crop`, and defines `template` and `match`. A template may have any length up
    to `template_bytes`.

    Example:
        >>> class Exact(faceage.OpaqueMatcher):
        ...     crop = faceage.Crop(8, 8)
        ...     def template(self, crop):
        ...         return crop.tobytes()
        ...     def match(self, reference, probe):
        ...         return float(reference == probe)
        >>> templates = Exact().extractor("cpu")(np.ones((1, 8, 8, 3), np.uint8))
        >>> Exact().compare(templates, templates)
        array([[1.]], dtype=float32)
    """

    symmetric: ClassVar[bool] = False  # until its author says so
    template_bytes: int = 4096

    @abstractmethod
    def template(self, crop: np.ndarray) -> bytes | None:
        """The template of one uint8 RGB crop (height, width, 3), or None if there is none."""

    @abstractmethod
    def match(self, reference: bytes, probe: bytes) -> float:
        """The score of two templates. Higher means more alike."""

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        return lambda crops: np.array([self._packed(self.template(crop) or b"") for crop in crops])

    def compare(self, references: np.ndarray, probes: np.ndarray) -> np.ndarray:
        others = list(map(_unpacked, probes))
        scores = np.empty((len(references), len(probes)), np.float32)
        for row, reference in zip(scores, map(_unpacked, references), strict=True):
            row[:] = [self.match(reference, probe) for probe in others]
        return scores

    def _packed(self, template: bytes) -> np.ndarray:
        require(
            len(template) <= self.template_bytes,
            f"{type(self).__name__} made a template of {len(template):,} bytes. Raise its "
            f"template_bytes, which is {self.template_bytes:,}.",
        )
        row = len(template).to_bytes(HEADER) + template.ljust(self.template_bytes, b"\0")
        return np.frombuffer(row, np.uint8)


def _unpacked(row: np.ndarray) -> bytes:
    return row[HEADER : HEADER + int.from_bytes(row[:HEADER].tobytes())].tobytes()
