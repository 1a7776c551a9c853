"""Write the own-race-bias experiment's page, its tables and its `results.json`."""

from functools import partial
from pathlib import Path
from typing import Any

from faceage.own_race.findings import EVERYONE, Findings
from faceage.report.export import write_csv
from faceage.report.own_race import plots, sections, words
from faceage.report.own_race.context import Context
from faceage.report.page import Block, Caution, Page, Plot, Section, Text, write_page
from faceage.report.study.write import SYNTHETIC


def write_experiment(found: Findings, context: Context, folder: Path) -> list[str]:
    """Write all but `results.json`, and return the answer and its cautions for the terminal."""
    headline, lead = words.headline(found), words.attribution(found, context)
    cautions, banner = words.cautions(found, context), SYNTHETIC * context.synthetic
    caption = (
        "What separates the paper's system from a blended space searching all groups. The first "
        "three parts add up to the last. Bars are paired 95% intervals over subjects."
    )
    opening: list[Block] = [
        Text(lead),
        Plot("attribution", caption, partial(plots.attribution, found.effects)),
        *map(Caution, cautions),
        Text(words.WHAT),
    ]
    parts = [
        Section("", opening),
        sections.paper_tables(found, context),
        sections.controls(found, context),
        sections.over_time(found),
        sections.spaces(context),
        sections.data(context),
        Section("Methods", [Text(text) for text in words.methods(context)]),
    ]
    write_page(Page(f"Own-race-bias experiment on {context.data}", headline, parts, banner), folder)
    write_csv(found.cmc, folder / "tables" / "cmc.csv")
    notes = "\n".join(f"Note: {caution}" for caution in cautions)
    return [text for text in (banner, headline, lead, notes) if text]


def results(found: Findings, context: Context) -> dict[str, Any]:
    """The content of `results.json`. Rows for all groups together are kept apart in `overall`."""
    tables = {name: getattr(found, name) for name in ("router", "identification", "effects")}
    return {
        "headline": words.headline(found),
        "attribution": words.attribution(found, context),
        "cautions": words.cautions(found, context),
        "data": context.data,
        "synthetic": context.synthetic,
        "counts": {
            **context.sizes[["images", "subjects", "tested"]].sum().to_dict(),
            "failed_images": context.failed_images,
            "draws": context.design.draws,
            "probes": context.design.draws * context.pooled_gallery,
        },
        "groups": context.sizes.reset_index(),
        "selection": context.selection,
        **{name: rows[rows["group"] != EVERYONE] for name, rows in tables.items()},
        "overall": {
            name: rows[rows["group"] == EVERYONE].drop(columns="group")
            for name, rows in tables.items()
        },
        "effects_by_lapse": found.by_lapse,
    }
