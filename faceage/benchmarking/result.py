"""Cross-validated accuracy and TAR at FMR on labeled pairs, where a NaN score is a failure."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from faceage.benchmarking import page
from faceage.benchmarking.lists import SUBJECTS
from faceage.benchmarking.pairs import NAMING, failures
from faceage.datasets.dataset import Status
from faceage.errors import Caution, require
from faceage.faces.turns import turned
from faceage.matchers.contract import Card
from faceage.page.blocks import Page
from faceage.page.numbers import plural
from faceage.results import Record, Result, Run, frame, record_cautions
from faceage.scores.tail import FIRM, ScoreCounts
from faceage.stats.bootstrap import Estimate, Resamples, estimate
from faceage.stats.rates import subject_rate

REPLICATES = 1000  # as in a study


class Accuracy(NamedTuple):
    """Over folds, as LFW defines it, and over just the pairs that have a score."""

    mean: float
    sd: float
    standard_error: float
    of_scored_pairs: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Benchmark(Result):
    """What `benchmark` measured.

    Args:
        pairs: The list, with each pair's `score` and whether it was judged `correct`. A pair
            with a subject that the matcher was `trained_on` has neither.
        folds: Each fold's `pairs`, how many `failed`, and its `threshold` and `accuracy`.
        operating_points: The `threshold` and the true accept rate, `tar`, at each `fmr`.
        images: Each image's `status`, and where its face is.
        matcher, input_form: The matcher's card, and a sentence on the crops that it was given.
        unnamed_subjects: Whether the list lacks the IDs by which to leave out training subjects.

    Example:
        >>> result = faceage.Run(saved / "benchmark").result
        >>> result.tar(0.1)
        Estimate(value=..., low=..., high=...)
    """

    pairs: pd.DataFrame
    folds: pd.DataFrame
    operating_points: pd.DataFrame
    images: pd.DataFrame
    matcher: Card
    input_form: str
    unnamed_subjects: bool

    @property
    def accuracy(self) -> Accuracy:
        """The share of pairs judged correctly."""
        by_fold, scored = self.folds["accuracy"], self.pairs.dropna(subset="score")
        return Accuracy(
            *map(float, [by_fold.mean(), by_fold.std(), by_fold.sem(), scored["correct"].mean()])
        )

    def tar(self, fmr: float) -> Estimate:
        """The true accept rate at one of the run's FMRs. NaN if the pairs cannot support it."""
        rates = self.operating_points["fmr"].tolist()
        require(fmr in rates, f"There is no TAR at FMR {fmr}. The run had fmr={rates}.")
        point = self.operating_points.iloc[rates.index(fmr)]
        return Estimate(*map(float, point[["tar", "tar_low", "tar_high"]]))

    @property
    def roc(self) -> pd.DataFrame:
        """The `fmr` and the `tar` with each impostor score as the `threshold`, highest first."""
        judged = self.pairs[~self.pairs["trained_on"]]
        genuine = judged["score"][judged["same"]]
        impostors = ScoreCounts.of(judged["score"][~judged["same"]].dropna().to_numpy())
        tar = ScoreCounts.of(genuine.dropna().to_numpy()).count(impostors.scores) / len(genuine)
        fmr = impostors.at_least / impostors.total
        roc = pd.DataFrame({"threshold": impostors.scores, "fmr": fmr, "tar": tar})
        return roc.sort_values("fmr", ignore_index=True)

    @property
    def cautions(self) -> list[Caution]:
        """What a reader must know before quoting the result."""
        cautions = []
        if failed := self.folds["failed"].sum():
            text = (
                f"Counted as errors: {plural(failed, 'pair')} with no score. Accuracy on the "
                f"others is {page.as_published(self.accuracy.of_scored_pairs)}."
            )
            cautions.append(Caution("failed_pairs", text))
        if text := failures(self.images):
            cautions.append(Caution("failed_images", text))
        turns = self.images.reindex(columns=["face_turn"])["face_turn"].fillna(0).to_numpy()
        cautions += [fault.counted() for fault in turned(turns, self.images.index)]
        if trained_on := self.pairs["trained_on"].sum():
            text = (
                f"Left out: {plural(trained_on, 'pair')} with a subject that the matcher was "
                "trained on. So this is not the figure for the whole list."
            )
            cautions.append(Caution("training_subjects", text))
        if repeated := (self.pairs["path_a"] == self.pairs["path_b"]).sum():
            text = f"Kept, as the file has them: {plural(repeated, 'pair')} of one image twice."
            cautions.append(Caution("self_pairs", text))
        if self.unnamed_subjects:
            text = (
                "The list does not say who is in each image, so a training subject is recognized "
                f"only by a photograph used in training. {NAMING}"
            )
            cautions.append(Caution("unnamed_subjects", text))
        return cautions

    def summary(self) -> list[str]:
        return [f"{page.headline(self)} {page.accept_rates(self)}", *map(str, self.cautions)]

    def page(self) -> Page:
        return page.report(self)

    def write_data(self, folder: Path) -> None:
        self.pairs.to_parquet(folder / "pairs.parquet", index=False)
        self.images.to_parquet(folder / "images.parquet", index=False)

    def record(self) -> Record:
        usable, judged = self.images["status"] == Status.OK, self.pairs[~self.pairs["trained_on"]]
        return {
            "headline": page.headline(self),
            **record_cautions(self.cautions),
            "matcher": asdict(self.matcher),
            "input_form": self.input_form,
            "counts": {
                "images": usable.sum(),
                "failed_images": (~usable).sum(),
                "genuine": judged["same"].sum(),
                "impostor": (~judged["same"]).sum(),
                "failed_pairs": judged["score"].isna().sum(),
                "trained_on_pairs": self.pairs["trained_on"].sum(),
            },
            "accuracy": self.accuracy._asdict(),
            "folds": self.folds,
            "operating_points": self.operating_points,
        }

    @classmethod
    def read(cls, run: Run[Any]) -> Self:
        record = run.results
        if "matcher" in record:
            card = Card(**record["matcher"])
        else:  # release 0.1.0 described the matcher only in its settings
            name = run.config["matcher"]["_target_"].rpartition(".")[2]
            card = Card(name, weights_sha256=run.config["weights_sha256"])
        return cls(
            pairs=run.table("pairs"),
            # JSON has null for an infinite threshold, and the CSV has its sign.
            folds=frame(record["folds"]).fillna(run.table("folds")[["threshold"]]),
            operating_points=frame(record["operating_points"]),
            images=run.table("images"),
            matcher=card,
            input_form=record.get("input_form", ""),
            unnamed_subjects="unnamed_subjects" in record.get("caution_codes", []),
        )


