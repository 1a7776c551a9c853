"""Fetch a file once, from a URL or from the Hugging Face hub."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from faceage.errors import FaceageError, require
from faceage.progress import working
from faceage.storage.atomic import atomic

HUB = "hf://"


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


def from_hub(address: str, folder: Path, *, otherwise: str) -> Path:
    """The file `hf://OWNER/MODEL/FILE`, kept in `folder`.

    A copy that is already there is used without asking the hub, so a study's weights never change
    under it.
    """
    from huggingface_hub import hf_hub_download

    parts = address.removeprefix(HUB).split("/", 2)
    require(len(parts) == 3 and all(parts), f"{address} is not of the form {HUB}OWNER/MODEL/FILE.")
    model, file = "/".join(parts[:2]), parts[2]
    try:
        with suppress(FileNotFoundError):
            return Path(hf_hub_download(model, file, cache_dir=folder, local_files_only=True))
        with working(f"Downloading {model}"):
            return Path(hf_hub_download(model, file, cache_dir=folder))
    except Exception as error:  # which library's errors these are depends on the hub's version
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise FaceageError(
            f"Could not get {file} ({cause}).\n"
            f"Fetch it from https://huggingface.co/{model}\nand {otherwise}."
        ) from error
