"""The design of the own-race-bias experiment: its settings, its pool and its draws."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat, PositiveInt

from faceage.datasets.dataset import Fault, mark_copies, with_statuses
from faceage.datasets.protocols import Selection, in_order
from faceage.errors import require
from faceage.extraction.extractor import Extractor
from faceage.faces.crop import Crop
from faceage.faces.decode import stop_if_most_fail
from faceage.faces.turns import turned
from faceage.matchers.orb import Routing, chosen_groups, subject_groups
from faceage.matchers.pca import Pixels
from faceage.settings import settings

PAPER_NEIGHBORS = (1, 3, 5)


@settings("orb")
class OrbDesign:
    """The design of the own-race-bias experiment. By default it is the paper's.

    Args:
        groups: The values of `race` to study; by default all.
        gender: Study only the subjects of this gender.
        enroll_age: The youngest and oldest age at enrollment, in completed years, as [20,35].
        test_subjects: The subjects enrolled and searched for, per group and draw.
        rank: A search succeeds if it finds its subject at this rank or better.
        draws: How many draws of subjects and images the results are the mean of.
        training_subjects: The subjects that train each space, with one image each.
        components: The dimensions of every space.
        threshold_sds: How far from a group the Euclidean rule accepts a probe, in SDs.
        shuffle_labels: A negative control: with shuffled groups the spaces should show no gain.
        router: How a probe is sent to a group.
        crop: How each face is cut out.
        pixels: How a crop becomes a vector.

    Example:
        >>> faceage.OrbDesign(groups=["Black", "White"], enroll_age=[20, 35]).test_subjects
        30
    """

    groups: list[str] | None = None
    gender: str | None = None
    enroll_age: list[int] | None = None
    test_subjects: PositiveInt = 30
    rank: PositiveInt = 3
    draws: PositiveInt = 50
    training_subjects: PositiveInt = 60
    components: PositiveInt = 30
    threshold_sds: NonNegativeFloat = 2.0
    shuffle_labels: bool = False
    router: Routing = Routing()
    crop: Crop = Crop(100, 110, "eyes")
    pixels: Pixels = Pixels("stretch")

    def __post_init__(self) -> None:
        require(
            self.rank < self.test_subjects,
            f"orb.rank must be below orb.test_subjects, {self.test_subjects}.",
        )
        require(
            self.components < self.training_subjects,
            f"orb.components must be below orb.training_subjects, {self.training_subjects}.",
        )
        require(
            2 <= self.router.exemplars <= self.training_subjects,
            "orb.router.exemplars must be at least 2 and at most orb.training_subjects, "
            f"{self.training_subjects}.",
        )
        ages = self.enroll_age
        require(
            ages is None or (len(ages) == 2 and ages[0] <= ages[1]),
            "orb.enroll_age takes the youngest and the oldest age, as in [20,35].",
        )

    @property
    def neighbors(self) -> list[int]:
        """The votes that are scored: the paper's, and the one that routes."""
        possible = {count for count in PAPER_NEIGHBORS if count <= self.router.exemplars}
        return sorted(possible | {self.router.neighbors})


def find_faces(extractor: Extractor) -> tuple[pd.Series, list[Fault]]:
    """Each image's status, and the data set's faults with its copies among them."""
    dataset = extractor.dataset
    faces = extractor.run().faces
    status = pd.Series(faces["status"], dataset.images.index)
    stop_if_most_fail(Counter(status))
    status, copies = mark_copies(dataset.images, status, extractor.images["digest"])
    return with_statuses(status, dataset.faults), [
        *copies,
        *dataset.faults,
        *turned(faces["turn"], status.index),
    ]


