"""`faceage compare`: one report over several runs."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd

from faceage.aging.answer import unfitted_models
from faceage.aging.page import SYNTHETIC
from faceage.aging.settings import Analysis
from faceage.comparison.page import page
from faceage.comparison.result import (
    StoredStudy,
    compare_studies,
    image_columns,
    shared_comparisons,
)
from faceage.errors import FaceageError, require
from faceage.page.blocks import read_csv, write_page
from faceage.page.numbers import plural
from faceage.results import SWEEP_TABLE, Run, write_results, writing
from faceage.settings import describe
from faceage.storage.atomic import naming_damage
from faceage.storage.output import claimed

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

    Each keeps its own thresholds, for the FMRs that all of them were run at. The settings are the
    first run's, except for those that were passed to `analysis`.
    """
    config = describe(dict(locals()))
    with claimed(out, "compare") as output:
        studies = _named(runs, names)
        anonymous = [name for name, stored in studies.items() if not stored.names_subjects]
        require(
            not anonymous,
            f"The scores of {' and '.join(anonymous)} name no subjects, so they cannot be paired "
            "with another run's. Analyze tables that have a subject column.",
        )
        tables = {name: stored.genuine for name, stored in studies.items()}
        shared = shared_comparisons(tables)
        settings = _settings(studies, analysis)
        has_thresholds = bool(_common_fmrs(studies))
        paired = {
            name: (shared[name], stored.thresholds if has_thresholds else None)
            for name, stored in studies.items()
        }
        comparison = compare_studies(paired, settings, seed)

        left_out = {name: _left_out(tables[name], shared[name]) for name in studies}
        notes = [
            f"{name}: {plural(n['genuine'], 'comparison')} and {plural(n['subjects'], 'subject')} "
            "are left out, since not every run has them. Its threshold still comes from all its "
            "own impostors."
            for name, n in left_out.items()
            if n["genuine"]
        ]
        notes += [UNNAMED] * (not image_columns(tables))
        notes += dict.fromkeys(note for stored in studies.values() for note in stored.notes)
        banner = SYNTHETIC * any(stored.synthetic for stored in studies.values())
        table, genuine = comparison.overview(), next(iter(shared.values()))
        report = page(comparison, table, notes, banner)
        with writing(output, config | {"analysis": describe(settings)}) as draft:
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
    for name, study in comparison.studies.items():
        notes += [f"{name}: {note}" for note in unfitted_models(study)]
    summary = [text for text in (banner, report.headline, "\n".join(notes)) if text]
    return Run(output.folder, summary)


def _named(given: list[Path], names: list[str] | None) -> dict[str, StoredStudy]:
    runs: list[tuple[Path, str | None]] = []
    for item in given if isinstance(given, list | tuple) else [given]:
        folder = Path(item).expanduser()
        runs += _jobs(folder) if (folder / SWEEP_TABLE).is_file() else [(folder, None)]
    studies = [StoredStudy.read(Run(folder)) for folder, _ in runs]
    require(
        len(runs) >= 2,
        f"A comparison needs two finished runs or more, and has {len(runs)}. Give runs=[DIR,DIR], "
        "or a sweep's folder.",
    )
    require(
        not names or len(set(names)) == len(runs) == len(names),
        f"names must list {len(runs)} different names.",
    )

    labels = names or [label or s.matcher for (_, label), s in zip(runs, studies, strict=True)]
    times = Counter(labels)
    return {
        label if times[label] == 1 else f"{label} {number}": stored
        for number, (label, stored) in enumerate(zip(labels, studies, strict=True), 1)
    }


def _jobs(sweep: Path) -> list[tuple[Path, str | None]]:
    """The folder of each finished job of a sweep, and a name for it that holds no file's."""
    with naming_damage(sweep / SWEEP_TABLE):
        jobs = read_csv(sweep / SWEEP_TABLE).query("status != 'failed'")
        if "label" not in jobs:  # release 0.1.0 wrote only `run`, where any text may be a file's
            text_value = r"(?<!name)=(?![\d.e-]+(?: \(|,|\)|$)).*?(?= \(\w+=|, \w+=|\)$|$)"
            jobs["label"] = [re.sub(text_value, "", run) for run in jobs["run"]]
        return [(sweep / job.folder, job.label) for job in jobs.itertuples()]


def _settings(studies: dict[str, StoredStudy], analysis: Analysis | None) -> Analysis:
    """The first run's settings with the given ones over them, at the FMRs that all runs have."""
    (name, first), given = next(iter(studies.items())), analysis.given() if analysis else {}
    try:
        with naming_damage(f"The config.yaml of {name}"):
            if given.get("models"):
                given["models"] = first.analysis["models"] | given["models"]
            settings = Analysis(**first.analysis | given)
    except FaceageError as error:
        raise FaceageError(
            f"The settings of {name} cannot be used. {error} Give that key here to overrule it, or "
            "analysis.models={} to leave out the run's own models."
        ) from error
    common = _common_fmrs(studies)
    wanted = [fmr for fmr in settings.fmr if fmr in common]
    require(
        wanted or not common or "fmr" not in given,
        f"The runs share thresholds only at FMR {common}. Run them again with "
        f"analysis.fmr={settings.fmr}.",
    )
    return replace(settings, fmr=list(dict.fromkeys(wanted + common)) or settings.fmr)


def _common_fmrs(studies: dict[str, StoredStudy]) -> list[float]:
    first, *others = (stored.fmrs for stored in studies.values())
    return [fmr for fmr in first if all(fmr in own for own in others)]


def _left_out(table: pd.DataFrame, shared: pd.DataFrame) -> dict[str, int]:
    subjects = table["subject"].nunique() - shared["subject"].nunique()
    return {"genuine": len(table) - len(shared), "subjects": subjects}
