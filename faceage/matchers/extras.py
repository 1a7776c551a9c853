"""Import a library that only one backend needs."""

from importlib import import_module
from typing import Any

from faceage.errors import FaceageError


def optional(library: str, extra: str) -> Any:
    """The library's module, or an error that names the extra which installs it."""
    try:
        return import_module(library)
    except ImportError as error:
        raise FaceageError(
            f"This matcher needs {library}, which cannot be imported ({error}). Install faceage "
            f"with its {extra} extra: pip install '.[{extra}]' in faceage's folder."
        ) from error
