"""The evidence in a vendor's table: as much as its pairs and its names for images allow."""

from dataclasses import replace

import numpy as np
import pandas as pd

from faceage.aging.attempts import judged
from faceage.compensation.evidence import POLICIES, VECTORS, Evidence
from faceage.compensation.impostors import Listed, Pairs
from faceage.scores.pairs import SUBJECTS, StoredImpostors
from faceage.scores.rows import IMAGES
from faceage.tables.sheets import require_room

SIDES, AGES = ["enroll", "probe"], ["enroll_age", "probe_age"]
LATER_PAIRS = (
    "each later image scored against every earlier one of its subject, with both images named"
)
LATER_IMPOSTORS = "impostors against every image, and not only the first, with both images named"
SAME_IMPOSTORS = "the same impostors against all of a subject's images"
IMPOSTORS_AGES = (
    "both subjects of each impostor pair, and their two ages or image names that genuine rows have"
)


def of_table(
    attempts: pd.DataFrame, impostors: StoredImpostors, groups: list[str], all_pairs: bool
) -> Evidence:
    """With the policies, if the table has every pair that they need. Otherwise as it stands."""
    filled = judged(attempts, groups).drop(columns="guessed")
    attempts = attempts.assign(**{name: filled[name] for name in filled})
    names = next((pair for pair in IMAGES if set(pair) <= set(attempts)), [])
    require_room(impostors.pairs, 0, "The table of impostors")
    others = impostors.table(*names, *AGES)
    lacking = dict.fromkeys(POLICIES, LATER_PAIRS)
    if names:  # a failure is never stored, so any name will do for it
        unnamed = attempts["score"].isna() & attempts[names[1]].isna()
        attempts[names[1]] = attempts[names[1]].mask(
            unnamed, "failure " + attempts.index.astype("str").to_series(attempts.index)
        )
    if names and "lapse_years" in attempts and attempts[names].notna().all(axis=None):
        evidence = _with_histories(attempts, others, names, all_pairs)
        if "refresh" not in evidence.lacking:
            return evidence
        lacking = evidence.lacking
    plain = _as_it_stands(attempts, others, names)
    return replace(plain, lacking=lacking | plain.lacking)


def _with_histories(
    genuine: pd.DataFrame, others: pd.DataFrame, names: list[str], all_pairs: bool
) -> Evidence:
    """Each image has one number, so that any two can be looked up."""
    sides = [pd.MultiIndex.from_frame(genuine[["subject", name]]) for name in names]
    images = sides[0].append(sides[1]).unique().sort_values()
    first, second = map(images.get_indexer, sides)
    age = np.full(len(images), np.nan)
    for side, column in zip((second, first), AGES[::-1], strict=True):
        ages = genuine.reindex(columns=[column])[column].to_numpy(float)
        age[side[~np.isnan(ages)]] = ages[~np.isnan(ages)]

    # A pair may be listed either way round. The way that it is listed counts first.
    both_ways = np.r_[first * len(images) + second, second * len(images) + first]
    listed = pd.Series(np.tile(genuine["score"], 2), both_ways)
    listed = listed[~listed.index.duplicated()]

    table = genuine.assign(_first=first, _second=second)
    if not all_pairs:  # the enrollment is the image that has the most scores, and then rows
        own = table.groupby("_first")["score"]
        size = own.transform("count") * len(table) + own.transform("size")
        table = table[
            first == table["_first"][size.groupby(table["subject"]).transform("idxmax")].to_numpy()
        ]
    table = table.sort_values(["_first", "lapse_years", "_second"], ignore_index=True)
    enrolls, probes = table.pop("_first").to_numpy(), table.pop("_second").to_numpy()
    subject = pd.factorize(images.get_level_values(0))[0]
    pairs = _linked(others, names, images)
    evidence = Evidence(
        attempts=table,
        enrolls=enrolls,
        probes=probes,
        subject=subject,
        age=age,
        uses=np.bincount(enrolls, minlength=len(images)),
        strangers=Listed(pairs),
        pair_scores=lambda a, b: listed.reindex(a * len(images) + b).to_numpy(),
    )
    evidence.require_short_histories()
    lacking = dict.fromkeys(["average", "age_adapter"], VECTORS)
    if np.isnan(age).all():
        lacking["age_thresholds"] = IMPOSTORS_AGES
    return replace(evidence, lacking=_lacking_policies(evidence, pairs, listed.index) | lacking)


