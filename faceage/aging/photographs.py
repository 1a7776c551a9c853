"""The steps from a data set's templates to a study: select, score, and say how it was done."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from faceage.aging.attempts import judged, scored
from faceage.aging.groups import members, require_columns
from faceage.aging.inputs import Analysis, Inputs, Provenance
from faceage.datasets.dataset import (
    EYES,
    GROUPS,
    MATCHER_FAILURES,
    Dataset,
    Status,
    fault_table,
    with_statuses,
)
from faceage.datasets.protocols import Protocol, Selection, in_order, require_time
from faceage.datasets.statistics import statistics
from faceage.devices import Devices
from faceage.errors import Caution, require
from faceage.extraction.acquisition import LANDMARKS, Acquired, acquire
from faceage.extraction.adapting import adapted, require_adaptable, saved_adapter
from faceage.extraction.extractor import Extractor
from faceage.extraction.fitting import in_training_share
from faceage.faces.crop import Crop
from faceage.faces.decode import explain_failures
from faceage.matchers.contract import ImageMatcher, Matcher
from faceage.page.blocks import inert
from faceage.page.numbers import plural
from faceage.quality.measures import DESCRIPTIONS, Quality
from faceage.scores.alike import stop_if_alike
from faceage.scores.genuine import genuine_table, likely_mislabeled, pair_rows
from faceage.scores.impostors import summarize
from faceage.scores.pairs import AllPairs
from faceage.scores.scorer import Scorer, scorer
from faceage.scores.search import Search
from faceage.storage.atomic import naming_a_full_disk

PORTRAIT = Crop(112, 132, "box", margin=28)
BAD_FILES = [Status.MISSING, Status.UNREADABLE, Status.TOO_LARGE]
MOST_EXPORTED = 50_000_000  # impostor pairs
ROWS_AT_ONCE = 1 << 18


def require_studiable(dataset: Dataset, protocol: Protocol, analysis: Analysis) -> None:
    """Refuse a data set that could give no study even if every image were usable."""
    sound = Selection(dataset.images).without_faults(dataset.faults)
    require_time(sound.images)
    _require_subjects(protocol.select(sound))
    known = [*dataset.images, "quality"]  # any of which may be told of either image
    require_columns(
        analysis.groups, known, also=[f"{s}_{c}" for s in ("enroll", "probe") for c in known]
    )


def acquire_for_study(
    extractor: Extractor,
    matcher: Matcher,
    quality: Quality,
    train_share: float,
    seed: int,
    devices: Devices,
    training_ids: str | None,
    hold_out: bool,
    adapter: str | Path | None,
) -> Acquired:
    """`acquire`, with the share held out and the adapter. The arguments are `evaluate`'s."""
    if adapter is not None:
        require_adaptable(matcher, extractor.dataset)
        saved_adapter(adapter)
    acquired = acquire(extractor, matcher, quality, train_share, seed, devices, training_ids)
    if hold_out:
        held = in_training_share(acquired.images, train_share, seed)
        acquired = replace(acquired, training=acquired.training | held)
    if adapter is not None:
        acquired = adapted(acquired, extractor.dataset, adapter, training_ids)
    return acquired


def _require_subjects(selection: Selection, advice: str = "") -> None:
    subjects = (selection.images["subject"].value_counts() > 1).sum()
    removed = selection.removed_lines()
    problem = f"A study needs at least 2 subjects, and {subjects} remained."
    if removed:
        problem += " Left out:"
    require(subjects >= 2, "\n".join([problem, *removed, advice]).strip())


