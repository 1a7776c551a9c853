"""The digests that every cache key is made of: files, settings, our code and the libraries."""

import hashlib
import json
import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path


def file_digest(path: Path) -> str:
    """The hex digest of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def settings_digest(*settings: object) -> str:
    """The hex digest of values that JSON can hold."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()


PACKAGE = Path(__file__).parents[1]
# Those that take part in making a face's position, a template or a trained matcher. Some are
# published under several names.
EXTRACTION_LIBRARIES = (
    "torch",
    "torchvision",
    "lightning",
    "facenet-pytorch",
    "safetensors",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "pillow",
    "pillow-simd",
    "opencv-python-headless",
    "opencv-python",
    "opencv-contrib-python-headless",
    "opencv-contrib-python",
    "onnx",
    "onnxruntime",
    "onnxruntime-gpu",
    "dlib",
    "dlib-bin",
)
# Those that read tables, analyze scores or write the report.
OTHER_LIBRARIES = (
    "pyarrow",
    "chardet",
    "clevercsv",
    "openpyxl",
    "python-calamine",
    "formulaic",
    "matplotlib",
    "jinja2",
)
LIBRARIES = EXTRACTION_LIBRARIES + OTHER_LIBRARIES


@cache
def source_digest() -> str:
    """The digest of faceage's own code, page template and packaged weights."""
    patterns = ("*.py", "*.html", "*.json", "*.safetensors")
    files = sorted(file for pattern in patterns for file in PACKAGE.rglob(pattern))
    return settings_digest({f.relative_to(PACKAGE).as_posix(): file_digest(f) for f in files})


@cache  # a library that is upgraded under a running process is not the one that it runs
def versions(libraries: tuple[str, ...]) -> dict[str, str]:
    """The versions of Python and of those libraries that are installed, and faceage's digest."""
    installed = {"python": platform.python_version(), "faceage_source": source_digest()}
    for name in libraries:
        with suppress(metadata.PackageNotFoundError):
            installed[name] = metadata.version(name)
    return installed