def _lacking_policies(evidence: Evidence, impostors: Pairs, listed: pd.Index) -> dict[str, str]:
    earlier, count = evidence.earlier, len(evidence.subject)
    wanted = (earlier.images * count + evidence.probes[earlier.attempt])[earlier.needed]
    if not len(wanted) or (listed.get_indexer(wanted) < 0).any():
        missing = len(np.unique(wanted[listed.get_indexer(wanted) < 0]))
        return dict.fromkeys(
            POLICIES, LATER_PAIRS + (f" ({missing:,} are missing)" if missing else "")
        )
    # An image on which the matcher failed has no impostor scores either.
    scored = ~np.isnan(evidence.scores)
    references = np.union1d(evidence.enrolls[scored], evidence.probes[scored])
    met = np.bincount(impostors.references, minlength=count)[references]
    if not met.all():
        return dict.fromkeys(POLICIES, f"{LATER_IMPOSTORS} ({(met == 0).sum():,} have none)")
    couples = np.unique(evidence.subject[impostors.references] * count + impostors.probes)
    by_subject = np.bincount(couples // count)[evidence.subject[references]]
    return {} if np.array_equal(met, by_subject) else {"keep_all": SAME_IMPOSTORS}


def _linked(others: pd.DataFrame, names: list[str], images: pd.MultiIndex) -> Pairs:
    """The impostor pairs of these images, each both ways round unless the table lists both."""
    if not {*names, *SUBJECTS} <= set(others):
        return Pairs(np.empty(0), np.empty(0, int), np.empty(0, int))
    first, second = (
        images.get_indexer(pd.MultiIndex.from_frame(others[[subject, name]].astype("str")))
        for subject, name in zip(SUBJECTS, names, strict=True)
    )
    known = (first >= 0) & (second >= 0)
    scores, first, second = others["score"].to_numpy()[known], first[known], second[known]
    pairs = Pairs(np.tile(scores, 2), np.r_[first, second], np.r_[second, first])
    return pairs.take(
        np.unique(pairs.references * len(images) + pairs.probes, return_index=True)[1]
    )


def _as_it_stands(genuine: pd.DataFrame, others: pd.DataFrame, names: list[str]) -> Evidence:
    """Every row has two images of its own, and every impostor row counts once."""
    order = genuine.columns.intersection(["subject", "lapse_years"], sort=False).tolist()
    genuine = genuine.sort_values(sorted(order, reverse=True), kind="stable", ignore_index=True)
    count, rivals, has_subjects = len(genuine), len(others), set(SUBJECTS) <= set(others)
    if has_subjects:
        people = [genuine["subject"]] * 2 + [others[side].astype("str") for side in SUBJECTS]
        subject = pd.factorize(pd.concat(people))[0]
    else:  # each impostor pair then stands for itself
        own = pd.factorize(genuine["subject"])[0]
        subject = np.r_[own, own, own.max() + 1 + np.arange(2 * rivals)]
    ages = genuine.reindex(columns=AGES).to_numpy(float).T
    their_ages = (
        _impostors_ages(genuine, others, names) if has_subjects else np.full((2, rivals), np.nan)
    )

    lacking = dict.fromkeys(["average", "age_adapter"], VECTORS)
    if np.isnan(ages).any(axis=0).all() or np.isnan(their_ages).any(axis=0).mean() > 0.5:
        lacking["age_thresholds"] = IMPOSTORS_AGES
    references, probes = 2 * count + np.arange(2 * rivals).reshape(2, -1)
    return Evidence(
        attempts=genuine,
        enrolls=np.arange(count),
        probes=count + np.arange(count),
        subject=subject,
        age=np.r_[ages.ravel(), their_ages.ravel()],
        uses=np.bincount(references, minlength=len(subject)),
        strangers=Listed(Pairs(others["score"].to_numpy(), references, probes)),
        lacking=lacking,
    )


def _impostors_ages(genuine: pd.DataFrame, others: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Both ages of each impostor pair: its own, its images', or its subject's one at enrollment."""
    genuine, found = genuine.reindex(columns=["subject", *names, *AGES]), []
    for at, (subject, age) in enumerate(zip(SUBJECTS, AGES, strict=True)):
        ages = others.reindex(columns=[age])[age].astype(float)
        if names and names[at] in others:
            named = [
                genuine.set_index(["subject", n])[a].rename_axis([0, 1])
                for n, a in zip(names, AGES, strict=True)
            ]
            by_image = pd.concat(named).dropna()
            images = pd.MultiIndex.from_frame(others[[subject, names[at]]].astype("str"))
            ages = ages.fillna(
                by_image[~by_image.index.duplicated()].reindex(images).set_axis(ages.index)
            )
        if age == "enroll_age":
            own = genuine.groupby("subject")[age]
            ages = ages.fillna(others[subject].astype("str").map(own.first()[own.nunique() == 1]))
        found.append(ages.to_numpy(float))
    return np.array(found)
