"""Advice about tables and studies, typed as it is printed, leads to the clean table's result."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import faceage
from tests import simulated

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]  # each runs two whole commands
CLEAN = simulated.genuine_scores(25)[["subject", "lapse_years", "score", "enroll_age"]].round(3)
CLEAN["lapse_years"] = CLEAN["lapse_years"].round()
QUICK = "analysis.bootstrap=0 analysis.groups=[] analysis.fmr=[0.001]"
TIMELESS = CLEAN.drop(columns="lapse_years")


def saved(table, **options):
    return lambda: table.to_csv("s.csv", index=False, **options)


def dated(form):
    taken = pd.to_datetime((2001 + CLEAN["lapse_years"]).astype(int).astype(str) + "-03-02")
    return TIMELESS.assign(enroll_date="2001-03-02", probe_date=taken.dt.strftime(form))


def two_sheets():
    with pd.ExcelWriter("s.xlsx") as book:
        CLEAN.to_excel(book, sheet_name="All", index=False)
        CLEAN.head(9).to_excel(book, sheet_name="Few", index=False)


def accented():
    plain = CLEAN.assign(subject=CLEAN["subject"].replace("s00024", "René"))
    plain.to_csv("s.csv", index=False, encoding="cp1252")


def image_pairs():
    mixed = pd.concat([CLEAN.assign(Kin=1), CLEAN.assign(Kin=0, score=CLEAN["score"] - 0.9)])
    mixed = mixed.assign(id1=mixed.pop("subject"), id2=np.arange(len(mixed)))
    mixed.to_csv("s.csv", index=False)


def renamed(**names):
    return saved(CLEAN.rename(columns=names))


COMMAS = saved(CLEAN.assign(score=CLEAN["score"] + 1), decimal=",", float_format="%.3f")
DISTANCES = saved(CLEAN.assign(score=1.2 - CLEAN["score"]))
# The file, the keys that provoke the message, its advice, and what the user makes of that.
CASES = {
    "score": (renamed(score="Sim"), "", r"data.columns.score=", "{}Sim"),
    "lapse": (renamed(lapse_years="Gap"), "", r"data.columns.lapse_years", "{}=Gap"),
    "age": (renamed(enroll_age="Age"), "protocol.min_age=18", r"data.columns.\w+=Age", "{}"),
    "mark": (image_pairs, "", r"data.columns.genuine=", "{}Kin"),
    "order": (saved(dated("%d/%m/%Y")), "", r"data.date_order=dmy", "{}"),
    "century": (saved(dated("%d %b %y")), "data.date_order=dmy", r"data.latest_year=\d+", "{}"),
    "sheet": (two_sheets, "scores=s.xlsx", r"data.sheet=\w+", "{}"),
    "encoding": (accented, "data.encoding=utf-8", r"data.encoding=\w+", "{}"),
    "decimal": (COMMAS, "thresholds=1.5", r"data.decimal=comma", "{}"),
    "distance": (DISTANCES, "thresholds={0.001:0.7,0.0001:0.6}", r"distance=true", "{}"),
    "thresholds": (saved(CLEAN), "thresholds=[0.5,0.6,0.7]", r"thresholds=\{\S+\}", "{}"),
    "no distance": (saved(CLEAN), "distance=true thresholds={0.001:0.5}", r"distance", "{}=false"),
    "percent": (saved(CLEAN), "analysis.fmr=[10]", r"0\.001", "analysis.fmr=[{}]"),
    "replicates": (saved(CLEAN), "analysis.bootstrap=1", r"analysis.bootstrap", "{}=2"),
    "rule": (saved(CLEAN), "protocol.min_images=3", r"Of the protocol", "protocol.min_images=2"),
    "no sheet": (two_sheets, "scores=s.xlsx data.sheet=Al", r"(?<=one of: )\w+", "data.sheet={}"),
    "group": (saved(CLEAN), "analysis.groups=[enrol_age]", r"\w+(?=\?)", "analysis.groups=[{}]"),
}


@pytest.mark.parametrize("case", CASES)
def test_advice_about_scores(case, faceage_command):
    write, keys, pattern, own = CASES[case]
    write()
    words = dict(
        word.split("=", 1) for word in f"scores=s.csv thresholds=0.5 {QUICK} {keys}".split()
    )
    _, output = faceage_command("analyze", *map("=".join, words.items()), "out=first")
    advice = own.format(re.search(pattern, output)[0])
    words |= dict([advice.split("=", 1)])
    assert faceage_command("analyze", *map("=".join, words.items()), "out=second")[0] == 0
    study = faceage.Run("second").result
    assert study.fnmr.value == pytest.approx((CLEAN["score"] < 0.5).mean(), abs=0.006)
    assert study.genuine["lapse_years"].sum() == pytest.approx(CLEAN["lapse_years"].sum(), rel=1e-3)


def test_advice_about_bare_numbers(faceage_command, tmp_path):
    (tmp_path / "commas").write_text("1,25\n2,5\n3,75\n")
    (tmp_path / "four").write_text("a a x 1.25\nb c x 2.5\nc d x 3.75\n")
    (tmp_path / "others").write_text("0.1\n0.2\n")
    for words, key in [
        ("scores=commas", "data.decimal"),
        ("scores=four impostors=others", "format"),
    ]:
        advice = re.search(rf"{key}=\w+", faceage_command("check", *words.split())[1])[0]
        assert re.search(
            r"Genuine scores +3\b", faceage_command("check", *words.split(), advice)[1]
        )


def test_advice_about_a_comparison(faceage_command):
    CLEAN.to_csv("s.csv", index=False)
    pd.DataFrame({"score": np.linspace(0, 0.5, 2000)}).to_csv("i.csv", index=False)
    analyze = ["analyze", "scores=s.csv", "impostors=i.csv", "analysis.bootstrap=0"]
    faceage_command(*analyze, "analysis.fmr=[0.01]", "out=a")
    compare = ["compare", "analysis.fmr=[0.05]"]
    assert "runs=[DIR,DIR]" in faceage_command(*compare, "runs=[a]")[1]
    advice = re.search(r"analysis.fmr=\S+\]", faceage_command(*compare, "runs=[a,a]")[1])[0]
    faceage_command(*analyze, advice, "out=b")
    assert "At a false match rate of 5%" in faceage_command(*compare, "runs=[b,b]")[1]


def test_advice_about_scores_that_rise(faceage_command):
    DISTANCES()
    words = ["analyze", "scores=s.csv", "analysis.bootstrap=50"]
    assert faceage_command(*words, "out=first")[0] == 0
    (caution,) = (c for c in faceage.Run("first").result.cautions if c.code == "rising_scores")
    assert (
        faceage_command(*words, re.search(r"distance=\w+", caution.text)[0], "out=second")[0] == 0
    )
    slopes = [faceage.Run(out).result.models["B_T"].slope.value for out in ("first", "second")]
    assert slopes[1] == pytest.approx(-slopes[0]) and slopes[1] < 0


def test_advice_about_a_guessed_encoding(faceage_command):
    CLEAN.assign(subject=CLEAN["subject"].replace("s00024", "Dvořák")).to_csv(
        "s.csv", index=False, encoding="cp1250"
    )
    words = ["analyze", "scores=s.csv", *QUICK.split()]
    assert "data.encoding=NAME" in faceage_command(*words, "out=first")[1]
    assert faceage_command(*words, "data.encoding=cp1250", "out=second")[0] == 0
    assert "Dvořák" in set(faceage.Run("second").result.genuine["subject"])


def test_advice_about_data_sets(faceage_command, tmp_path):
    paths = [f"{subject}/{age}.png" for subject in "ab" for age in (4, 9, 30)]
    for shade, path in enumerate(paths):
        (file := tmp_path / "photos" / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (40, 40), shade).save(file)
    table = pd.DataFrame({"path": paths, "subject": list("aaabbb"), "age": [4, 9, 30] * 2})
    table.to_csv("photos/aged.csv", index=False)
    table.assign(Taken=table.pop("age") + 1990).to_csv("photos/dated.csv", index=False)
    for words, pattern, right in [
        ("data.path=photos", r"data=folders", r"Subjects +2\b"),
        (
            "data.path=photos/dated.csv",
            r"data.columns.date=Taken",
            r"Longest time span \(years\) +26",
        ),
        ("data.path=photos/aged.csv protocol.max_age=17", r"protocol.min_age=0", r"Images +6 +4\b"),
    ]:
        advice = re.search(pattern, faceage_command("check", *shlex.split(words))[1])[0]
        assert re.search(right, faceage_command("check", *shlex.split(words), advice)[1])


def test_the_advice_for_too_many_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr("faceage.scores.genuine.MOST_PAIRS", 300)
    manifest, vectors = simulated.save_embeddings(
        tmp_path, simulated.genuine_scores(25), dimensions=24
    )

    def evaluate(**rules):
        protocol, analysis = faceage.Protocol(pairs="all", **rules), faceage.Analysis(bootstrap=0)
        data, matcher = faceage.Manifest(manifest), faceage.Embeddings(vectors)
        return faceage.evaluate(
            data, matcher, protocol=protocol, analysis=analysis, out=tmp_path / "run"
        )

    with pytest.raises(faceage.FaceageError, match=r"protocol\.min_gap_months"):
        evaluate()
    assert 50 < len(evaluate(min_gap_months=36).result.genuine) <= 300
