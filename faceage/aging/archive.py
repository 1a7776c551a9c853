"""How a study is stored in its run folder, and read back. Every key here is part of the format."""

from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.lib.npyio import NpzFile

from faceage.aging.fits import Diagnostics
from faceage.aging.groups import labeled
from faceage.aging.inputs import Analysis, ExactThresholds, Inputs, Provenance
from faceage.aging.models import Model, as_model_period, number, with_unbounded_years
from faceage.aging.rates import Identification, det_curve
from faceage.errors import FaceageError
from faceage.matchers.contract import Card
from faceage.results import Record, Run, frame, read_cautions, record_cautions
from faceage.scores.impostors import Impostors
from faceage.scores.tail import ScoreCounts, SubjectCounts, Tail
from faceage.stats.bootstrap import Estimate
from faceage.stats.formulas import is_allowed
from faceage.storage.atomic import require_unchanged

if TYPE_CHECKING:
    from faceage.aging.result import Study

IMPOSTORS = "impostors.npz"
MOST_SCORES = 4000  # that are kept of each tail
COUNTS_KEYS = ["scores", "at_least", "total"]
SUBJECT_KEYS = ["members", "pairs", "grid", "matches", "firm_up_to"]
TABLES = ["operating_points", "fnmr_by_lapse", "groups", "disparities", "failures_to_acquire"]
TABLES += ["quality_correlations"]


def record(study: "Study") -> Record:
    """The content of `results.json`."""
    origin, genuine, impostors = study.provenance, study.genuine, study.inputs.impostors
    checks, search = study.diagnostics, study.identification
    return {
        "headline": study.headline,
        "reenrollment": study.periods,
        "horizons": study.horizons,
        "rejections_by_lapse": study.rejections_by_lapse,
        **record_cautions(study.cautions),
        "notes": [caution.text for caution in origin.cautions],
        "data": origin.data,
        "synthetic": origin.synthetic,
        "names_subjects": origin.names_subjects,
        "matcher": asdict(origin.matcher),
        "methods": origin.methods,
        "counts": {
            "images": origin.images,
            "failed_images": sum(origin.failed.values()),
            "subjects": genuine["subject"].nunique(),
            "genuine": len(genuine),
            "impostor": impostors.pairs if impostors else 0,
        },
        "attempts": {"total": len(study.inputs.judged), "failed": study.failures},
        "failed": origin.failed,
        "selection": origin.selection,
        "likely_mislabeled": None if origin.mislabeled is None else len(origin.mislabeled),
        "scores": {"mean": genuine["score"].mean(), "sd": genuine["score"].std()},
        "eer": study.eer,
        "models": {name: model.record() for name, model in study.models.items()},
        "skipped_models": study.skipped_models,
        **{name: getattr(study, name) for name in TABLES},
        "diagnostics": checks and {
            "bends": checks.bends,
            "bend_p": checks.bend_p,
            "bend_sd": checks.bend_sd,
            "tail_misfits": checks.tail_misfits,
            "below_first_percentile": checks.low_tail._asdict(),
        },
        "identification": search and {
            "gallery": search.gallery,
            "fpir": search.fpir,
            "threshold": search.threshold,
            "overall": search.rank_1.named("rank_1") | search.fnir.named("fnir"),
            "cmc": search.cmc,
            "by_lapse": search.by_lapse,
        },
    }  # fmt: skip


def read(kind: "type[Study]", run: Run) -> "Study":
    """The study in a run folder. Its figures are those stored, and not computed anew."""
    results, inputs = run.results, _read_inputs(run)
    tables = {name: frame(results[name]) for name in TABLES}
    if "reenrollment" not in results:  # release 0.1.0 had only the mixed models' periods
        tables["groups"] = as_model_period(tables["groups"])
        for name in ("groups", "disparities"):
            tables[name] = tables[name].assign(among=np.nan) if len(tables[name]) else tables[name]
    tables["groups"] = with_unbounded_years(tables["groups"], inputs.settings.bootstrap > 0)
    for name in ("groups", "disparities", "horizons", "rejections_by_lapse"):
        tables[name] = labeled(tables[name] if name in tables else frame(results.get(name)))
    curves = _listing(run, "rejection_curves")
    return kind(
        inputs=inputs,
        periods=read_periods(results.get("reenrollment")),
        curves=pd.DataFrame() if curves is None else labeled(curves),
        provenance=_read_provenance(run),
        headline=results["headline"],
        cautions=read_cautions(results),
        models={
            name: Model.read(entry, partial(inputs.fit, name))
            for name, entry in results["models"].items()
        },
        skipped_models=results["skipped_models"],
        diagnostics=results["diagnostics"] and _read_diagnostics(results["diagnostics"]),
        det=_read_det(run, inputs),
        eer=number(results["eer"]),
        identification=results["identification"] and _read_search(results["identification"]),
        **tables,
    )