@dataclass(frozen=True)
class Cohort:
    """The images that a protocol selects, in study order, and a way to score them."""

    acquired: Acquired
    protocol: Protocol
    tried: pd.DataFrame  # with the probes on which the matcher failed
    selection: Selection  # without them
    acquisitions: pd.DataFrame  # the images that would have been studied had none `failed`
    scorer: Scorer

    @classmethod
    def select(cls, acquired: Acquired, protocol: Protocol, device: str) -> "Cohort":
        """Leave out faulty rows, training subjects and bad files, and apply the protocol.

        A probe on which the matcher failed is an attempt like any other, so the protocol counts it.
        An image that fails before any is enrolled would have been taken again, and is left out.
        """
        status = acquired.images["status"]
        usable, failed = status == Status.OK, status.isin(MATCHER_FAILURES)
        offered = Selection(acquired.images).without_faults(acquired.faults)
        if acquired.training.any():
            offered = offered.without(acquired.training, "subject was set aside for training")
        images = in_order(offered.images)
        enrollable = usable[images.index] & ~protocol.excludes(images["age"])
        is_probe = enrollable.groupby(images["subject"]).cummax()
        attempted = usable[images.index] | (failed[images.index] & is_probe)
        selection = tried = protocol.select(offered.without(~attempted, "image is unusable"))
        if failed[tried.images.index].any():
            selection = tried.without(
                failed, "the matcher failed on the probe, which is a rejection"
            )
        _require_subjects(selection, explain_failures(acquired.statuses))

        readable = protocol.select(offered.without(~usable & ~failed, "")).images
        groups = readable.groupby("subject")[readable.columns.intersection(GROUPS)].transform(
            "first"
        )
        acquisitions = readable[["subject", "lapse_years"]].join(groups).assign(failed=failed)
        templates = acquired.templates_of(selection.images.index)
        scoring = scorer(acquired.scored_by, templates, acquired.device or device)
        return cls(acquired, protocol, tried.images, selection, acquisitions, scoring)

    @property
    def pairs(self) -> AllPairs:
        """Every impostor pair."""
        return AllPairs(self.selection.images["subject"], self.scorer)

    def score(self, analysis: Analysis, seed: int) -> Inputs:
        """Compare each enrollment with its probes, search the gallery, and count the impostors."""
        all_pairs, subjects = self.protocol.pairs == "all", self.selection.images["subject"]
        usable = (self.tried["status"] == Status.OK).to_numpy()
        attempts = genuine_table(self.tried, self.scorer, all_pairs, usable)
        is_first = ~subjects.duplicated().to_numpy()[pair_rows(subjects, all_pairs)[0]]
        mates = attempts["score"].dropna()[is_first]  # only a first image is in the gallery
        search = (
            Search(subjects, self.scorer, mates.to_numpy()) if analysis.identification else None
        )
        groups = members(judged(attempts, analysis.groups), analysis)
        impostors = summarize(AllPairs(subjects, self.scorer, search), max(analysis.fmr), groups)
        if search:
            attempts = attempts.join(search.finish().set_axis(mates.index))
        stop_if_alike(attempts["score"].to_numpy(float), impostors.sample)
        return Inputs(
            scored(attempts),
            impostors,
            settings=analysis,
            seed=seed,
            attempts=attempts,
            acquisitions=self.acquisitions,
        )

    def origin(self, extractor: Extractor) -> Provenance:
        """Whose images these are, and how they became scores."""
        dataset = extractor.dataset
        return Provenance(
            matcher=self.acquired.scored_by.card(),
            data=dataset.name,
            synthetic=dataset.synthetic,
            methods=self._methods(extractor),
            cautions=[*dataset.cautions(), *self._cautions()],
        )

    def provenance(self, extractor: Extractor, inputs: Inputs, show_faces: bool) -> Provenance:
        """The `origin`, and what a study's report says about each image."""
        assert inputs.impostors
        acquired, images = self.acquired, self.selection.images
        listing = acquired.table().assign(left_out=self.selection.reasons())
        listing["status"] = with_statuses(listing["status"], acquired.faults)
        listing["studied"] = listing["left_out"].isna()
        detected_eyes = {eye: listing[name] for eye, name in zip(EYES, LANDMARKS, strict=False)}
        with_eyes = images if set(EYES) <= set(images) else images.assign(**detected_eyes)

        def photographs(paths: list[str]) -> np.ndarray:
            rows = images.index[pd.Index(images["path"]).get_indexer(paths)]
            return extractor.crops(PORTRAIT, rows)

        not_failures = {Status.OK, *(fault.status for fault in acquired.faults)}
        return replace(
            self.origin(extractor),
            images=len(images),
            image_table=listing.reset_index(drop=True),
            statistics=pd.Series(statistics(with_eyes)),
            selection=self.selection.table(),
            failed={k: n for k, n in acquired.statuses.items() if k not in not_failures},
            faults=fault_table(acquired.images, acquired.faults),
            mislabeled=likely_mislabeled(images, self.scorer, inputs.genuine, inputs.impostors),
            photographs=photographs if show_faces else None,
        )

    def require_exportable(self) -> None:
        """Refuse a study that has too many pairs for `write_bob`."""
        require(
            self.pairs.pairs <= MOST_EXPORTED,
            f"report.bob writes up to {MOST_EXPORTED:,} impostor pairs, and this study has "
            f"{self.pairs.pairs:,}.",
        )

    def write_bob(self, attempts: pd.DataFrame, path: Path) -> None:
        """Write every score and failure in bob.bio's CSV, with what is known of both images."""
        images, usable = self.tried, (self.tried["status"] == Status.OK).to_numpy()
        known = images.reindex(columns=["subject", "path", "date", "age", *GROUPS])
        known = known.dropna(axis=1, how="all").rename(
            columns={"subject": "subject_id", "path": "key"}
        )
        metadata = pa.Table.from_pandas(inert(known.astype("str")), preserve_index=False)

        def rows(scores: np.ndarray, references: np.ndarray, probes: np.ndarray) -> pa.Table:
            columns = {
                f"{side}_{name}": metadata[name].take(positions)
                for side, positions in (("probe", probes), ("bio_ref", references))
                for name in metadata.column_names
            }
            return pa.table(columns | {"score": scores.astype(float)})

        pairs = pair_rows(images["subject"], self.protocol.pairs == "all", usable)
        first = rows(attempts["score"].to_numpy(), *pairs)
        with naming_a_full_disk(path.parent):
            path.parent.mkdir(exist_ok=True)
            with csv.CSVWriter(path, first.schema) as file:
                file.write_table(first)
                for scores, *sides in self.pairs.images_above(-np.inf):
                    block = [scores, *(np.flatnonzero(usable)[side] for side in sides)]
                    for start in range(0, len(scores), ROWS_AT_ONCE):
                        file.write_table(
                            rows(*(part[start : start + ROWS_AT_ONCE] for part in block))
                        )

    def _cautions(self) -> list[Caution]:
        acquired = self.acquired
        cautions = [fault.counted() for fault in acquired.faults]
        if unread := acquired.images["status"].isin(BAD_FILES).sum():
            text = (
                f"Missing or unreadable files: {unread:,}. They are left out, and do not count "
                "against the matcher."
            )
            cautions.append(Caution("bad_files", text))
        if trained := acquired.images["subject"][acquired.training].nunique():
            text = f"The study leaves out the {plural(trained, 'subject')} set aside for training."
            cautions.append(Caution("training_subjects", text))
        if self.protocol.min_age and (unknown := self.selection.images["age"].isna().sum()):
            text = (
                f"The age is unknown in {plural(unknown, 'image')}, so children may be among them."
            )
            cautions.append(Caution("unknown_age", text))
        return cautions

    def _methods(self, extractor: Extractor) -> list[str]:
        protocol, matcher, faces = self.protocol, self.acquired.matcher, extractor.faces
        rules = f"Each subject had at least {protocol.min_images} images"
        if protocol.min_span_years:
            rules += f" over at least {protocol.min_span_years:g} years"
        if protocol.min_gap_months:
            rules += f", {protocol.min_gap_months:g} or more months apart"
        if protocol.min_age:
            rules += f", none known to be taken before age {protocol.min_age:g}"
        if protocol.max_age is not None:
            rules += f", none known to be taken after age {protocol.max_age:g}"
        sentences = [f"{rules}."]
        if isinstance(matcher, ImageMatcher):
            if not faces.cropped and faces.eyes == "manifest":
                sentences.append(
                    "Faces were placed by the manifest's eye coordinates, where given."
                )
                sentences.append("MTCNN found the face nearest the center of each other image.")
            elif not faces.cropped:
                sentences.append("MTCNN found the face nearest the center of each image.")
            sentences.append(matcher.input_form(faces.cropped))
        pairs = "A subject's earliest usable image was enrolled, and compared with each later one"
        if protocol.pairs == "all":
            pairs = "Each usable image was compared with every later one of its subject"
        sentences.append(f"{pairs} using {self.acquired.scored_by.card().name}.")
        if source := DESCRIPTIONS[self.acquired.quality.measure]:
            sentences.append(f"Face quality came from {source}.")
        return sentences
