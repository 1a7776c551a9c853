"""Write a study's page, its tables and its `results.json`."""

from pathlib import Path
from typing import Any

from faceage.analysis.study import Study
from faceage.report.export import write_csv
from faceage.report.page import Block, Caution, Page, Section, Text, write_page
from faceage.report.study import answer, data_sections, error_sections, model_sections
from faceage.report.study.context import Context
from faceage.report.study.methods import methods
from faceage.scoring.archive import save_impostors
from faceage.settings import describe

SYNTHETIC = (
    "These faces are synthetic: drawn by code, and aged by a rule. The figures say nothing about "
    "real people."
)


def write_study(study: Study, context: Context, folder: Path) -> list[str]:
    """Write all but `results.json`, and return the answer and its cautions for the terminal."""
    headline, lead = answer.headline(study, context.matcher.name), answer.lead(study)
    cautions = [*context.cautions, *answer.cautions(study)]
    opening: list[Block] = [Text(lead)] if lead else []
    opening += model_sections.band_plot(study, "B_T", "Genuine scores over time, and model B_T.")
    sections = [
        Section("", opening + [Caution(text) for text in cautions]),
        error_sections.over_time(study),
        error_sections.verification(study),
        model_sections.models(study),
        error_sections.groups(study),
        model_sections.quality(study),
        error_sections.identification(study),
        data_sections.hard_cases(study, context),
        data_sections.data(study, context),
        methods(study, context),
    ]
    banner = SYNTHETIC * context.synthetic
    title = f"Aging study of {context.matcher.name} on {context.data}"
    write_page(Page(title, headline, sections, banner), folder)

    study.genuine.to_parquet(folder / "genuine.parquet", index=False)
    if study.impostors:
        save_impostors(study.impostors, study.settings.fmr, folder / "impostors.npz")
    write_csv(data_sections.lowest_pairs(study), folder / "tables" / "lowest_pairs.csv")
    write_csv(data_sections.outside_band(study), folder / "tables" / "outside_band.csv")
    for name, rows in (("faults", context.faults), ("likely_mislabeled", context.mislabeled)):
        if rows is not None:
            write_csv(rows, folder / "tables" / f"{name}.csv")
    notes = "\n".join(f"Note: {caution}" for caution in cautions)
    return [text for text in (banner, headline, lead, notes) if text]


def results(study: Study, context: Context) -> dict[str, Any]:
    """The content of `results.json`."""
    genuine, checks, found = study.genuine, study.diagnostics, study.identification
    subjects = genuine["subject"].nunique()
    return {
        "headline": answer.headline(study, context.matcher.name),
        "cautions": [*context.cautions, *answer.cautions(study)],
        "notes": context.cautions,
        "data": context.data,
        "synthetic": context.synthetic,
        "names_subjects": context.names_subjects,
        "matcher": {k: v for k, v in describe(context.matcher).items() if k != "_target_"},
        "counts": {
            "images": None if context.images is None else len(context.images),
            "failed_images": sum(context.statuses.values()),
            "subjects": subjects,
            "genuine": len(genuine),
            "impostor": study.impostors.pairs if study.impostors else 0,
        },
        "selection": context.selection,
        "likely_mislabeled": None if context.mislabeled is None else len(context.mislabeled),
        "scores": {"mean": genuine["score"].mean(), "sd": genuine["score"].std()},
        "operating_points": study.operating_points,
        "eer": study.tradeoff.eer if study.tradeoff else None,
        "models": study.summaries,
        "skipped_models": study.skipped,
        "diagnostics": checks
        and {
            "bends": checks.bends,
            "bend_p": checks.bend_p,
            "bend_sd": checks.bend_sd,
            "tail_misfits": checks.tail_misfits,
            "below_first_percentile": checks.low_tail._asdict(),
        },
        "fnmr_by_lapse": study.by_lapse,
        "groups": study.groups,
        "disparities": study.disparities,
        "failures_to_acquire": study.failures,
        "quality_correlations": study.correlations,
        "identification": found and vars(found),
    }
