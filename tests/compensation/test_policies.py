"""Each policy against a plain loop over subjects, and each FMR against brute force."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faceage
from faceage.compensation import impostors
from scripts.remedies_by_chance import ageless


def made_up(seed, subjects=12, failures=0.08):
    """A manifest in no order, and vectors that drift with the years."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(subjects), rng.integers(2, 8, subjects))
    lapse = pd.Series(rng.choice([0.5, 1, 2.5, 5], len(who))).groupby(who).cumsum().to_numpy()
    own, drift = rng.normal(size=(2, subjects, 8))[:, who]
    vectors = own + 0.08 * lapse[:, None] * drift + rng.normal(0, 0.3, own.shape)
    vectors[(rng.random(len(who)) < failures) & pd.Series(who).duplicated()] = np.nan
    age = rng.integers(0, 40, subjects)[who] + lapse
    rows = pd.DataFrame({"path": [f"{n}.jpg" for n in range(len(who))], "subject": who, "age": age})
    order = rng.permutation(len(who))
    return rows.iloc[order].reset_index(drop=True), vectors[order].astype(np.float32)


def remedies(rows, vectors, folder, pairs="enrollment", **analysis):
    return faceage.remedies(
        faceage.Frame(rows),
        faceage.Embeddings(vectors),
        protocol=faceage.Protocol(min_age=0, pairs=pairs),
        analysis=faceage.Analysis(**analysis),
        out=folder,
    ).result


def by_a_loop(rows, vectors, remedy, years, threshold, pairs):
    """The share rejected, every impostor score, and the updates and references for each history."""
    vectors = vectors.astype(float) / np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    usable = ~np.isnan(vectors[:, 0])
    rejected, others, costs = [], [], []

    def score(stored, probes):
        if remedy == "average":
            mean = vectors[stored].mean(axis=0)
            return vectors[probes] @ mean / np.linalg.norm(mean)
        return (vectors[probes] @ vectors[stored].T).max(axis=-1)

    for subject, own in rows.sort_values("age").groupby("subject"):
        images, strangers = list(own.index), rows.index[usable & (rows["subject"] != subject)]
        for start in range(len(images) - 1 if pairs == "all" else 1):
            if not usable[images[start]]:
                continue
            stored, updates = [images[start]], 0
            for probe in images[start + 1 :]:
                others += list(score(stored, strangers))
                rejected.append(not score(stored, probe) >= threshold)
                is_due = remedy != "renew" or own["age"][probe] - own["age"][stored[0]] >= years
                if not rejected[-1] and remedy != "none" and is_due:
                    stored = [probe] if remedy in ("renew", "refresh") else [*stored, probe]
                    updates += 1
            costs.append((updates, len(stored) if remedy == "keep_all" else 1))
    return np.mean(rejected), np.array(others), np.mean(costs, axis=0)


def is_the_fmr(rate, scores, just_under):
    """Only a score that equals the threshold may fall either way, by float32's last bit."""
    return (
        (scores >= just_under + 2e-6).mean() - 1e-12
        <= rate
        <= (scores >= just_under).mean() + 1e-12
    )


@pytest.mark.usefixtures("undrawn_in_module")
@settings(max_examples=12)
@given(
    seed=st.integers(0, 10_000),
    pairs=st.sampled_from(["enrollment", "all"]),
    fmr=st.sampled_from([0.02, 0.1, 0.6]),
    sample=st.sampled_from([4, 2500]),  # a tiny one misleads, which must cost only time
)
def test_each_policy_is_a_plain_loop(tmp_path_factory, seed, pairs, fmr, sample):
    rows, vectors = made_up(seed, subjects=9)  # too few for the remedies that are fitted
    with mock.patch.multiple(impostors, SAMPLE_SIDE=sample, SCORES_AT_ONCE=300):
        folder = tmp_path_factory.mktemp("run")
        found = remedies(rows, vectors, folder, pairs, fmr=[fmr], horizons=[2.5, 6]).remedies
    assert len(found) == 6
    old = found.set_index("remedy")["threshold"]["none"] - 1e-6  # for float32's rounding
    for row in found.itertuples():
        policy, threshold = (row.remedy, row.every_years), row.threshold - 1e-6
        rejected, others, costs = by_a_loop(rows, vectors, *policy, threshold, pairs)
        assert (row.rejected, row.updates, row.stored) == pytest.approx((rejected, *costs))
        assert is_the_fmr(row.achieved_fmr, others, threshold)
        assert row.achieved_fmr <= fmr
        at_old = by_a_loop(rows, vectors, *policy, old, pairs)[1]
        assert is_the_fmr(row.fmr_at_old_threshold, at_old, old)
        if row.remedy == "none":  # the next lower score would be one too many
            assert (others >= others[others < threshold].max()).mean() > fmr


