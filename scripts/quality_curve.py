"""Measure the error-versus-discard curves of docs/quality.md, and refit the packaged weights."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from faceage.datasets.dataset import Dataset, Status
from faceage.datasets.layouts import FGNet
from faceage.datasets.manifest import Manifest
from faceage.datasets.protocols import ADULTS, MSP, Selection, training_subjects
from faceage.extraction.extractor import Extractor
from faceage.faces.decode import Photo, decode
from faceage.matchers.facenet import FaceNet
from faceage.quality.measures import geometric_quality
from faceage.quality.rqs import PACKAGED, RankedQuality
from faceage.storage.cache import Cache
from scripts.discard import SHARES, DiscardCurve, discard_curve

FMR = 1e-3
TRAIN_SHARE, SEED = 0.4, 0
AT = 20  # the position of 20% in SHARES
MEASURES = {"rqs": "#0072b2", "geometry": "#d55e00"}


@dataclass(frozen=True)
class Measured:
    """The images with a face, with a column per measure, and the scores between all of them."""

    images: pd.DataFrame
    scores: pd.DataFrame

    def curves(self, images: pd.DataFrame, *, all_pairs: bool) -> dict[str, DiscardCurve]:
        """A curve per measure, from all genuine pairs or those with each subject's first image."""
        subjects = pd.factorize(images["subject"])[0]
        first, second = np.triu_indices(len(images), 1)
        scores = self.scores.loc[images.index, images.index].to_numpy()[first, second]
        same = subjects[first] == subjects[second]
        values, counts = np.unique(scores[~same], return_counts=True)
        threshold = values[counts[::-1].cumsum()[::-1] <= FMR * counts.sum()][0]
        genuine = same & (all_pairs | ~images["subject"].duplicated().to_numpy()[first])
        first, second, scores = first[genuine], second[genuine], scores[genuine]
        print(
            f"{len(images)} images, {subjects.max() + 1} subjects, {len(scores)} genuine pairs of "
            f"{len(set(subjects[first]))} subjects, threshold {threshold:.3f}"
        )
        qualities = {name: images[name].to_numpy() for name in MEASURES}
        return {
            name: discard_curve(scores, quality[first], quality[second], subjects[first], threshold)
            for name, quality in qualities.items()
        }


def measure(dataset: Dataset, weights: str, cache: Cache) -> Measured:
    matcher = FaceNet(weights, precision="float32").prepared(cache, "cpu")
    extracted = Extractor(dataset, cache, requested_device="cpu").run([matcher, RankedQuality()])
    ok = extracted.faces["status"] == Status.OK
    templates, ranked = (array[ok] for array in extracted.arrays)
    geometric = geometric_quality(extracted.faces["landmarks"][ok])
    images = dataset.images[ok].assign(rqs=ranked, geometry=geometric)
    scores = matcher.compare(templates, templates)
    return Measured(images, pd.DataFrame(scores, images.index, images.index))


def photos(dataset: Dataset, rows: pd.Index, cache: Cache) -> Iterator[tuple[Photo, np.ndarray]]:
    extractor = Extractor(dataset, cache, requested_device="cpu")
    faces = extractor.run(rows=rows).faces
    for file, face in zip(extractor.images.loc[rows, "file"], faces, strict=True):
        if face["status"] == Status.OK:
            yield decode(file.read_bytes()), face


def cpu_milliseconds(sample: list[tuple[Photo, np.ndarray]]) -> float:
    """Per image, for the crop and the measure, in batches of 32."""
    quality = RankedQuality()
    extract, start = quality.extractor("cpu"), time.process_time()
    for at in range(0, len(sample), 32):
        extract(np.stack([quality.crop.cut(*pair) for pair in sample[at : at + 32]]))
    return 1000 * (time.process_time() - start) / len(sample)


