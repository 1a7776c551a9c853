"""Which code and which libraries are making a result, for its cache key and for its record."""

import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from faceage.storage.digests import file_digest, settings_digest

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