def as_table(rows, vectors):
    """Every pair once, as a vendor would list it."""
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    rows = rows.assign(image=rows["path"], row=rows.index).drop(columns="path")
    pairs = rows.add_prefix("reference_").merge(rows.add_prefix("probe_"), how="cross")
    order = rows.sort_values("age").index.argsort()
    first, second = pairs.pop("reference_row"), pairs.pop("probe_row")
    pairs["score"] = np.vecdot(unit[first], unit[second])
    return pairs[(order[first] < order[second]) & ~np.isnan(unit[first, 0])]


POLICIES = ["none", "renew", "refresh", "keep_all"]


@pytest.mark.parametrize("pairs", ["enrollment", "all"])
def test_a_table_of_every_pair_gives_what_the_vectors_do(pairs, tmp_path, undrawn):
    rows, vectors = made_up(1, subjects=30)
    expected = remedies(rows, vectors, tmp_path / "vectors", pairs, fmr=[0.02]).remedies
    result = faceage.remedies(
        scores=as_table(rows, vectors),
        protocol=faceage.Protocol(min_age=0, pairs=pairs),
        analysis=faceage.Analysis(fmr=[0.02]),
        out=tmp_path / "table",
    ).result
    assert set(result.not_tried) == {"average", "age_adapter"}
    assert "age_thresholds" in set(result.remedies["remedy"])
    found, expected = (
        t.query("remedy in @POLICIES").reset_index(drop=True) for t in (result.remedies, expected)
    )
    pd.testing.assert_frame_equal(found, expected, atol=1e-6)


def test_a_table_says_what_the_other_remedies_need(tmp_path, undrawn):
    rows, vectors = made_up(2, subjects=30, failures=0)
    table, firsts = (
        as_table(rows, vectors),
        rows.sort_values("age").groupby("subject")["path"].first(),
    )
    same = table["reference_subject"] == table["probe_subject"]
    against_first = table["reference_image"].isin(firsts)
    cases = {
        "each later image scored": table[against_first | ~same],
        "impostors against every image": table[
            same | (against_first & table["probe_image"].isin(firsts))
        ],
        "the same impostors": table[same | (table.index % 7 > 0)],
    }
    for need, scores in cases.items():
        analysis = faceage.Analysis(fmr=[0.05])
        result = faceage.remedies(scores=scores, analysis=analysis, out=tmp_path / need).result
        assert need in result.not_tried["keep_all"] and need in str(result)
        assert ("refresh" in result.not_tried) == (need != "the same impostors")
        assert set(result.remedies["remedy"]).isdisjoint(result.not_tried)


def test_a_failed_enrollment_or_a_failure_with_no_name_leaves_the_policies(tmp_path, undrawn):
    rows, vectors = made_up(5, subjects=30, failures=0)
    table = as_table(rows, vectors).reset_index(drop=True)
    first, *_, last = rows[rows["subject"] == rows["subject"].mode()[0]].sort_values("age")["path"]
    table.loc[table.filter(like="_image").isin([first, last]).any(axis=1), "score"] = np.nan
    table["probe_image"] = table["probe_image"].mask(table["probe_image"] == last)
    analysis = faceage.Analysis(fmr=[0.05])
    result = faceage.remedies(scores=table, analysis=analysis, out=tmp_path / "run").result
    assert set(result.not_tried) == {"average", "age_adapter"}
    assert (result.counts["attempts"], result.counts["failures"]) == (len(rows) - 31, 1)


