"""The own-race-bias experiment's answer and method, in sentences."""

import pandas as pd

from faceage.own_race.findings import BLENDED, OWN, Findings
from faceage.own_race.searches import BASELINE, PAPER
from faceage.report.numbers import UNKNOWN, interval, plural
from faceage.report.own_race.context import Context

WHAT = (
    "Own-race bias (ORB, no relation to OpenCV's keypoints) is people's better memory for faces of "
    "their own group. Ricanek et al. model it by routing each probe to a PCA space trained on its "
    "group, and credit those spaces with doubling identification. Routing also shrinks the gallery "
    "that is searched, so this experiment separates the two."
)
CEILING = 0.95


def share(value: float) -> str:
    """One decimal, as in the paper's tables."""
    return UNKNOWN if pd.isna(value) else f"{100 * value:.1f}%"


def points(difference: float) -> str:
    return UNKNOWN if pd.isna(difference) else f"{round(100 * difference, 1) + 0:+.1f}"


def in_points(effect: pd.Series) -> str:
    return interval(effect["difference"], effect["low"], effect["high"], points)


def headline(found: Findings) -> str:
    space = found.effect("space")
    if space["low"] > 0:
        verdict = "improve identification over"
    elif space["high"] < 0:
        verdict = "identify fewer probes than"
    else:
        verdict = "show no clear gain over"
    return (
        f"With the same gallery, group-specific spaces {verdict} a blended space: "
        f"{points(space['difference'])} percentage points (95% interval {points(space['low'])} to "
        f"{points(space['high'])})."
    )


def attribution(found: Findings, context: Context) -> str:
    total, gallery, space, routing = (
        in_points(found.effect(name)) for name in ("total", "gallery", "space", "routing")
    )
    return (
        f"Here, the system that the paper describes found {share(found.rate(PAPER)['rate'])} of "
        f"probes at rank {context.design.rank} or better, and a blended space searching all "
        f"groups found {share(found.rate(BASELINE)['rate'])}. Of that difference of {total} "
        f"points, {gallery} is due to searching {context.design.test_subjects} subjects instead "
        f"of {context.pooled_gallery}, {space} to the group-specific spaces, and {routing} to "
        "misrouted probes."
    )


def cautions(found: Findings, context: Context) -> list[str]:
    notes = []
    if context.design.shuffle_labels:
        notes.append(
            "The group labels were shuffled among subjects. This is a negative control, and its "
            "groups are not those of the data."
        )
    if min(found.rate(OWN)["rate"], found.rate(BLENDED)["rate"]) > CEILING:
        notes.append(
            f"Both spaces find over {CEILING:.0%} of probes, which leaves little room for a "
            "difference. Lower orb.rank, or raise orb.test_subjects."
        )
    if found.by_lapse.empty:
        notes.append("The images have no dates or ages, so these results say nothing about aging.")
    return notes


def methods(context: Context) -> list[str]:
    design, router = context.design, context.design.router
    placed = {
        "detector": "aligned on the eyes that MTCNN found",
        "manifest": "aligned on the manifest's eyes, or on MTCNN's where it has none",
    }[context.faces.eyes]
    if design.crop.align != "eyes":
        placed = f"cropped with align={design.crop.align}"
    contrast = {"stretch": "contrast-stretched", "equalize": "histogram-equalized"}
    steps = [
        "taken whole" if context.faces.cropped else placed,
        f"scaled to {design.crop.width} x {design.crop.height} pixels",
        *["masked with an oval"] * design.pixels.oval,
        "made gray",
        contrast.get(design.pixels.contrast, "left at its own contrast"),
    ]
    return [
        f"Each face was {', '.join(steps[:-1])} and {steps[-1]}. Group labels came from the data. "
        f"Of {design.test_subjects} test subjects a group, each one's earliest image was enrolled. "
        "A search ranks the enrolled images by Euclidean distance, and succeeds at rank "
        f"{design.rank} or better.",
        "The paper does not state the following, so they are this experiment's choices. "
        f"Identification, like routing, was repeated in {plural(design.draws, 'seeded draw')}. "
        "With no dates, a subject's first image by path was enrolled. The probe was one of their "
        "others, at random, and a tie counted against it. "
        f"Every space has {plural(design.components, 'component')}. A group's space was "
        f"trained on one image each of {design.training_subjects} of its subjects, none of them "
        f"tested in that draw, and the blended space on {design.training_subjects} of those "
        "images, taken evenly from the groups. The random space is a random orthonormal basis.",
        f"The router's PCA space was fitted to {router.exemplars} training images a group. Their "
        "covariance is singular, so the Mahalanobis distance uses its "
        f"{plural(router.components, 'leading component')}. Probes went to the group with most of "
        f"their {plural(router.neighbors, 'nearest exemplar')}; of tied groups, the nearest one's.",
        "Intervals are 95% and are over subjects, since draws overlap: all of a subject's probes "
        "count as one cluster, and the variation that a draw's probes share is added. Differences "
        "are paired on the same probes. The intervals allow for who was searched for, but not for "
        "which other people were at hand to train the spaces and fill the galleries, so they can "
        "be somewhat too narrow. They are not adjusted for the number of comparisons.",
    ]
