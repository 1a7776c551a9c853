"""A methods paragraph for a paper, made from the run itself."""

from faceage import __version__
from faceage.analysis.study import Study
from faceage.report.numbers import target
from faceage.report.page import Section, Text
from faceage.report.study.context import Context


def methods(study: Study, context: Context) -> Section:
    genuine, settings, card = study.genuine, study.settings, context.matcher
    sentences = [
        f"We analyzed {len(genuine):,} genuine scores of {genuine['subject'].nunique():,} subjects "
        f"from {context.data} with faceage {__version__}, following Deb, Best-Rowden and Jain, "
        '"Face Recognition Performance Under Aging" (CVPR Workshops, 2017).',
        *context.methods,
    ]
    if study.impostors and study.usable_points:
        rates = " and ".join(target(point.fmr) for point in study.usable_points)
        sentences.append(
            f"For a false match rate of {rates}, the threshold was the lowest of all "
            f"{study.impostors.pairs:,} impostor scores that accepted no more than that share."
        )
    if study.models:
        formulas = "; ".join(f"{name}: {model.formula}" for name, model in study.models.items())
        extra = " (in Q_T also for probe quality and its product with the lapse)"
        sentences.append(
            f"Linear mixed models of the z-scored genuine scores ({formulas}), with a random "
            "intercept and slope for each "
            f"subject{extra * (settings.quality_random_effects and 'Q_T' in study.models)}, were "
            "fitted by maximum likelihood."
        )
    if "B_T" in study.models and study.usable_points:
        sentences.append(
            "The re-enrollment period is the lapse at which B_T's false non-match rate, with both "
            f"between-subject and residual variance, reaches {target(settings.max_fnmr)}."
        )
    if study.models and settings.bootstrap:
        moved = any(len(point.replicates) for point in study.points)
        sentences.append(
            f"Their intervals are 95% percentile intervals from {settings.bootstrap:,} resamples "
            f"of the subjects{', with the threshold approximated anew in each' * moved}."
        )
    if study.usable_points:
        sentences.append(
            "Observed rates have Wilson intervals adjusted for comparisons that share a subject "
            "(Fogliato, Patil and Perona, 2024)."
        )
    known = [card.origin()] if context.images is not None else []
    return Section("Methods", [Text(text) for text in (" ".join(sentences), *known)])
