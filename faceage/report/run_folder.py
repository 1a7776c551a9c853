"""The folder that a command writes: whole or not at all, and never over another run."""

import html
import json
import math
import os
import platform
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from faceage.errors import FaceageError, require
from faceage.storage.atomic import atomic

FORMAT = 1
SWEEP_TABLE = "runs.csv"
LIBRARIES = ["faceage", "torch", "torchvision", "lightning", "facenet-pytorch", "numpy", "scipy"]
LIBRARIES += ["pandas", "scikit-learn", "formulaic", "pillow", "opencv-python-headless"]


@dataclass(frozen=True)
class Run:
    """A finished run. `results` is its `results.json`, and `table` reads its other files."""

    folder: Path
    summary: list[str] = field(default_factory=list)  # the answer, then what qualifies it

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", Path(self.folder).expanduser())

    def __fspath__(self) -> str:
        return str(self.folder)

    @cached_property
    def results(self) -> dict[str, Any]:
        try:
            results = json.loads((self.folder / "results.json").read_bytes())
        except (OSError, ValueError) as error:
            raise FaceageError(f"{self.folder} is not a whole run folder: {error}") from error
        require(
            results["format"] <= FORMAT,
            f"{self.folder} is from a newer faceage. Upgrade to open it.",
        )
        return results

    @cached_property
    def config(self) -> dict[str, Any]:
        return yaml.safe_load((self.folder / "config.yaml").read_bytes())

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def table(self, name: str) -> pd.DataFrame:
        """`genuine`, `images`, or the name of any file in `tables/`."""
        if (stored := self.folder / f"{name}.parquet").exists():
            return pd.read_parquet(stored)
        text = dict.fromkeys(["subject", "group"], str)
        path = self.folder / "tables" / f"{name}.csv"
        return pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])

    def __str__(self) -> str:
        where = f"Report: {self.report}" if self.report.exists() else f"Saved in {self.folder}"
        return "\n\n".join([*self.summary, where])

    def _repr_html_(self) -> str:
        """For Jupyter: the answer, and the report's first figure."""
        page = self.report.read_text("utf-8") if self.report.exists() else ""
        figure = re.search(r'<img src="data:image/png[^"]*"', page)
        text = "".join(f"<p>{html.escape(line)}</p>" for line in str(self).splitlines() if line)
        return text + (f'{figure[0]} width="640">' if figure else "")


def choose_folder(out: Path | str | None, command: str) -> Path:
    """`out`, once it is known to be free, or else a new folder under `runs/`."""
    if out is None:
        out = f"runs/{command}-{time.strftime('%Y-%m-%d-%H%M%S')}-{secrets.token_hex(2)}"
    folder = Path(out).expanduser()
    require(
        not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"out={out} already exists and is not an empty folder. Name another, or remove it.",
    )
    folder.parent.mkdir(parents=True, exist_ok=True)
    require(os.access(folder.parent, os.W_OK), f"out={out} cannot be written. Name another.")
    return folder


@contextmanager
def writing(folder: Path, config: dict[str, Any]) -> Iterator[Path]:
    """Yield the folder's draft, and add the resolved config with the libraries' versions."""
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    with atomic(folder.resolve()) as draft:
        draft.mkdir()
        yield draft
        record = {"format": FORMAT, **plain(config), "versions": versions}
        text = yaml.safe_dump(record, sort_keys=False, allow_unicode=True)
        (draft / "config.yaml").write_text(text, "utf-8")


def write_results(results: dict[str, Any], folder: Path) -> None:
    text = json.dumps({"format": FORMAT, **plain(results)}, indent=1, ensure_ascii=False)
    (folder / "results.json").write_text(text + "\n", "utf-8")


def plain(value: Any) -> Any:
    """As JSON can hold it: a table as its rows, and NaN and infinity as null."""
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("records"))
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