@pytest.mark.parametrize("seed", range(3))
def test_coarse_scores_give_thresholds_by_age_no_false_gain(seed, tmp_path, undrawn):
    table = as_table(*ageless(60, seed)).astype({"reference_image": str, "probe_image": str})
    table["score"], analysis = (8 * table["score"]).round(), faceage.Analysis(fmr=[0.01])
    result = faceage.remedies(scores=table, analysis=analysis, out=tmp_path / "run").result
    found = result.remedies.set_index("remedy")
    assert found["achieved_fmr"]["age_thresholds"] <= found["achieved_fmr"]["none"] < 0.008
    assert found["difference_high"]["age_thresholds"] >= 0


def test_a_matcher_of_distances_averages_its_points(tmp_path, undrawn, monkeypatch):
    euclidean = faceage.Eigenfaces(metric="euclidean")
    monkeypatch.setattr(faceage.Embeddings, "vectors", staticmethod(euclidean.vectors))
    monkeypatch.setattr(faceage.Embeddings, "score", staticmethod(euclidean.score))
    rows, vectors = made_up(6, subjects=9, failures=0)
    found = remedies(rows, vectors, tmp_path / "run", fmr=[0.1]).remedies.set_index("remedy")
    reach, accepted, others = 1e-5 - found["threshold"]["average"], [], []
    for subject, own in rows.sort_values("age").groupby("subject"):
        stored = list(own.index[:1])
        for probe in own.index[1:]:
            is_near = np.linalg.norm(vectors - vectors[stored].mean(axis=0), axis=1) <= reach
            others += list(is_near[rows["subject"] != subject])
            accepted.append(is_near[probe])
            stored += [probe] * accepted[-1].item()
    expected = 1 - np.mean(accepted), np.mean(others)
    assert tuple(found.loc["average", ["rejected", "achieved_fmr"]]) == pytest.approx(expected)


def test_a_vendors_usual_export_has_the_threshold_of_its_study(tmp_path, undrawn):
    rows, vectors = made_up(3, subjects=40)
    table, firsts = (
        as_table(rows, vectors),
        rows.sort_values("age").groupby("subject")["path"].first(),
    )
    table = table[table["reference_image"].isin(firsts)]
    analysis = faceage.Analysis(fmr=[0.02], bootstrap=0)
    found = faceage.remedies(scores=table, analysis=analysis, out=tmp_path / "run").result.remedies
    threshold = faceage.study(table, analysis=analysis).operating_points["threshold"][0]
    genuine = table["score"][table["reference_subject"] == table["probe_subject"]]
    nothing = found.set_index("remedy").loc["none"]
    assert (nothing["threshold"], nothing["rejected"]) == pytest.approx(
        (threshold, 1 - (genuine >= threshold).mean())
    )


def test_an_opaque_matcher_gets_the_remedies_that_need_no_vectors(few_photos, tmp_path, undrawn):
    class Closeness(faceage.OpaqueMatcher):
        crop = faceage.Crop(8, 8)

        def template(self, crop):
            return crop.tobytes()

        def match(self, reference, probe):
            return -sum(abs(a - b) for a, b in zip(reference, probe, strict=True))

    keys = {"faces": faceage.Faces(cropped=True), "analysis": faceage.Analysis(fmr=[0.2])}
    run = faceage.remedies(
        faceage.Manifest(few_photos),
        Closeness(),
        **keys,
        out=tmp_path / "run",
        cache=tmp_path / "cache",
    )
    assert set(run.result.remedies["remedy"]) == set(POLICIES)
    assert run.result.not_tried["average"] == "the matcher's vectors"


def test_a_large_study_draws_its_impostors_and_says_so(tmp_path, undrawn, monkeypatch):
    rows, vectors = made_up(4, subjects=200)
    whole = remedies(rows, vectors, tmp_path / "whole", fmr=[0.01])
    monkeypatch.setattr("faceage.compensation.evidence.MOST_TRIALS", 300 * len(rows))
    monkeypatch.setattr("faceage.compensation.evidence.FEWEST_IMPOSTORS", 10)
    drawn = remedies(rows, vectors, tmp_path / "drawn", fmr=[0.01])
    assert "every image" in whole.methods[-1] and "one random" in drawn.methods[-1]
    rates = [r.remedies.sort_values(["remedy", "every_years"])["rejected"] for r in (whole, drawn)]
    np.testing.assert_allclose(*rates, atol=0.02)
