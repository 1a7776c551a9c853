"""What a comparison needs of a finished study, read and checked in one place."""

from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from faceage.analysis.settings import Analysis
from faceage.analysis.study import Thresholds
from faceage.errors import require
from faceage.report.run_folder import Run
from faceage.scoring.archive import load_impostors
from faceage.storage.checksums import naming_damage, require_unchanged


@dataclass(frozen=True)
class StoredStudy:
    """A run of `evaluate` or `analyze`. `analysis` has its settings, which are not yet checked."""

    matcher: str
    genuine: pd.DataFrame
    thresholds: Thresholds
    fmrs: list[float]
    analysis: dict[str, Any]
    notes: list[str]
    synthetic: bool
    names_subjects: bool

    @classmethod
    def read(cls, run: Run) -> "StoredStudy":
        with naming_damage(run.folder):
            results = run.results
            require(
                "models" in results and "operating_points" in results,
                f"{run.folder} is not a run of evaluate or analyze, nor a sweep of them.",
            )
            genuine = run.table("genuine")
            if len(genuine[["subject", "score"]]) != results["counts"]["genuine"]:
                raise ValueError("genuine.parquet and results.json disagree")
            points = {point["fmr"]: point["threshold"] for point in results["operating_points"]}
            thresholds: Thresholds = points
            if results["counts"]["impostor"]:
                require_unchanged(run.folder, "impostors.npz")
                thresholds = load_impostors(run.folder / "impostors.npz")
            settings = run.config["analysis"]
            return cls(
                matcher=results["matcher"]["name"],
                genuine=genuine,
                thresholds=thresholds,
                fmrs=list(points),
                analysis={field.name: settings[field.name] for field in fields(Analysis)},
                notes=list(results["notes"]),
                synthetic=results["synthetic"],
                names_subjects=results["names_subjects"],
            )
