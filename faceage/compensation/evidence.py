"""What every remedy is tried on: the attempts in order, their images, and the impostors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from faceage.aging.photographs import Cohort
from faceage.compensation.impostors import Scoring, Strangers
from faceage.datasets.dataset import Status
from faceage.errors import require
from faceage.matchers.age_adapter import directions
from faceage.matchers.contract import VectorMatcher
from faceage.scores.genuine import genuine_table, pair_rows
from faceage.scores.scorer import Scorer

PairScores = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of references and probes, pairwise
# Past either of these for one remedy, only a random share of the images act as impostors.
MOST_TRIALS, MOST_FALSE_MATCHES = 1_000_000_000, 2_000_000
FEWEST_IMPOSTORS = 1000
MOST_HELD = 20_000_000  # earlier images, summed over the attempts
POLICIES = ["renew", "refresh", "keep_all", "average"]
VECTORS = "the matcher's vectors"
AGES = "ages: an age column, or date and birth_date"


@dataclass(frozen=True)
class Vectors:
    """A vector matcher, and its template of each image."""

    matcher: VectorMatcher
    templates: np.ndarray
    row: np.ndarray  # each image's among the templates

    def of(self, images: np.ndarray) -> np.ndarray:
        """The templates of these usable images."""
        return self.templates[self.row[images]]

    def are_compared_by_cosine(self, images: np.ndarray) -> bool:
        """Whether the matcher's scores of these usable images are their templates' cosines."""
        templates = self.of(images[:8])
        cosines = directions(templates) @ directions(templates).T
        return np.allclose(self.matcher.compare(templates, templates), cosines, atol=1e-4)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The attempts and the impostors of one study. Images and subjects are known by numbers.

    An enrollment and the attempts against it, in order of time, make one history.

    Args:
        attempts: The genuine table, with NaN for a failure. A history's rows are together.
        enrolls, probes: Each attempt's two images.
        subject, age: Of each image. Subjects who make attempts come first.
        uses: How often each image is the reference if nothing is done.
        pair_scores: Scores any two images of one history, the earlier first.
        lacking: For each remedy that cannot be tried, what it needs.
    """

    attempts: pd.DataFrame
    enrolls: np.ndarray
    probes: np.ndarray
    subject: np.ndarray
    age: np.ndarray
    uses: np.ndarray
    strangers: Strangers
    pair_scores: PairScores | None = None
    vectors: Vectors | None = None
    lacking: dict[str, str] = field(default_factory=dict)
    impostor_share: float = 1.0  # of the images

    @cached_property
    def scores(self) -> np.ndarray:
        """Each attempt's score against its enrollment."""
        return self.attempts["score"].to_numpy(float)

    @cached_property
    def step(self) -> np.ndarray:
        """Each attempt's place in its history, from 1."""
        return pd.Series(self.enrolls).groupby(self.enrolls).cumcount().to_numpy() + 1

    @cached_property
    def by_step(self) -> list[np.ndarray]:
        """All first attempts, then all second ones, and so on. Each follows the row before it."""
        order = self.step.argsort(stable=True)
        return np.split(order, np.bincount(self.step)[1:-1].cumsum())

    @cached_property
    def is_last(self) -> np.ndarray:
        """Whether each attempt ends its history."""
        return np.append(self.step[1:] == 1, True)

    @cached_property
    def earlier(self) -> "Earlier":
        """Every image that came before each attempt in its history, and how it scores."""
        assert self.pair_scores
        starts = self.step.cumsum() - self.step
        attempt = np.repeat(np.arange(len(self.step)), self.step)
        place = np.arange(len(attempt)) - starts[attempt]
        source = np.where(place > 0, attempt - self.step[attempt] + place, -1)
        images = np.where(place > 0, self.probes[source], self.enrolls[attempt])
        # A failure is never stored, and fails against any reference.
        scored = ~np.isnan(self.scores)
        wanted = np.flatnonzero(scored[attempt] & scored[source] & (place > 0))
        scores = np.where(place > 0, np.nan, self.scores[attempt])
        scores[wanted] = self.pair_scores(images[wanted], self.probes[attempt[wanted]])
        needed = np.zeros(len(scores), bool)
        needed[wanted] = True
        return Earlier(starts, attempt, source, images, scores, needed)

    @property
    def references(self) -> np.ndarray:
        """The images that any policy may store."""
        stored = self.probes[~np.isnan(self.scores)] if self.pair_scores else self.probes[:0]
        return np.union1d(np.flatnonzero(self.uses), stored)

    def require_short_histories(self) -> None:
        """Refuse histories whose replay would not fit in memory."""
        require(
            self.step.sum() <= MOST_HELD,
            f"Replaying these subjects' photographs takes {self.step.sum():,} comparisons, and the "
            f"limit is {MOST_HELD:,}. Thin out the images with protocol.min_gap_months.",
        )