def read_periods(entries: list[Record] | None) -> pd.DataFrame:
    """The entries of `reenrollment` as a table. A null high end is an unbounded one."""
    return labeled(frame(entries)).fillna({"high": np.inf})


def settings_over(run: Run, given: Analysis) -> Analysis:
    """A saved run's settings, with those that were passed to `given` in their place."""
    values = _known_settings(run) | {name: getattr(given, name) for name in given.given()}
    if given.models:
        values["models"] = _known_settings(run).get("models", {}) | given.models
    try:
        return Analysis(**values)
    except FaceageError as error:
        raise FaceageError(
            f"The saved run's settings cannot be used. {error} Give that key here to overrule "
            "it, or analysis.models={} to leave out the run's own models."
        ) from error


def read_settings(run: Run) -> Analysis:
    """A saved run's settings, without any formula that is no longer evaluated."""
    values = _known_settings(run)
    formulas = {name: text for name, text in values.get("models", {}).items() if is_allowed(text)}
    values["models"] = formulas
    return Analysis(**values)


def _known_settings(run: Run) -> Record:
    saved = run.config["analysis"] or {}
    return {field.name: saved[field.name] for field in fields(Analysis) if field.name in saved}


def _read_det(run: Run, inputs: Inputs) -> pd.DataFrame:
    if not inputs.impostors:
        return pd.DataFrame()
    stored = _listing(run, "det")  # release 0.1.0 did not store the curve
    return det_curve(inputs.genuine["score"], inputs.impostors)[0] if stored is None else stored


def _read_diagnostics(checks: Record) -> Diagnostics:
    low_tail = Estimate(*map(number, checks["below_first_percentile"].values()))
    return Diagnostics(number(checks["bend_p"]), number(checks["bend_sd"]), low_tail)


def _read_search(search: Record) -> Identification:
    overall = pd.Series(search["overall"], dtype=float)
    return Identification(
        gallery=search["gallery"],
        fpir=search["fpir"],
        threshold=number(search["threshold"]),
        rank_1=Estimate.from_row(overall, "rank_1"),
        fnir=Estimate.from_row(overall, "fnir"),
        cmc=frame(search["cmc"]),
        by_lapse=frame(search["by_lapse"]),
    )


def _read_provenance(run: Run) -> Provenance:
    """Release 0.1.0 stored less of it."""
    results, counts = run.results, run.results["counts"]
    anonymous = any(note.startswith("The scores name no subjects") for note in results["notes"])
    failed = {"of any cause": counts["failed_images"]} if counts["failed_images"] else {}
    statistics = _listing(run, "data") if counts["images"] else None
    return Provenance(
        matcher=Card(**results["matcher"]),
        data=results["data"],
        synthetic=results["synthetic"],
        names_subjects=results.get("names_subjects", not anonymous),
        images=counts["images"],
        image_table=_stored(run, "images"),
        statistics=None if statistics is None else statistics.set_index("statistic")["value"],
        selection=frame(results["selection"]),
        failed=results.get("failed", failed),
        methods=results.get("methods", []),
        cautions=read_cautions(results)[: len(results["notes"])],
        faults=_listing(run, "faults"),
        mislabeled=_listing(run, "likely_mislabeled"),
    )


