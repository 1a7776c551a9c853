"""SHA-256 digests of files and of settings, from which every cache key is made."""

import hashlib
import json
from pathlib import Path


def file_digest(path: Path) -> str:
    """The hex digest of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def settings_digest(*settings: object) -> str:
    """The hex digest of values that JSON can hold."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
