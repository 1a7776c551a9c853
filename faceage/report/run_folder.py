"""A run's `results.json` and `config.yaml`: writing them, and opening a finished run."""

import html
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from faceage import __version__
from faceage.errors import FaceageError, require
from faceage.report.export import read_csv
from faceage.storage.checksums import naming_damage, require_unchanged
from faceage.storage.output import RESULTS, Output
from faceage.storage.versions import LIBRARIES, versions

FORMAT = 1
SWEEP_TABLE = "runs.csv"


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
        require(
            (self.folder / RESULTS).is_file(),
            f"{self.folder} is not a whole run folder: it has no {RESULTS}.",
        )
        with naming_damage(self.folder / RESULTS):
            results = json.loads((self.folder / RESULTS).read_bytes())
            require(
                results["format"] <= FORMAT,
                f"{self.folder} is from a newer faceage. Upgrade to open it.",
            )
        with naming_damage(self.folder):
            require_unchanged(self.folder, RESULTS)
            return _completed(results)

    @cached_property
    def config(self) -> dict[str, Any]:
        with naming_damage(self.folder / "config.yaml"):
            config = yaml.safe_load((self.folder / "config.yaml").read_bytes())
            if not isinstance(config, dict) or "versions" not in config:  # which comes last
                raise ValueError("it is cut short")
        if isinstance(config.get("format"), str):  # release 0.1.0 gave two things this key
            config |= {"format": 1, "score_format": config["format"]}
        return config

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def table(self, name: str) -> pd.DataFrame:
        """`genuine`, `images`, or the name of any file in `tables/`."""
        files = [*self.folder.glob("*.parquet"), *self.folder.glob("tables/*.csv")]
        path = next((file for file in files if file.stem == name), None)
        if path is None:
            known = ", ".join(sorted(file.stem for file in files)) or "none"
            raise FaceageError(f"{self.folder} has no table {name!r}. It has: {known}.")
        with naming_damage(path):
            if path.suffix == ".csv":
                return read_csv(path)
            require_unchanged(self.folder, path.name)
            return pd.read_parquet(path)

    def __str__(self) -> str:
        where = f"Report: {self.report}" if self.report.exists() else f"Saved in {self.folder}"
        return "\n\n".join([*self.summary, where])

    def _repr_html_(self) -> str:
        """For Jupyter: the answer, and the report's first figure."""
        page = self.report.read_text("utf-8") if self.report.exists() else ""
        figure = re.search(r'<img src="data:image/png[^"]*"', page)
        text = "".join(f"<p>{html.escape(line)}</p>" for line in str(self).splitlines() if line)
        return text + (f'{figure[0]} width="640">' if figure else "")


def _completed(results: dict[str, Any]) -> dict[str, Any]:
    """Add to a study's results what release 0.1.0 recorded only as one of its notes."""
    if "notes" in results and "names_subjects" not in results:
        anonymous = any(note.startswith("The scores name no subjects") for note in results["notes"])
        return results | {"names_subjects": not anonymous}
    return results


@contextmanager
def writing(output: Output, config: dict[str, Any]) -> Iterator[Path]:
    """Yield the run folder's draft, and add the resolved config with the libraries' versions."""
    with output.draft() as draft:
        yield draft
        made_with = {"faceage": __version__, **versions(LIBRARIES)}
        record = {"format": FORMAT, **plain(config), "versions": made_with}
        text = yaml.safe_dump(record, sort_keys=False, allow_unicode=True)
        (draft / "config.yaml").write_text(text, "utf-8")


def write_results(results: dict[str, Any], folder: Path) -> None:
    text = json.dumps({"format": FORMAT, **plain(results)}, indent=1, ensure_ascii=False)
    (folder / RESULTS).write_text(text + "\n", "utf-8")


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
