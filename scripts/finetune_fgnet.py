"""Fine-tune FaceNet on half of FG-NET's subjects, and print the tables of docs/training.md."""

import argparse
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from faceage.datasets.dataset import Status
from faceage.datasets.protocols import ADULTS, ALL, Selection
from faceage.matchers.facenet import FaceNet
from faceage.scores.genuine import genuine_table
from faceage.scores.impostors import summarize
from faceage.scores.pairs import AllPairs
from faceage.scores.scorer import scorer
from faceage.stats.bootstrap import Estimate, Resamples, estimate
from faceage.stats.rates import OperatingPoint, operating_point

FMR, REPLICATES = 0.01, 2000
AGE_WEIGHTS = [0, 1, 20]
LAPSES = {"All": (0, 99), "Under 10": (0, 10), "10 to 19": (10, 20), "20 or more": (20, 99)}
# Runs peak at different steps, so the age head's effect is read from their last weights.
CONTRASTS = [("0, best", "Untouched"), ("1, last", "0, last"), ("20, last", "0, last")]


@dataclass(frozen=True)
class Errors:
    """One matcher's genuine scores and threshold, under resamples that all matchers share."""

    genuine: pd.DataFrame
    point: OperatingPoint
    resamples: Resamples

    @classmethod
    def of(cls, images: pd.DataFrame, embeddings: np.ndarray) -> "Errors":
        scores = scorer(FaceNet(), embeddings[images.index])  # they all compare by cosine
        resamples = Resamples.draw(pd.Index(images["subject"]), REPLICATES, seed=0)
        impostors = summarize(AllPairs(images["subject"], scores), FMR)
        point = operating_point(FMR, impostors, resamples)
        return cls(genuine_table(images, scores), point, resamples)

    def rows(self, lapses: tuple[int, int]) -> pd.DataFrame:
        return self.genuine[self.genuine["lapse_years"].between(*lapses, "left")]

    def fnmr(self, lapses: tuple[int, int]) -> Estimate:
        return self.point.fnmr(self.rows(lapses))

    def replicates(self, lapses: tuple[int, int]) -> np.ndarray:
        """The FNMR in each replicate, at that replicate's own threshold."""
        rows = self.rows(lapses)
        weights = self.resamples.of(rows["subject"])
        rejected = rows["score"].to_numpy() < self.point.replicates[:, None]
        with np.errstate(invalid="ignore"):
            return (weights * rejected).sum(axis=1) / weights.sum(axis=1)


def table(errors: dict[str, Errors]) -> str:
    def cell(value: Estimate, sign: str = "") -> str:
        return "{:{s}.0f} ({:{s}.0f} to {:{s}.0f})".format(*100 * np.array(value), s=sign)

    def change(first: Errors, second: Errors, lapses: tuple[int, int]) -> Estimate:
        value = first.fnmr(lapses).value - second.fnmr(lapses).value
        return estimate(value, first.replicates(lapses) - second.replicates(lapses))

    bins = [errors["Untouched"].rows(lapses) for lapses in LAPSES.values()]
    lines = [["Lapse, years", *LAPSES], ["---"] * (1 + len(LAPSES))]
    lines.append(["Pairs (subjects)", *(f"{len(b)} ({b['subject'].nunique()})" for b in bins)])
    for name, own in errors.items():
        lines.append([name, *(cell(own.fnmr(lapses)) for lapses in LAPSES.values())])
    for first, second in CONTRASTS:
        changes = (change(errors[first], errors[second], lapses) for lapses in LAPSES.values())
        lines.append([f"({first}) less ({second})", *(cell(value, "+") for value in changes)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default="casia-webface", help="a release's name, or a file")
    parser.add_argument("--out", type=Path, default=Path("runs/finetune-fgnet"))
    parser.add_argument("settings", nargs="*", help="such as data.path=FOLDER cache=FOLDER seed=1")
    options = parser.parse_args()

    def faceage(command: str, name: str, *words: str) -> Path:
        if not (out := options.out / f"{command}-{name}").exists():
            line = [command, "data=fgnet", *words, *options.settings, f"out={out}"]
            subprocess.run([sys.executable, "-m", "faceage", *line], check=True, stdout=sys.stderr)
        return out

    runs = {"Untouched": faceage("embed", "untouched", f"matcher.weights={options.weights}")}
    for weight in AGE_WEIGHTS:
        recipe = ["experiment=finetune_facenet", f"matcher.backbone.pretrained={options.weights}"]
        recipe += ["train_share=0.5", f"matcher.training.age_weight={weight}"]
        model = faceage("train", str(weight), *recipe)
        for kept, folder in {"best": model, "last": model / "last"}.items():
            words = ["matcher=cnn", f"matcher.weights={folder}"]
            runs[f"{weight}, {kept}"] = faceage("embed", f"{weight}-{kept}", *words)

    images = pd.read_parquet(runs["0, best"] / "images.parquet")
    unseen = Selection(images[(images["status"] == Status.OK) & ~images["trained_on"]])
    embeddings = {name: np.load(run / "embeddings.npy") for name, run in runs.items()}
    for name, protocol in {"all": ALL, "adults": ADULTS}.items():
        studied = protocol.select(unseen).images
        print(f"\nprotocol={name}: {len(studied)} images, {studied['subject'].nunique()} subjects")
        print(table({name: Errors.of(studied, own) for name, own in embeddings.items()}))


if __name__ == "__main__":
    main()
