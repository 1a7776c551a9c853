"""`faceage compare`: one report over several runs."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from faceage.analysis.comparison import compare_studies
from faceage.analysis.pairing import image_columns, shared_comparisons
from faceage.analysis.settings import Analysis
from faceage.analysis.study import Thresholds
from faceage.commands.analyze import ANONYMOUS
from faceage.errors import FaceageError, require
from faceage.report.comparison.page import page
from faceage.report.numbers import plural
from faceage.report.page import write_page
from faceage.report.run_folder import (
    SWEEP_TABLE,
    Run,
    choose_folder,
    write_results,
    writing,
)
from faceage.report.study.write import SYNTHETIC
from faceage.scoring.archive import load_impostors
from faceage.settings import describe

UNNAMED = (
    "These runs do not name their images, so they are paired by subject ID and lapse alone. Make "
    "sure that an ID is the same person in each."
)


def compare(
    runs: list[Path],
    *,
    names: list[str] | None = None,
    analysis: Analysis | None = None,
    out: Path | None = None,
    seed: int = 0,
) -> Run:
    """Compare runs of `evaluate` or `analyze`, or those in a sweep's folder, on what they share.

    Each keeps its own thresholds, for the FMRs that all of them were run at. With no
    `analysis`, the settings are the first run's.
    """
    config = describe(dict(locals()))
    folder, found = choose_folder(out, "compare"), _named(runs, names)
    try:
        tables = {name: run.table("genuine") for name, run in found.items()}
        thresholds = {name: _thresholds(run) for name, run in found.items()}
    except (OSError, ValueError, KeyError, BadZipFile) as error:
        raise FaceageError(f"One of the run folders is damaged: {error}") from error
    require(
        len(set(map(len, tables.values()))) == 1
        or not any(ANONYMOUS in run.results["notes"] for run in found.values()),
        "These runs' scores name no subjects and differ in number, so they cannot be paired.",
    )
    shared = shared_comparisons(tables)
    analysis = analysis or _own_settings(next(iter(found.values())))
    rates = [[point["fmr"] for point in run.results["operating_points"]] for run in found.values()]
    common = [
        fmr for fmr in dict.fromkeys([*analysis.fmr, *rates[0]]) if all(fmr in own for own in rates)
    ]
    require(
        not common or set(analysis.fmr) & set(common) or analysis.fmr == Analysis().fmr,
        f"The runs share thresholds only at FMR {common}. Run them again with "
        f"analysis.fmr={analysis.fmr}.",
    )
    paired = {name: (shared[name], thresholds[name] if common else None) for name in found}
    comparison = compare_studies(paired, replace(analysis, fmr=common or analysis.fmr), seed)

    left_out = {name: _left_out(tables[name], shared[name]) for name in found}
    notes = [
        f"{name}: {plural(n['genuine'], 'comparison')} and {plural(n['subjects'], 'subject')} are "
        "left out, since not every run has them. Its threshold still comes from all its own "
        "impostors."
        for name, n in left_out.items()
        if n["genuine"]
    ]
    notes += [UNNAMED] * (not image_columns(tables))
    notes += dict.fromkeys(note for run in found.values() for note in run.results["notes"])
    banner = SYNTHETIC * any(run.results["synthetic"] for run in found.values())
    table, genuine = comparison.overview(), next(iter(shared.values()))
    report = page(comparison, table, notes, banner)
    with writing(folder, config) as draft:
        write_page(report, draft)
        results = {
            "headline": report.headline,
            "counts": {"subjects": genuine["subject"].nunique(), "genuine": len(genuine)},
            "left_out": left_out,
            "runs": table,
            "differences": comparison.differences,
            "models": {name: study.summaries for name, study in comparison.studies.items()},
        }
        write_results(results, draft)
    return Run(folder, [text for text in (banner, report.headline, "\n".join(notes)) if text])


def _named(given: list[Path], names: list[str] | None) -> dict[str, Run]:
    runs: list[tuple[Run, str | None]] = []
    for item in given if isinstance(given, list | tuple) else [given]:
        folder = Path(item).expanduser()
        if (folder / SWEEP_TABLE).is_file():
            jobs = pd.read_csv(folder / SWEEP_TABLE, dtype=str).query("status != 'failed'")
            runs += [(Run(folder / job.folder), job.run) for job in jobs.itertuples()]
        else:
            runs.append((Run(folder), None))
    for run, _ in runs:
        require(
            (run.folder / "genuine.parquet").is_file(),
            f"{run.folder} is not a run of evaluate or analyze, nor a sweep of them.",
        )
    require(
        len(runs) >= 2,
        f"A comparison needs two finished runs or more, and has {len(runs)}. Give runs=[DIR,DIR], "
        "or a sweep's folder.",
    )
    require(
        not names or len(set(names)) == len(runs) == len(names),
        f"names must list {len(runs)} different names.",
    )

    labels = names or [label or run.results["matcher"]["name"] for run, label in runs]
    times = Counter(labels)
    return {
        label if times[label] == 1 else f"{label} {number}": run
        for number, (label, (run, _)) in enumerate(zip(labels, runs, strict=True), 1)
    }


def _own_settings(run: Run) -> Analysis:
    return Analysis(**{k: v for k, v in run.config["analysis"].items() if k != "_target_"})


def _thresholds(run: Run) -> Thresholds:
    if run.results["counts"]["impostor"]:
        return load_impostors(run.folder / "impostors.npz")
    return {point["fmr"]: point["threshold"] for point in run.results["operating_points"]}


def _left_out(table: pd.DataFrame, shared: pd.DataFrame) -> dict[str, int]:
    subjects = table["subject"].nunique() - shared["subject"].nunique()
    return {"genuine": len(table) - len(shared), "subjects": subjects}
