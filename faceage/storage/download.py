"""Fetch a file once, and keep it only after it is verified."""

from collections.abc import Callable
from pathlib import Path

from faceage.errors import FaceageError
from faceage.progress import working
from faceage.storage.atomic import atomic


def download(url: str, target: Path, *, verify: Callable[[Path], object], otherwise: str) -> Path:
    """Return `target`, fetched from `url` if it is absent.

    `verify` raises `FaceageError` for a wrong file, whether fetched or put there by hand.
    `otherwise` names the setting that takes the user's own copy.
    """
    try:
        if target.exists():
            verify(target)
        else:
            from pooch import HTTPDownloader

            with atomic(target) as draft, working(f"Downloading {target.name}"):
                HTTPDownloader()(url, str(draft), None)
                verify(draft)
    except (OSError, FaceageError) as error:
        cause = error if isinstance(error, FaceageError) else type(error).__name__
        raise FaceageError(
            f"Could not get {target.name} ({cause}).\n"
            f"Fetch {url}\nand save it as {target}\nor {otherwise}."
        ) from error
    return target
