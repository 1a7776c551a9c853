"""`faceage evaluate`: from dated photographs to the report."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from faceage.aging.archive import require_exportable, write_bob
from faceage.aging.page import results, write_study
from faceage.aging.provenance import context_of
from faceage.aging.settings import Analysis
from faceage.aging.study import study
from faceage.datasets.dataset import GROUPS, Source, with_statuses
from faceage.datasets.protocols import ADULTS, Protocol, Selection, require_time
from faceage.devices import Devices
from faceage.errors import require
from faceage.extraction.acquisition import Acquired, acquire, contribute, in_training_share
from faceage.extraction.extractor import Extractor, Faces, Loader
from faceage.faces.decode import explain_failures
from faceage.matchers.contract import ImageMatcher, Matcher
from faceage.progress import Stopwatch
from faceage.quality.measures import Quality
from faceage.results import Report, Run, write_results, writing
from faceage.scores.genuine import genuine_table, likely_mislabeled, search
from faceage.scores.impostors import summarize
from faceage.scores.pairs import AllPairs
from faceage.scores.scorer import scorer
from faceage.settings import describe
from faceage.storage.cache import Cache
from faceage.storage.output import claimed, folder_for


def evaluate(
    data: Source,
    matcher: Matcher,
    *,
    protocol: Protocol = ADULTS,
    analysis: Analysis = Analysis(),
    quality: Quality = Quality(),
    report: Report = Report(),
    faces: Faces = Faces(),
    loader: Loader = Loader(),
    trainer: Devices = Devices(),
    train_share: float = 0.3,
    hold_out: bool = False,
    training_ids: str | None = None,
    out: Path | None = None,
    cache: Path | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Run:
    """Run Deb, Best-Rowden and Jain's study, and write its run folder.

    A trainable matcher with no weights is fitted on `train_share` of the subjects, who are then
    left out. With `hold_out` they are left out whatever the matcher, so that runs compare.
    `training_ids` is `same` or `different`: whether an ID that a saved matcher was trained on means
    the same person here.
    """
    config = describe(dict(locals()))
    store, stopwatch = Cache.at(cache), Stopwatch()
    require(seed >= 0, "seed cannot be negative.")
    require(
        not report.faces or isinstance(matcher, ImageMatcher),
        "report.faces=true needs images, and this matcher reads none.",
    )
    if trainer.rank:
        extractor = Extractor(data.load(store), store, faces, loader, device)
        done = contribute(extractor, matcher, quality, train_share, seed, trainer, training_ids)
        return Run(folder_for(out, "evaluate"), done)

    with claimed(out, "evaluate") as output:
        with stopwatch("data"):
            extractor = Extractor(data.load(store), store, faces, loader, device)
            sound = Selection(extractor.dataset.images).without_faults(extractor.dataset.faults)
            require_time(sound.images)
            _require_subjects(protocol.select(sound))
        with stopwatch("templates"):
            acquired = acquire(
                extractor, matcher, quality, train_share, seed, trainer, training_ids
            )
            if hold_out:
                held = in_training_share(acquired.images, train_share, seed)
                acquired = replace(acquired, training=acquired.training | held)
        with stopwatch("scores"):
            selection, attempts = _select(acquired, protocol)
            images = selection.images
            scores = scorer(
                acquired.matcher, acquired.templates_of(images.index), acquired.device or device
            )
            pairs = AllPairs(images["subject"], scores)
            if report.bob:
                require_exportable(pairs)
            genuine = genuine_table(images, scores)
            if analysis.identification:
                genuine = genuine.join(search(images["subject"], scores))
            impostors = summarize(pairs, max(analysis.fmr), genuine)
            suspects = likely_mislabeled(images, scores, genuine, impostors)
        with stopwatch("analysis"):
            found = study(genuine, impostors, analysis, seed, attempts)

        with writing(output, config | acquired.config()) as draft:
            with stopwatch("report"):
                context = context_of(extractor, acquired, selection, protocol, report, suspects)
                summary = write_study(found, context, draft)
                table = acquired.table().assign(left_out=selection.reasons())
                table["status"] = with_statuses(table["status"], acquired.faults)
                table.assign(studied=table["left_out"].isna()).to_parquet(
                    draft / "images.parquet", index=False
                )
                if report.bob:
                    write_bob(images, genuine, pairs, draft / "scores-bob.csv")
            write_results(results(found, context) | {"seconds": stopwatch.seconds}, draft)
        return Run(output.folder, summary)


def _select(acquired: Acquired, protocol: Protocol) -> tuple[Selection, pd.DataFrame]:
    """The images studied, and those that would have been had none `failed`."""
    failed, offered = acquired.images["status"] != "ok", Selection(acquired.images)
    offered = offered.without_faults(acquired.faults)
    if acquired.training.any():
        offered = offered.without(acquired.training, "subject was set aside for training")
    selection = protocol.select(offered.without(failed, "image is unusable"))
    _require_subjects(selection, explain_failures(acquired.statuses))
    attempts = protocol.select(offered).images
    groups = attempts.groupby("subject")[attempts.columns.intersection(GROUPS)].transform("first")
    return selection, attempts[["subject", "lapse_years"]].join(groups).assign(failed=failed)


def _require_subjects(selection: Selection, advice: str = "") -> None:
    subjects = selection.images["subject"].nunique()
    removed = [f"  {r.rule}: {len(r.rows):,} images" for r in selection.removals if len(r.rows)]
    problem = f"A study needs at least 2 subjects, and {subjects} remained."
    require(
        subjects >= 2, "\n".join([problem + " Left out:" * bool(removed), *removed, advice]).strip()
    )
