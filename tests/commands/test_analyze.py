"""A vendor's scores, in each format."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import faceage
from faceage.tables import Reading, sheets
from tests.simulated import genuine_scores

pytestmark = pytest.mark.slow  # each runs the whole command
QUICK = faceage.Analysis(fmr=[0.01], bootstrap=30)


@pytest.fixture
def analyze(tmp_path, monkeypatch, undrawn):
    """`faceage.analyze`, without the seconds that the figures take."""
    monkeypatch.chdir(tmp_path)
    return lambda scores, **options: faceage.analyze(scores, analysis=QUICK, **options).results


@pytest.fixture
def genuine():
    return genuine_scores(50)[["subject", "lapse_years", "score", "enroll_age"]]


@pytest.fixture
def impostors():
    rng = np.random.default_rng(1)
    first = rng.integers(50, size=20_000)
    names = np.array([f"s{number:05d}" for number in range(50)])
    second = (first + rng.integers(1, 50, len(first))) % 50
    return pd.DataFrame(
        {
            "subject_a": names[first],
            "subject_b": names[second],
            "score": rng.normal(0.2, 0.1, len(first)),
        }
    )


@pytest.mark.parametrize(
    ("scores", "impostors", "threshold", "fnmr"),
    [
        ("bob/dev-4col.txt", None, 0.04615, 0.217949),
        ("bob/dev-5col.txt", None, 0.04615, 0.217949),
        ("pyeer/exp1_true.txt", "pyeer/exp1_false.txt", 0.0666600, 0.130684),
    ],
)
def test_bob_and_pyeer_files_give_bob_measures_values(
    real_data, undrawn, tmp_path, scores, impostors, threshold, fnmr
):
    folder = real_data / "scores"
    run = faceage.analyze(
        folder / scores,
        impostors=impostors and folder / impostors,
        analysis=QUICK,
        out=tmp_path / "run",
    )
    point = run.results["operating_points"][0]
    assert (point["threshold"], point["fnmr"]) == pytest.approx((threshold, fnmr), abs=5e-6)
    assert run.results["models"] == {}
    assert "of genuine attempts" in run.summary[0]


def test_two_column_bob_files_and_failures_to_acquire(analyze, tmp_path):
    lines = ["1 0.9", "1 nan", "1 0.5", "-1 nan", *(f"-1 {n / 300}" for n in range(200))]
    (tmp_path / "scores.txt").write_text("\n".join(lines))
    results = analyze("scores.txt")
    assert [results["counts"][key] for key in ("genuine", "impostor", "failed_images")] == [
        2,
        200,
        1,
    ]
    assert (
        results["operating_points"][0]["threshold"],
        results["operating_points"][0]["fnmr"],
    ) == (198 / 300, 0.5)


def test_a_full_bob_matrix_gives_identification(analyze, tmp_path):
    scores = np.random.default_rng(0).normal(size=(20, 60)) + 2 * (
        np.arange(20)[:, None] == np.arange(60) % 20
    )
    lines = [
        f"{model} {probe % 20} photo{probe} {score}"
        for (model, probe), score in np.ndenumerate(scores)
    ]
    (tmp_path / "scores.txt").write_text("\n".join(lines))
    assert (
        analyze("scores.txt")["identification"]["overall"]["rank_1"]
        == (scores.argmax(axis=0) == np.arange(60) % 20).mean()
    )


def test_agedb_needs_no_torch_and_says_that_error_rates_need_impostors(real_data, tmp_path):
    program = "import sys, faceage.cli; faceage.cli.main(); assert 'torch' not in sys.modules"
    words = [
        "analyze",
        f"scores={real_data / 'scores/agedb_genuine.csv'}",
        f"out={tmp_path / 'run'}",
    ]
    assert "need impostor scores" in subprocess.check_output(
        [sys.executable, "-c", program, *words], text=True
    )
    models = faceage.Run(tmp_path / "run").results["models"]
    assert set(models) == {"B_T", "A_T"}
    assert models["B_T"]["deviance"] == pytest.approx(14665.4457, abs=1e-4)


@pytest.mark.parametrize(("scale", "shift"), [(1000, -7), (1e-4, 0), (-3, 2)])
def test_years_do_not_change_under_a_linear_rescaling(analyze, genuine, impostors, scale, shift):
    plain = analyze(genuine, impostors=impostors)["models"]["B_T"]
    genuine, impostors = (
        table.assign(score=table["score"] * scale + shift) for table in (genuine, impostors)
    )
    scaled = analyze(genuine, impostors=impostors, distance=scale < 0)["models"]["B_T"]
    assert plain["tolerated"][1]["status"] == "within_observed"
    for figure in ("tolerated", "reenrollment"):
        for key in ("years", "low", "high"):
            assert scaled[figure][-1][key] == pytest.approx(plain[figure][-1][key], rel=1e-5)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_impostor_files_are_streamed(analyze, genuine, impostors, suffix, monkeypatch):
    monkeypatch.setattr(sheets, "ROWS_AT_ONCE", 3000)
    getattr(impostors, f"to_{suffix}")(f"impostors.{suffix}", index=False)
    results = analyze(genuine, impostors=f"impostors.{suffix}")
    point = results["operating_points"][0]
    assert (
        point["threshold_low"]
        < point["threshold"]
        == np.sort(impostors["score"])[-200]
        < point["threshold_high"]
    )
    assert results["models"] == analyze(genuine, impostors=impostors)["models"]


def test_dates_or_ages_give_the_lapse(analyze, genuine):
    days = (genuine["lapse_years"] * 365.25).round()
    genuine["lapse_years"] = days / 365.25
    bare, start = genuine.drop(columns="lapse_years"), pd.Timestamp("2001-05-06")
    expected = analyze(genuine)["models"]["B_T"]["fixed"]
    dated = bare.assign(enroll_date=start, probe_date=start + pd.to_timedelta(days, "D"))
    aged = bare.assign(probe_age=genuine["enroll_age"] + genuine["lapse_years"])
    for table in (dated, aged):
        assert analyze(table)["models"]["B_T"]["fixed"] == pytest.approx(expected)


@pytest.mark.parametrize("thresholds", [0.45, [0.45], {0.01: 0.45}])
def test_a_vendors_thresholds(analyze, genuine, thresholds):
    assert (
        analyze(genuine, thresholds=thresholds)["operating_points"][0]["fnmr"]
        == (genuine["score"] < 0.45).mean()
    )


def test_reversed_scores_stop_the_run_with_advice(analyze, genuine, impostors):
    with pytest.raises(faceage.FaceageError, match="leave out distance=true"):
        analyze(genuine, impostors=impostors, distance=True)
    genuine, impostors = (table.assign(score=1 - table["score"]) for table in (genuine, impostors))
    for given in (
        {"impostors": impostors},
        {"thresholds": 0.55},
        {"thresholds": {0.01: 0.55, 0.001: 0.5}},
    ):
        with pytest.raises(faceage.FaceageError, match="pass distance=true"):
            analyze(genuine, **given)


def test_faulty_rows_are_reported_together(analyze, tmp_path):
    (tmp_path / "scores.csv").write_text(
        "subject,lapse_years,score\na,1,high\n,2,0.5\nb,-1,0.5\nb,,0.5\n"
    )
    with pytest.raises(faceage.FaceageError) as error:
        analyze("scores.csv")
    for fault in (
        "row 2: score is not a number",
        "row 3: subject is empty",
        "row 4: the probe comes",
        "row 5: there is no lapse",
    ):
        assert fault in str(error.value)


def test_a_spreadsheets_files_give_the_same_results(analyze, genuine, impostors):
    impostors.loc[:499, "score"] = genuine["score"].min()  # ties across the two files
    genuine.rename(columns={"score": "Similarity"}).to_csv("g.csv", sep="\t", index=False)
    impostors.rename(columns={"score": "Similarity"}).to_csv("i.csv", sep=";", decimal=",")
    saved = analyze("g.csv", impostors="i.csv", data=Reading(columns={"score": "similarity"}))
    plain = analyze(genuine, impostors=impostors)
    assert (saved["operating_points"], saved["models"]) == (
        plain["operating_points"],
        plain["models"],
    )


def test_ids_that_a_spreadsheet_respelled_in_one_file_are_reported(analyze, genuine, impostors):
    genuine["subject"] = genuine["subject"].str.upper()
    assert any(
        "IDs differ only" in text for text in analyze(genuine, impostors=impostors)["cautions"]
    )


def test_a_gender_that_changes_is_settled_and_reported(analyze, genuine):
    genuine["gender"] = ["F", *["M", "male", " Male"] * len(genuine)][: len(genuine)]
    assert any("gender changes within a subject" in text for text in analyze(genuine)["cautions"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a a x 0.5\n\na b 0.1\n", "row 3: the line has too few fields"),
        ("1,87\n-1,12\n", "data.decimal=comma"),
        ("subject,similarity\na,1\n", "data.columns.score="),
        ("subject,score\na,1\nb,2\nTotal,3\n", "row 4: the row sums up"),
    ],
)
def test_files_that_could_be_misread_are_refused(analyze, tmp_path, text, message):
    (tmp_path / "scores.txt").write_text(text)
    with pytest.raises(faceage.FaceageError, match=message):
        analyze("scores.txt")


def test_a_code_for_failures_stops_the_run_until_it_is_named(analyze, genuine):
    coded = genuine.assign(score=genuine["score"].mask(genuine.index % 30 == 0, -1))
    with pytest.raises(faceage.FaceageError, match="pass failure_score=-1"):
        analyze(coded)
    assert (
        analyze(coded, failure_score=-1)["models"] == analyze(coded.replace(-1, np.nan))["models"]
    )
    assert analyze(coded, failure_score=np.nan)["counts"]["genuine"] == len(coded)


def test_lapses_in_days_are_refused(analyze, genuine):
    with pytest.raises(faceage.FaceageError, match="in days"):
        analyze(genuine.assign(lapse_years=genuine["lapse_years"] * 365))


def test_unknown_column_names_are_listed_and_not_a_row_of_numbers(analyze, tmp_path):
    (tmp_path / "vendor.csv").write_text("PersonID;Years;Similarity\nP0;3,60;77,0\nP1;2,5;70,5\n")
    with pytest.raises(faceage.FaceageError, match="Similarity"):
        analyze("vendor.csv")
