"""`faceage check`: validate a data set and give its statistics."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from faceage.datasets.dataset import Dataset, Fault, Source, Status, copies, fault, fault_table
from faceage.datasets.manifest import FaultyManifest
from faceage.datasets.protocols import (
    ADULTS,
    NAME_THE_TIME,
    Protocol,
    Selection,
    has_time,
    in_order,
    require_time,
)
from faceage.datasets.statistics import statistics
from faceage.errors import FaceageError, require
from faceage.extraction.extractor import Loader, digest_files
from faceage.faces.decode import ADVICE, header_status
from faceage.page.blocks import write_csv
from faceage.page.numbers import UNKNOWN, statistic
from faceage.storage.atomic import atomic
from faceage.storage.cache import Cache

FILE_FAULTS = {
    Status.MISSING: "no such file",
    Status.UNREADABLE: "the file is no readable image",
    Status.TOO_LARGE: "the image is too large",
}
TIMELESS = (
    "The images have no date or age, so they can train a matcher but not show aging. "
    + NAME_THE_TIME
)


@dataclass(frozen=True)
class Checked:
    """Deb et al.'s Table 1 for all the images and for those selected, and what else was found."""

    statistics: pd.DataFrame
    selection: pd.DataFrame
    notes: list[str]
    faults: pd.DataFrame  # a line for each fault of each row

    def __str__(self) -> str:
        table = self.statistics.to_string(float_format=statistic, na_rep=UNKNOWN)
        removed = [
            f"  {rule}: {images:,} images, {subjects:,} subjects"
            for rule, images, subjects in self.selection.itertuples(index=False)
        ]
        rules = "\n".join(["Removed before any face is detected:", *removed])
        return "\n\n".join([table, rules, *(self.notes or ["No fault was found."])])

    def _repr_html_(self) -> str:
        return self.statistics.to_html(float_format=statistic, na_rep=UNKNOWN)


def check(
    data: Source,
    *,
    protocol: Protocol = ADULTS,
    faults: Path | None = None,
    cache: Path | None = None,
) -> Checked:
    """Report every fault of the data set, and say what the protocol would keep. No model runs.

    `faults` names a new CSV file in which to list every faulty row.
    """
    stops = []
    try:
        dataset = data.load(Cache.at(cache))
    except FaultyManifest as error:
        named = error.dataset.images.dropna(subset=["path", "subject"])
        dataset, stops = replace(error.dataset, images=named), [str(error)]
    images = dataset.images
    of_files, repeats = _file_faults(dataset)
    found = [*of_files, *repeats, *dataset.faults]
    notes = [each.located(images["path"]) for each in found]
    notes += map(str, dataset.cautions())
    if dataset.strays:
        notes[-1] += f" The first is {dataset.strays[0]!r}."
    listing = fault_table(images, found)
    if faults:
        _save(listing, Path(faults).expanduser())

    # Missing files stay in, so that a manifest can be judged away from its images.
    sound = Selection(images).without_faults([*repeats, *dataset.faults])
    if not has_time(images):
        notes += [TIMELESS] * (not stops)
    elif not stops:
        try:
            require_time(sound.images)
        except FaceageError as error:
            stops.append(str(error))
    if stops:
        raise FaceageError("\n".join([*stops, *notes]))
    selection = protocol.select(sound)
    columns = {"All": statistics(in_order(images)), "Selected": statistics(selection.images)}
    table = pd.DataFrame(columns)
    return Checked(table, selection.table(), notes, listing)


def _file_faults(dataset: Dataset) -> tuple[list[Fault], list[Fault]]:
    """The files that cannot be used, and the copies among the others."""
    images, files = dataset.images, dataset.files()
    digests = digest_files(files, Loader())
    statuses = [
        digest if isinstance(digest, Status) else header_status(file)
        for file, digest in zip(files, digests, strict=True)
    ]
    status = pd.Series(statuses, images.index, "str")
    outcome = "A run counts them as failures."
    if Counter(statuses)[Status.OK] < len(files) / 2:
        outcome = "Most of the images are unusable, so only matcher=embeddings can study them all."
    unusable = [
        found
        for kind, cause in FILE_FAULTS.items()
        for found in fault(status == kind, cause, outcome=f"{outcome} {ADVICE[kind]}")
    ]
    content = pd.Series(digests, images.index, "str").where(status == Status.OK, images["path"])
    return unusable, copies(images, content)


def _save(listing: pd.DataFrame, path: Path) -> None:
    require(not path.exists(), f"faults={path} already exists. Name a new file.")
    with atomic(path) as draft:
        write_csv(listing, draft)