def summarize(curves: dict[str, DiscardCurve]) -> None:
    for name, curve in curves.items():
        (low, high), (least, most) = curve.interval()[:, AT], curve.gain_interval()[:, AT]
        print(
            f"  {name}: FNMR {curve.random_fnmr:.1%} at random, {curve.fnmr[AT]:.1%} "
            f"({low:.1%} to {high:.1%}) at 20%, gain {curve.gain[AT]:.1%} "
            f"({least:.1%} to {most:.1%}), mean to 20% {curve.fnmr[: AT + 1].mean():.1%}"
        )
    # One seed gave both curves the same subjects in each replicate, so they can be subtracted.
    lead = curves["geometry"].replicates - curves["rqs"].replicates
    low, high = np.quantile(lead[:, : AT + 1].mean(axis=1), [0.025, 0.975])
    print(f"  lead of rqs in the mean to 20%: {low:.1%} to {high:.1%}")


def plot(studies: dict[str, dict[str, DiscardCurve]], file: Path) -> None:
    size = (9, 3.3 * len(studies))
    figure, rows = plt.subplots(len(studies), 2, figsize=size, squeeze=False, layout="constrained")
    for (rate, gain), (title, curves) in zip(rows, studies.items(), strict=True):
        for name, curve in curves.items():
            rate.plot(SHARES, curve.fnmr, color=MEASURES[name], label=name)
            gain.plot(SHARES, curve.gain, color=MEASURES[name])
            for axes, band in ((rate, curve.interval()), (gain, curve.gain_interval())):
                axes.fill_between(SHARES, *band, color=MEASURES[name], alpha=0.15, linewidth=0)
        rate.axhline(curves["rqs"].random_fnmr, color="0.3", linestyle="--", label="random")
        gain.axhline(0, color="0.3", linestyle="--")
        rate.set(title=title, ylabel=f"FNMR at FMR {FMR:.1%}")
        gain.set(title="Gain over random (higher is better)", ylabel="FNMR avoided")
        rate.legend(frameon=False, loc="lower left")
        for axes in (rate, gain):
            axes.set(xlabel="Genuine comparisons discarded", xlim=SHARES[[0, -1]])
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lfw", type=Path, required=True, help="the manifest of lfw_groups")
    parser.add_argument("--fgnet", type=Path, help="FG-NET's folder")
    parser.add_argument("--weights", required=True, help="FaceNet's, as in matcher.weights")
    parser.add_argument("--refit", action="store_true", help="replace the packaged weights first")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--figures", type=Path, default=Path(__file__).parents[1] / "docs/images")
    options = parser.parse_args()
    cache = Cache.at(options.cache)

    lfw = Manifest(options.lfw).load(cache)
    fitted = training_subjects(lfw.images["subject"], TRAIN_SHARE, SEED)
    rows = lfw.images.index[lfw.images["subject"].isin(fitted)]
    if options.refit:
        RankedQuality().fit(photos(lfw, rows, cache), PACKAGED, SEED, "cpu")
    print(f"Fitted on {len(rows)} images of {len(fitted)} subjects")
    print(f"{cpu_milliseconds(list(photos(lfw, rows, cache))):.2f} ms of CPU an image")

    measured = measure(lfw, options.weights, cache)
    unseen = measured.images[~measured.images["subject"].isin(fitted)]
    curves = measured.curves(unseen, all_pairs=True)
    summarize(curves)
    plot({"LFW, unseen subjects": curves}, options.figures / "quality-lfw.png")
    if "race" in unseen:
        print("Share of each group's images in the lowest fifth:")
        print((unseen[list(MEASURES)].rank(pct=True) <= 0.2).groupby(unseen["race"]).mean())

    if options.fgnet:
        measured, studies = measure(FGNet(options.fgnet).load(cache), options.weights, cache), {}
        for name, protocol in {"adults": ADULTS, "msp": MSP}.items():
            images = protocol.select(Selection(measured.images)).images
            curves = studies[f"FG-NET, protocol={name}"] = measured.curves(images, all_pairs=False)
            summarize(curves)
        plot(studies, options.figures / "quality-fgnet.png")


if __name__ == "__main__":
    main()
