"""Sum up a sweep: the table of its jobs, and their comparison."""

import time
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pandas as pd

from faceage.analysis.models import years_columns
from faceage.analysis.resampling import Estimate
from faceage.commands.compare import compare
from faceage.errors import FaceageError
from faceage.report.export import write_csv
from faceage.report.run_folder import SWEEP_TABLE, Run
from faceage.storage.atomic import atomic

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