@dataclass(frozen=True)
class Earlier:
    """A row for each attempt and each image before it, the enrollment first."""

    starts: np.ndarray  # by attempt, its first row
    attempt: np.ndarray
    source: np.ndarray  # the attempt that brought the image, or -1 for the enrollment
    images: np.ndarray
    scores: np.ndarray
    needed: np.ndarray  # whether the score is one that only a policy needs


def of_cohort(cohort: Cohort, fmr: float, seed: int) -> Evidence:
    """The evidence in photographs or embeddings, for FMRs up to this one."""
    images, all_pairs = cohort.tried, cohort.protocol.pairs == "all"
    usable = (images["status"] == Status.OK).to_numpy()
    enrolls, probes = pair_rows(images["subject"], all_pairs, usable)
    subject, row = pd.factorize(images["subject"])[0], usable.cumsum() - 1

    def block(references: np.ndarray, others: np.ndarray) -> np.ndarray:
        return cohort.scorer.block(row[references], row[others])

    most = min(MOST_TRIALS, MOST_FALSE_MATCHES / fmr) / max(len(enrolls), usable.sum())
    drawn = np.random.default_rng(seed).permutation(np.flatnonzero(usable))
    impostors = np.sort(drawn[: max(FEWEST_IMPOSTORS, int(most))])

    acquired, vectors = cohort.acquired, None
    lacking: dict[str, str] = {}
    if isinstance(acquired.scored_by, VectorMatcher):
        places = acquired.images.index.get_indexer(images.index)
        vectors = Vectors(acquired.scored_by, acquired.templates, places)
    if images["age"].isna().all():
        lacking |= dict.fromkeys(["age_thresholds", "age_adapter"], AGES)
    if not vectors:
        lacking |= dict.fromkeys(["average", "age_adapter"], VECTORS)
    evidence = Evidence(
        attempts=genuine_table(images, cohort.scorer, all_pairs, usable),
        enrolls=enrolls,
        probes=probes,
        subject=subject,
        age=images["age"].to_numpy(float),
        uses=np.bincount(enrolls, minlength=len(images)),
        strangers=Scoring(block, impostors, subject),
        pair_scores=lambda first, second: _within_subjects(
            cohort.scorer, row[first], row[second], subject[first]
        ),
        vectors=vectors,
        lacking=lacking,
        impostor_share=len(impostors) / usable.sum(),
    )
    evidence.require_short_histories()
    return evidence


def _within_subjects(
    scorer: Scorer, references: np.ndarray, probes: np.ndarray, subject: np.ndarray
) -> np.ndarray:
    """The scores of pairs that are in the order of their subjects, from a block for each."""
    scores = np.empty(len(references))
    for pairs in filter(
        len, np.split(np.arange(len(subject)), np.flatnonzero(np.diff(subject)) + 1)
    ):
        rows, columns = references[pairs], probes[pairs]
        top, left = rows.min(), columns.min()
        block = scorer.block(slice(top, rows.max() + 1), slice(left, columns.max() + 1))
        scores[pairs] = block[rows - top, columns - left]
    return scores
