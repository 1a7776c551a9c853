"""Recognize a sweep's finished jobs, and sum them up in a table and a comparison."""

import time
import uuid
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pandas as pd

from faceage.aging.models import years_columns
from faceage.commands.compare import compare
from faceage.errors import FaceageError
from faceage.extraction.extractor import Extractor
from faceage.matchers.contract import ImageMatcher
from faceage.matchers.onnx import Onnx, model_digest
from faceage.page.blocks import write_csv
from faceage.results import SWEEP_TABLE, Run
from faceage.settings import describe
from faceage.stats.bootstrap import Estimate
from faceage.storage.atomic import atomic
from faceage.storage.cache import Cache
from faceage.storage.keys import LIBRARIES, content_digest, settings_digest, versions

RESUMED = ("evaluate", "train", "embed", "orb", "analyze")  # all their inputs are known beforehand


def stamp(command: str, settings: dict[str, Any]) -> str:
    """A digest of a job's settings and of every file that it reads, so that no skip is stale."""
    if command not in RESUMED:
        return uuid.uuid4().hex[:10]
    described = describe({k: v for k, v in settings.items() if k not in ("out", "cache", "loader")})
    if isinstance(matcher := settings.get("matcher"), ImageMatcher):
        described["matcher"] = matcher.identity()
    # A data set's folder may hold anything, this sweep included. Its images are hashed below.
    inputs = [content_digest(described[key], folders=key != "data") for key in sorted(described)]
    if isinstance(matcher, Onnx) and (model := Path(matcher.weights).expanduser()).is_file():
        inputs.append(model_digest(model))  # its tensors may be in other files
    if hasattr(settings.get("data"), "load"):
        cache = Cache.at(settings["cache"])
        images = Extractor(settings["data"].load(cache), cache).images
        inputs.append(images.drop(columns="file").to_csv())
    return settings_digest(versions(LIBRARIES), command, described, inputs)[:10]


SHOWN = ["run", "status", "subjects", "fnmr", "slope", "validation", "accuracy"]


def conclude(folder: Path, records: list[dict[str, Any]]) -> str:
    """Write the table of all jobs and, if they are studies, compare them. Say what was written."""
    runs = [Run(folder / record["folder"]) for record in records if "folder" in record]
    table = pd.DataFrame(
        {"run": record["run"], **record["settings"], "status": record["status"]}
        | {"label": record["label"], "folder": record.get("folder"), "error": record.get("error")}
        | (_figures(Run(folder / record["folder"]).results) if "folder" in record else {})
        for record in records
    )
    set_aside([folder / SWEEP_TABLE, folder / "comparison"])  # they may be of other jobs
    with atomic(folder / SWEEP_TABLE) as draft:
        write_csv(table, draft)
    shown = table[table.columns.intersection(SHOWN, sort=False)]
    parts = [
        "\n" + shown.to_string(index=False, float_format="{:.4g}".format, na_rep=""),
        f"Table: {folder / SWEEP_TABLE}",
    ]
    if len(runs) > 1 and (runs[0].folder / "genuine.parquet").exists():
        try:
            parts.append(
                str(compare([folder], out=folder / "comparison", seed=runs[0].config["seed"]))
            )
        except FaceageError as error:
            parts.append(f"There is no comparison. {error}")
    return "\n\n".join(parts)


def set_aside(paths: list[Path]) -> None:
    """Move those of these files and folders that exist into `earlier/` beside them."""
    if old := [path for path in paths if path.exists()]:
        earlier = old[0].parent / "earlier"
        earlier.mkdir(exist_ok=True)
        place = mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=earlier)
        for path in old:
            path.rename(Path(place, path.name))


def _figures(results: dict[str, Any]) -> dict[str, Any]:
    """A run's headline numbers, at its first FMR that has a threshold and by model B_T."""
    figures = results.get("counts", {}) | {
        key: value
        for key in ("validation", "accuracy", "eer")
        if isinstance(value := results.get(key), float)
    }
    figures |= next(
        (p for p in results.get("operating_points", []) if p.get("threshold") is not None), {}
    )
    if model := results.get("models", {}).get("B_T"):
        figures |= Estimate(**model["slope"]).named("slope")
        for name, entries in (
            ("reenrollment", model["reenrollment"]),
            ("tolerated_99", model["tolerated"]),
        ):
            for entry in entries:
                if entry["fmr"] == figures.get("fmr") and entry.get("coverage", 0.99) == 0.99:
                    figures |= years_columns(name, entry)
    return figures