def select(images: pd.DataFrame, design: OrbDesign, failed: pd.Series | None = None) -> Selection:
    """The pool, each subject's enrolled image first, with `group`. It is large enough to draw from.

    Subjects with one image stay, since they can train a space.
    """
    images = images.assign(group=subject_groups(images))
    groups = chosen_groups(images["group"], design.groups, "orb.groups")
    design.router.require_room(len(groups), "orb.router")
    pool = Selection(images).without(~images["group"].isin(groups), "subject is in no chosen group")
    if design.gender:
        require("gender" in images, "orb.gender needs a gender column.")
        genders = in_order(images).groupby("subject")["gender"].transform("first").fillna("")
        wanted = design.gender.lower()
        other = ~genders.str.lower().isin([wanted, wanted[0]])  # "male" is also written "M"
        pool = pool.without(other, f"subject is not known to be {design.gender}")
    if failed is not None:
        pool = pool.without(failed, "image is unusable")
    pool = Selection(in_order(pool.images), pool.removals)
    if design.enroll_age:
        require(images["age"].notna().any(), "orb.enroll_age needs ages, or dates and birth dates.")
        youngest, oldest = design.enroll_age
        age = pool.images.groupby("subject")["age"].transform("first", skipna=False)
        outside = ~age.between(youngest, oldest + 1, "left")
        pool = pool.without(outside, f"subject was not enrolled at age {youngest} to {oldest}")
    _require_enough(pool, groups, design)
    return pool


def sizes(images: pd.DataFrame) -> pd.DataFrame:
    """By group: `images`, `subjects`, and those with a second image, who are `testable`."""
    counts = images.groupby(["group", "subject"]).size()
    table = pd.DataFrame({"images": counts, "subjects": 1, "testable": counts > 1})
    return table.groupby("group").sum()


def shuffled(images: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Deal the labels out again among subjects, keeping each group's `sizes` in subjects."""
    rng, by_subject = np.random.default_rng(seed), images.groupby("subject")["group"]
    labels = by_subject.first().groupby(by_subject.size() > 1)
    dealt = labels.transform(lambda some: rng.permutation(some.to_numpy()))
    return images.assign(group=images["subject"].map(dealt))


def _require_enough(pool: Selection, groups: list[str], design: OrbDesign) -> None:
    test, total = design.test_subjects, design.test_subjects + design.training_subjects
    counts = sizes(pool.images).reindex(groups, fill_value=0)
    short = counts[(counts["subjects"] < total) | (counts["testable"] < test)]
    lines = [
        f"Each group needs {total} subjects: {test} with two or more images to test, and "
        f"{design.training_subjects} others to train on.",
        *(
            f"  {group} has {row['subjects']}, {row['testable']} of them with two or more images."
            for group, row in short.iterrows()
        ),
        *pool.removed_lines(),
        "Add subjects, name the larger groups in orb.groups=[...], or lower orb.test_subjects or "
        "orb.training_subjects.",
    ]
    require(short.empty, "\n".join(lines))


@dataclass(frozen=True)
class Draw:
    """Row numbers, each (groups, subjects). `enrolled` and `probes` have the same subjects."""

    training: np.ndarray
    enrolled: np.ndarray
    probes: np.ndarray
    seed: int  # of the random space

    @property
    def blended(self) -> np.ndarray:
        """As many training images as one group has, taken from the groups in turn."""
        return self.training.T.ravel()[: self.training.shape[1]]


def make_draws(images: pd.DataFrame, design: OrbDesign, seed: int, count: int) -> list[Draw]:
    """Give images of the pool their roles. The first draws are the same however many follow."""
    groups = [rows for _, rows in images.groupby("group")]
    histories = [
        (rows.index.to_numpy(), rows.groupby("subject", sort=False).size().to_numpy())
        for rows in groups
    ]
    draws = []
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        roles = zip(*(_roles(*history, design, rng) for history in histories), strict=True)
        training, enrolled, probes = map(np.array, roles)
        draws.append(Draw(training, enrolled, probes, int(rng.integers(2**63))))
    return draws


def training_chances(images: pd.DataFrame, design: OrbDesign) -> pd.Series:
    """By `group` and `subject`, the chance of training a space in any one draw."""
    testable = images.groupby(["group", "subject"]).size() > 1
    by_group = testable.groupby("group")
    tested = testable * design.test_subjects / by_group.transform("sum")
    untested = by_group.transform("size") - design.test_subjects
    return (1 - tested) * design.training_subjects / untested


def _roles(
    rows: np.ndarray, counts: np.ndarray, design: OrbDesign, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """One group's images: any one of each training subject, the first and a later of each test."""
    starts = counts.cumsum() - counts
    test = rng.choice(np.flatnonzero(counts > 1), design.test_subjects, replace=False)
    others = np.setdiff1d(np.arange(len(counts)), test)
    train = rng.choice(others, design.training_subjects, replace=False)
    return (
        rows[starts[train] + rng.integers(counts[train])],
        rows[starts[test]],
        rows[starts[test] + rng.integers(1, counts[test])],
    )
