"""`remedies`, and an adapter from `train` to `evaluate`, as a user runs them."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import faceage
from faceage.compensation.wording import phrase
from faceage.matchers.age_adapter import AgeAdapter, Sums
from tests import simulated
from tests.compensation.test_fitted import with_childhood

GIVEN = ["matcher=embeddings", "matcher.path=v.npy", "data.path=m.csv"]
STUDY = ["protocol=all", "analysis.fmr=[0.01]"]


@pytest.fixture
def command(faceage_command, undrawn):
    rows, vectors = with_childhood(80, 0)
    rows.assign(subject="person" + rows["subject"].astype(str)).to_csv("m.csv", index=False)
    np.save("v.npy", vectors)
    return faceage_command


def test_the_report_opens_with_the_answer_and_the_folder_reopens_whole(command):
    code, output = command("remedies", *GIVEN, *STUDY, "out=run")
    assert code == 0, output
    run, said = faceage.Run("run"), " ".join(output.split())
    first = run.results["remedies"][0]
    assert {"remedy", "fmr", "threshold", "rejected", "low", "high", "difference"} <= set(first)
    assert {"difference_low", "difference_high", "fmr_at_old_threshold"} <= set(first)
    assert f"{phrase(first['remedy'])} helps most" in said
    assert first["rejected"] == min(row["rejected"] for row in run.results["remedies"])
    for part in (
        "No clear difference comes from",
        "typically photographed every",
        "Among children",
    ):
        assert part in said
    assert " ".join(str(run.result).split()) in said
    assert "person" not in re.sub(r"one person", "", run.report.read_text())

    again = run.result.save("copy")
    assert again.results | {"seconds": 0} == run.results | {"seconds": 0}
    assert again.report.read_text() == run.report.read_text()
    assert [len(run.result.plot(name).axes) for name in run.result.figures] == [2, 1]
    bands = run.result.by_group.query("by == 'enroll_age' and remedy == 'none'")
    assert {"0-4", "18-29"} <= set(bands["group"])
    lapses = run.result.by_lapse.query(f"remedy == '{first['remedy']}'")
    assert np.average(lapses["rejected"], weights=lapses["trials"]) == pytest.approx(
        first["rejected"]
    )


def test_the_order_of_the_rows_changes_nothing(command):
    rows, vectors = pd.read_csv("m.csv"), np.load("v.npy")
    runs = [
        faceage.remedies(
            faceage.Frame(rows[::step]), faceage.Embeddings(vectors[::step]), out=f"run{step}"
        )
        for step in (1, -1)
    ]
    pd.testing.assert_frame_equal(*(run.result.remedies for run in runs))


def test_without_ages_the_policies_still_run(command):
    rows = pd.read_csv("m.csv")
    dates = pd.Timestamp("1950-01-02") + pd.to_timedelta((365 * rows.pop("age")).round(), "D")
    rows.assign(date=dates).to_csv("m.csv", index=False)
    code, output = command("remedies", *GIVEN, "out=run")
    assert code == 0 and "give ages" in " ".join(output.split())
    assert command("remedies", *GIVEN, "protocol.pairs=all", "out=all")[0] == 0
    first, every = faceage.Run("run").result, faceage.Run("all").result
    assert set(first.not_tried) == {"age_thresholds", "age_adapter"}
    gaps = dates.sort_values().groupby(rows["subject"]).diff().dt.days / 365.25
    for result in (first, every):
        assert result.years_between_attempts == pytest.approx(gaps.median())


def test_two_children_among_adults_get_no_figure(command):
    rows = pd.read_csv("m.csv")
    children = rows["subject"].isin(["person0", "person1"])
    rows.assign(age=(rows["age"] + 20).mask(children, rows["age"] / 20)).to_csv(
        "m.csv", index=False
    )
    assert command("remedies", *GIVEN, *STUDY, "out=run")[0] == 0
    assert faceage.Run("run").result.remedies["fmr_of_children"].isna().all()
    page = re.sub(r"base64,[^\"]*", "", Path("run/report.html").read_text())
    assert "children" not in page and "0-4<" not in page


def test_a_saved_adapter_is_put_before_its_matcher_and_its_subjects_are_left_out(command):
    code, output = command("train", *GIVEN, "adapter=true", "train_share=0.5", "out=my adapter")
    assert code == 0, output
    use = shlex.split(output.partition("the same matcher and ")[2].splitlines()[0])
    assert command("evaluate", *GIVEN, *STUDY, *use, "analysis.bootstrap=0", "out=run")[0] == 0
    study, rows, vectors = faceage.Run("run").result, pd.read_csv("m.csv"), np.load("v.npy")
    seen = ~rows["subject"].isin(study.genuine["subject"]).to_numpy()
    assert faceage.Run("my adapter").result.counts == {"images": seen.sum(), "subjects": 40}
    assert "with an age adapter" in study.headline

    ages = rows["age"].to_numpy()
    adapter = AgeAdapter.fit(
        Sums.of(vectors[seen], ages[seen], rows["subject"].factorize()[0][seen])
    )
    adapted = adapter(vectors, ages)
    pairs = [study.genuine[f"{side}_path"].astype(int) for side in ("enroll", "probe")]
    np.testing.assert_allclose(
        study.genuine["score"], np.vecdot(*(adapted[p] for p in pairs)), atol=1e-5
    )

    copy = faceage.Run("my adapter").result.save("copy").result.folder
    assert command("remedies", *GIVEN, *STUDY, f"adapter={copy}", "out=more")[0] == 0
    assert faceage.Run("more").result.counts["subjects"] == 40
    np.save("v.npy", vectors[:, :20])
    assert "fitted to another matcher" in command("evaluate", *GIVEN, *use, "out=other")[1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("remedies scores=g.csv", "Add impostors=FILE"),
        ("remedies scores=g.csv impostors=i.csv distance=true", "leave out distance=true"),
        ("remedies scores=g.csv impostors=i.csv protocol=msp", "apply to scores"),
        ("remedies scores=g.csv impostors=i.csv analysis.fmr=[1e-4]", "analysis.fmr=[0.001]"),
        ("remedies scores=g.csv impostors=i.csv report.faces=true", "Leave out report"),
        ("train data.path=m.csv adapter=true", "such as matcher=facenet"),
        ("train data.path=m.csv adapter=true matcher=eigenfaces", "Train this one first"),
        (f"train {' '.join(GIVEN)} adapter=true train_share=0.02", "needs 5 subjects"),
        (f"evaluate {' '.join(GIVEN)} adapter=nowhere", "is not a saved model"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(command, words, cause):
    simulated.genuine_scores(20).to_csv("g.csv", index=False)
    pd.DataFrame({"score": np.linspace(0, 0.5, 2000)}).to_csv("i.csv", index=False)
    code, output = command(*words.split(), "out=run")
    assert code == 1 and cause in output
    assert not Path("run").exists()
    advised = "remedies scores=g.csv impostors=i.csv analysis.fmr=[0.001] out=run"
    assert "remedies" not in words or command(*advised.split())[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("remedy", "protocol", "fmr"),
    [("refresh", faceage.ADULTS, 0.001), ("age_adapter", faceage.Protocol(0, pairs="all"), 0.01)],
)
def test_fgnet_gains_twenty_points(
    real_data, real_weights, cache, tmp_path, undrawn, remedy, protocol, fmr
):
    run = faceage.remedies(
        faceage.FGNet(real_data / "FGNET"),
        faceage.FaceNet(real_weights),
        protocol=protocol,
        analysis=faceage.Analysis(fmr=[fmr]),
        out=tmp_path / "run",
        cache=cache.root,
    )
    found = run.result.remedies.set_index("remedy").loc[remedy]
    assert found["difference"] <= -0.2 and found["difference_high"] < 0
