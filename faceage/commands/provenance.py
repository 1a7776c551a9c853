"""Say, for the report, how a study's images became scores."""

import numpy as np
import pandas as pd

from faceage.commands.acquisition import LANDMARKS, Acquired
from faceage.data.dataset import EYES
from faceage.data.faults import fault_table
from faceage.data.protocol import Protocol, Selection
from faceage.extraction.extractor import Extractor
from faceage.faces.crop import Crop
from faceage.matchers.contract import ImageMatcher
from faceage.quality.choice import DESCRIPTIONS
from faceage.report.numbers import plural
from faceage.report.settings import Report
from faceage.report.study.context import Context

PORTRAIT = Crop(112, 132, "box", margin=28)


def context_of(
    extractor: Extractor,
    acquired: Acquired,
    selection: Selection,
    protocol: Protocol,
    report: Report,
    suspects: pd.DataFrame | None = None,
) -> Context:
    dataset, images = extractor.dataset, selection.images
    if not set(EYES) <= set(images):
        found = acquired.table()
        images = images.assign(**{eye: found[at] for eye, at in zip(EYES, LANDMARKS, strict=False)})

    def photographs(paths: list[str]) -> np.ndarray:
        rows = images.index[pd.Index(images["path"]).get_indexer(paths)]
        return extractor.crops(PORTRAIT, rows)

    cautions = [*dataset.cautions(), *(fault.counted() for fault in acquired.faults)]
    if trained := acquired.images["subject"][acquired.training].nunique():
        cautions.append(
            f"The study leaves out the {plural(trained, 'subject')} set aside for training."
        )
    if protocol.min_age and (unknown := images["age"].isna().sum()):
        cautions.append(
            f"The age is unknown in {plural(unknown, 'image')}, so children may be among them."
        )
    sound = {"ok", *(fault.status for fault in acquired.faults)}  # an exclusion is no failure
    return Context(
        acquired.matcher.card(),
        dataset.name,
        dataset.synthetic,
        images,
        selection.table(),
        {status: number for status, number in acquired.statuses.items() if status not in sound},
        _methods(extractor, acquired, protocol),
        cautions,
        photographs if report.faces else None,
        fault_table(acquired.images, acquired.faults),
        suspects,
    )


def _methods(extractor: Extractor, acquired: Acquired, protocol: Protocol) -> list[str]:
    rules = f"Each subject had at least {protocol.min_images} usable images"
    if protocol.min_span_years:
        rules += f" over at least {protocol.min_span_years:g} years"
    if protocol.min_gap_months:
        rules += f", {protocol.min_gap_months:g} or more months apart"
    if protocol.min_age:
        rules += f", none known to be taken before age {protocol.min_age:g}"
    sentences = [f"{rules}."]
    if isinstance(acquired.matcher, ImageMatcher) and not extractor.faces.cropped:
        rest = "other " * (marked := extractor.faces.eyes == "manifest")
        sentences += ["Faces were placed by the manifest's eye coordinates, where given."] * marked
        sentences.append(f"MTCNN found the face nearest the center of each {rest}image.")
    if isinstance(acquired.matcher, ImageMatcher):
        sentences.append(acquired.matcher.input_form(extractor.faces.cropped))
    name = acquired.matcher.card().name
    sentences.append(
        "A subject's earliest image was enrolled, and compared with each of their others using "
        f"{name}."
    )
    if source := DESCRIPTIONS[acquired.quality.measure]:
        sentences.append(f"Face quality came from {source}.")
    return sentences