def write_inputs(inputs: Inputs, folder: Path) -> None:
    """Store the scores, and enough of the impostors to compare the study or analyze it again."""
    inputs.genuine.to_parquet(folder / "genuine.parquet", index=False)
    if inputs.attempts is not None:
        failures = inputs.attempts[inputs.attempts["score"].isna()]
        failures.to_parquet(folder / "failures.parquet", index=False)
    if inputs.acquisitions is not None:
        inputs.acquisitions.to_parquet(folder / "acquisitions.parquet", index=False)
    if not (impostors := inputs.impostors):
        return
    exact = inputs.exact_thresholds()
    own = [point.threshold for point in inputs.usable_points]
    landmarks = [score for point in inputs.points if point.drift for score in point.drift.landmarks]
    arrays = _tail_arrays(impostors.tail, own + landmarks, "")
    arrays |= _arrays(impostors.sample.thinned(MOST_SCORES), COUNTS_KEYS, "sample")
    arrays |= _arrays(exact.counts, COUNTS_KEYS, "exact") | {"exact_fmrs": exact.fmrs}
    if impostors.subjects is not None:
        arrays["subjects"] = impostors.subjects.to_numpy(str)
        arrays["groups"] = np.array(list(impostors.groups), str)
    for place, tail in enumerate(impostors.groups.values()):
        arrays |= _tail_arrays(tail, [*own, *exact.counts.scores], f"group{place}.")
    np.savez_compressed(folder / IMPOSTORS, **arrays)


def _read_inputs(run: Run) -> Inputs:
    genuine = run.table("genuine")
    if len(genuine[["subject", "score"]]) != run.results["counts"]["genuine"]:
        raise ValueError("genuine.parquet and results.json disagree")
    attempts, has_impostors = None, run.results["counts"]["impostor"]
    if (failures := _stored(run, "failures")) is not None:
        attempts = pd.concat([genuine, failures], ignore_index=True) if len(failures) else genuine
    given = [p for p in run.results["operating_points"] if p.get("given", not has_impostors)]
    inputs = Inputs(
        genuine,
        thresholds={point["fmr"]: point["threshold"] for point in given},
        settings=read_settings(run),
        seed=run.config["seed"],
        attempts=attempts,
        acquisitions=_stored(run, "acquisitions"),
    )
    if not has_impostors:
        return inputs

    require_unchanged(run.folder, IMPOSTORS)
    with np.load(run.folder / IMPOSTORS) as file:
        tail, sample = _read_tail(file, ""), _read_counts(file, "sample")
        groups = {
            (attribute, group): _read_tail(file, f"group{place}.")
            for place, (attribute, group) in enumerate(file.get("groups", np.empty(0)).tolist())
        }
        subjects = pd.Index(file["subjects"]) if "subjects" in file else None
        if "exact_fmrs" in file:
            exact = ExactThresholds(file["exact_fmrs"].tolist(), _read_counts(file, "exact"))
        else:  # release 0.1.0 did not list them
            exact = ExactThresholds.of(tail.tally, inputs.settings.fmr, is_thinned=True)
    return replace(inputs, impostors=Impostors(tail, groups, sample, subjects), exact=exact)


def _stored(run: Run, name: str) -> pd.DataFrame | None:
    return run.table(name) if (run.folder / f"{name}.parquet").exists() else None


def _listing(run: Run, name: str) -> pd.DataFrame | None:
    return run.table(name) if (run.folder / "tables" / f"{name}.csv").exists() else None


def _tail_arrays(tail: Tail, thresholds: list[float], prefix: str) -> Record:
    arrays = _arrays(tail.tally.thinned(MOST_SCORES, thresholds), COUNTS_KEYS, f"{prefix}tail")
    if tail.by_subject:
        arrays |= _arrays(tail.by_subject, SUBJECT_KEYS, f"{prefix}by_subject")
    return arrays


def _arrays(counts: ScoreCounts | SubjectCounts, keys: list[str], name: str) -> Record:
    return {f"{name}.{key}": getattr(counts, key) for key in keys}


def _read_values(file: NpzFile, name: str, keys: Iterable[str]) -> list[Any]:
    return [file[f"{name}.{key}"][()] for key in keys]


def _read_counts(file: NpzFile, name: str) -> ScoreCounts:
    return ScoreCounts(*_read_values(file, name, COUNTS_KEYS))


def _read_tail(file: NpzFile, prefix: str) -> Tail:
    by_subject = None
    if f"{prefix}by_subject.grid" in file:
        by_subject = SubjectCounts(*_read_values(file, f"{prefix}by_subject", SUBJECT_KEYS))
    return Tail(_read_counts(file, f"{prefix}tail"), by_subject)
