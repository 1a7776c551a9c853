"""What a matcher is: settings that extract templates and score blocks of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np

from faceage.errors import FaceageError, require
from faceage.faces.crop import Crop
from faceage.matchers.identity import code_digest, content, is_builtin, is_plain, unrepeatable
from faceage.settings import describe
from faceage.storage.cache import Cache


def optional(library: str, extra: str) -> Any:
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
    """What a report says about a matcher. It holds no path."""

    name: str
    training_set: str = "not known"
    license: str = "not known"
    weights_sha256: str | None = None

    def origin(self) -> str:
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
    """A matcher whose score is an increasing function of a dot product. By default, the cosine."""

    def vectors(self, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each template's vector as a reference, and as a probe."""
        directions = unit(templates)
        return directions, directions

    def score(self, products: np.ndarray) -> np.ndarray:
        """The increasing function."""
        return products

    def compare(self, references: np.ndarray, probes: np.ndarray) -> np.ndarray:
        return self.score(self.vectors(references)[0] @ self.vectors(probes)[1].T)

    def usable(self, templates: np.ndarray) -> np.ndarray:
        parts = np.array_split(templates, 1 + len(templates) // 4096)
        return np.concatenate([np.isfinite(self.vectors(part)[1]).all(axis=1) for part in parts])


class ImageMatcher(Matcher):
    """A matcher that makes its templates from face crops. Best as a frozen dataclass."""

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
        how += f" with a margin of {self.crop.margin}" * bool(self.crop.margin)
        order = "BGR" if getattr(self, "channels", None) == "bgr" else "RGB"
        return (
            f"The matcher was given {order} crops of "
            f"{self.crop.width} x {self.crop.height} pixels, "
            f"{'resized from whole images' if cropped else how}."
        )

    def fingerprint(self) -> object:
        """All that the templates depend on. The weights count by content, not by path."""
        digest = self.card().weights_sha256
        return self.identity() | ({"weights": digest} if digest else {})

    def identity(self) -> dict[str, Any]:
        """The class and its settings; for a user's class, also its code and the files it names."""
        if is_builtin(type(self)):
            return describe(self)
        if "_given" in vars(self):
            state = {name: value for name, value in vars(self).items() if is_plain(value)}
            settings = [vars(self)["_given"], self.crop, dict(sorted(state.items()))]
        else:
            settings = [self]
        return describe(self) | {"_code": self._code or unrepeatable(), "_set": content(settings)}


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows of length 1, in float32. A row of zeros has no direction, and becomes NaN."""
    vectors = vectors.astype(np.float32, copy=False)
    with np.errstate(invalid="ignore", divide="ignore"):
        return vectors / np.sqrt(np.vecdot(vectors, vectors))[:, None]


HEADER = 4  # bytes that hold a template's length; a length of zero is a failure


class OpaqueMatcher(ImageMatcher):
    """Keeps each template, of any length up to `template_bytes`, in a row of uint8."""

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
