"""Say, for the report, how a study's images became scores."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from faceage.datasets.dataset import EYES, fault_table
from faceage.datasets.protocols import Protocol, Selection
from faceage.extraction.acquisition import LANDMARKS, Acquired
from faceage.extraction.extractor import Extractor
from faceage.faces.crop import Crop
from faceage.matchers.contract import Card, ImageMatcher
from faceage.page.numbers import plural
from faceage.quality.measures import DESCRIPTIONS
from faceage.results import Report


@dataclass(frozen=True)
class Context:
    """Only `matcher` and `data` are known of a vendor's scores."""

    matcher: Card
    data: str
    synthetic: bool = False
    names_subjects: bool = field(default=True, kw_only=True)  # or each score counts as a subject
    images: pd.DataFrame | None = None  # those studied
    selection: pd.DataFrame = field(default_factory=pd.DataFrame)  # what each rule removed
    statuses: dict[str, int] = field(default_factory=dict)  # of the images or scores that failed
    methods: list[str] = field(default_factory=list)  # sentences on how the scores were made
    cautions: list[str] = field(default_factory=list)
    photographs: Callable[[list[str]], np.ndarray] | None = None  # paths to crops, if to be shown
    faults: pd.DataFrame | None = None  # a line for each fault of each manifest row
    mislabeled: pd.DataFrame | None = None  # the images that are likely of someone else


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
