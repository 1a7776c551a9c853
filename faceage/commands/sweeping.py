"""What a sweep needs besides its jobs: knowing a finished one, and summing them all up."""

import inspect
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from faceage import __version__
from faceage.analysis.resampling import Estimate
from faceage.analysis.settings import Analysis
from faceage.commands.compare import compare
from faceage.errors import FaceageError
from faceage.extraction.extractor import Extractor
from faceage.report.export import write_csv
from faceage.report.run_folder import SWEEP_TABLE, Run
from faceage.settings import describe
from faceage.storage.atomic import atomic
from faceage.storage.cache import Cache
from faceage.storage.digests import file_digest, settings_digest
from faceage.storage.saved import RECORD

RESUMED = ("evaluate", "train", "embed", "orb", "analyze")  # all their inputs are known beforehand


def stamp(command: str, settings: dict[str, Any]) -> str:
    """A digest of a job's settings and of every file that it reads, so that no skip is stale."""
    if command not in RESUMED:
        return uuid.uuid4().hex[:10]
    described = describe({k: v for k, v in settings.items() if k not in ("out", "cache", "loader")})
    paths = [Path(text).expanduser() for text in _strings(described)]
    files = [file for path in paths for file in (path, path / RECORD) if os.path.isfile(file)]  # noqa: PTH113 (any text may be here)
    if settings.get("matcher"):
        files.append(Path(inspect.getfile(type(settings["matcher"]))))
    images = ""
    if hasattr(settings.get("data"), "load"):
        cache = Cache.at(settings["cache"])
        images = Extractor(settings["data"].load(cache), cache).images.drop(columns="file").to_csv()
    return settings_digest(__version__, command, described, list(map(file_digest, files)), images)[
        :10
    ]


def conclude(folder: Path, records: list[dict[str, Any]]) -> str:
    """Write the table of all jobs and, if they are studies, compare them. Say what was written."""
    rows = [
        {"run": record["run"], **record["settings"], "status": record["status"]}
        | {"folder": record.get("folder"), "error": record.get("error")}
        | (_figures(Run(folder / record["folder"]).results) if "folder" in record else {})
        for record in records
    ]
    table = pd.DataFrame(rows)
    with atomic(folder / SWEEP_TABLE) as draft:
        write_csv(table, draft)
    shown = table[
        table.columns.intersection(
            ["run", "status", "subjects", "fnmr", "slope", "validation", "accuracy"], sort=False
        )
    ]
    lines = [
        "",
        shown.to_string(index=False, float_format="{:.4g}".format, na_rep=""),
        "",
        f"Table: {folder / SWEEP_TABLE}",
    ]

    shutil.rmtree(folder / "comparison", ignore_errors=True)
    studies = [
        folder / name
        for name in table["folder"].dropna()
        if (folder / name / "genuine.parquet").exists()
    ]
    if len(studies) > 1:
        try:
            lines += [
                "",
                str(compare([folder], out=folder / "comparison", **_settings_of(studies[0]))),
            ]
        except FaceageError as error:
            lines += ["", f"There is no comparison. {error}"]
    return "\n".join(lines)


def _settings_of(run: Path) -> dict[str, Any]:
    config = Run(run).config
    analysis = {key: value for key, value in config["analysis"].items() if key != "_target_"}
    return {"analysis": Analysis(**analysis), "seed": config["seed"]}


def _figures(results: dict[str, Any]) -> dict[str, Any]:
    """A run's headline numbers, at its first FMR and by model B_T."""
    figures = results.get("counts", {}) | {
        key: value
        for key in ("validation", "accuracy", "eer")
        if isinstance(value := results.get(key), float)
    }
    figures |= next(iter(results.get("operating_points", [])), {})
    if model := results.get("models", {}).get("B_T"):
        figures |= Estimate(**model["slope"]).named("slope")
        firsts = {
            "reenrollment": model["reenrollment"][:1],
            "tolerated_99": model["tolerated"][1:2],
        }
        for name, entries in firsts.items():
            for entry in entries:
                figures |= Estimate(entry["years"], entry["low"], entry["high"]).named(name)
                figures[f"{name}_status"] = entry["status"]
    return figures


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value