def cross_validate(pairs: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Judge each fold at the best threshold of the others. A pair with no score is an error.

    Returns the table of folds, and whether each pair was judged correctly.
    """
    scored, correct, folds = pairs["score"].notna(), pd.Series(False, pairs.index), []
    for fold, held in pairs.groupby("fold", sort=False):
        others = pairs[scored & (pairs["fold"] != fold)]
        require(
            others["same"].nunique() == 2,
            f"Outside fold {fold}, no genuine pair or no impostor pair has a score, so no "
            "threshold can be chosen.",
        )
        threshold = best_threshold(others["score"].to_numpy(), others["same"].to_numpy())
        right = held["score"].notna() & ((held["score"].astype(float) >= threshold) == held["same"])
        correct[held.index] = right
        sizes = {"fold": fold, "pairs": len(held), "failed": held["score"].isna().sum()}
        folds.append(sizes | {"threshold": threshold, "accuracy": right.mean()})
    return pd.DataFrame(folds), correct


def best_threshold(scores: np.ndarray, same: np.ndarray) -> float:
    """Of the cuts midway between distinct scores, the lowest with the fewest errors."""
    distinct = np.unique(scores).astype(float)
    cuts = np.concatenate([[-np.inf], (distinct[1:] + distinct[:-1]) / 2, [np.inf]])
    gain = ScoreCounts.of(scores[same]).count(cuts) - ScoreCounts.of(scores[~same]).count(cuts)
    return float(cuts[np.argmax(gain)])


def operating_points(pairs: pd.DataFrame, fmr: list[float], seed: int = 0) -> pd.DataFrame:
    """The threshold and the TAR at each FMR. A genuine pair with no score is a rejection."""
    genuine, impostors = pairs[pairs["same"]], pairs[~pairs["same"]].dropna(subset="score")
    return pd.DataFrame(_operating_point(genuine, impostors, rate, seed) for rate in fmr)


def _operating_point(
    genuine: pd.DataFrame, impostors: pd.DataFrame, fmr: float, seed: int
) -> dict[str, float]:
    tally = ScoreCounts.of(impostors["score"].to_numpy())
    if (threshold := tally.threshold(fmr)) is None:
        unknown = {"fmr": fmr, "threshold": np.nan, "achieved_fmr": np.nan, "rough": True}
        return unknown | Estimate().named("tar")
    # Resamples show no spread where there is no error, and Wilson's interval fixes the threshold.
    wilson = subject_rate(genuine["score"] >= threshold, genuine["subject_a"])
    resampled = estimate(wilson.value, _resampled_tars(genuine, impostors, fmr, seed))
    tar = Estimate(wilson.value, min(wilson.low, resampled.low), max(wilson.high, resampled.high))
    matched = impostors.loc[impostors["score"] >= threshold, SUBJECTS]
    return {
        "fmr": fmr,
        "threshold": threshold,
        "achieved_fmr": len(matched) / tally.total,
        "rough": len(set(map(frozenset, matched.to_numpy()))) < FIRM,
    } | tar.named("tar")


def _resampled_tars(
    genuine: pd.DataFrame, impostors: pd.DataFrame, fmr: float, seed: int
) -> np.ndarray:
    """TAR in resamples of the subjects, each at its own threshold.

    An impostor pair is drawn with whichever of its subjects is in more of them. Weighting it by
    both would triple the variance in a list that holds few of all possible pairs.
    """
    first, second = impostors["subject_a"], impostors["subject_b"]
    pairs_of = pd.concat([first, second]).value_counts()
    sides = [genuine["subject_a"], first.where(first.map(pairs_of) >= second.map(pairs_of), second)]
    resamples = Resamples.draw(pd.Index(pd.concat(sides)), REPLICATES, seed)
    genuine_scores, impostor_scores = genuine["score"].to_numpy(), impostors["score"].to_numpy()
    tars = []
    for own, others in zip(*map(resamples.of, sides), strict=True):
        drawn = np.repeat(impostor_scores, others)
        if len(drawn) and own.any():
            threshold = ScoreCounts.of(drawn).threshold(fmr)
            accepted = genuine_scores >= (drawn.max() if threshold is None else threshold)
            tars.append(np.average(accepted, weights=own))
    return np.array(tars)
