"""A formula holds columns, numbers, arithmetic and listed functions, wherever it comes from."""

import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import faceage
from faceage.stats import formulas
from faceage.stats.design import Design, variables
from tests import simulated

TABLE = variables(simulated.genuine_scores(30).assign(**{"2nd": lambda t: t["enroll_age"] ** 2}))


@pytest.mark.parametrize(
    "formula",
    [
        "lapse + I(open('proof', 'w').write('x'))",
        "{__import__('os').mkdir('proof')}",
        "np.save('proof', lapse)",
        "center(lapse.to_csv('proof'))",
        "poly(lapse, degree=open('proof', 'w').write('x'))",
        "poly(lapse, **{})",
        "Q('lapse')",
        "I(lapse.__class__)",
        "I(lapse[0])",
        "I([x for x in lapse])",
        "I((lambda: lapse)())",
        "I(y := lapse)",
        "I(f'{lapse}')",
        "I(lapse)(1)",
        "np.log(lapse, lapse)",
        "I(lapse * 9**9**9)",
        "I([0] * 10)",
        "(a + b + c + d)**99",
        "*".join("abcdefghijklmnopqrstuvwxyz"),
        "lapse + .",
        "lapse + " * 500 + "1",
    ],
    ids=lambda formula: formula[:40],
)
def test_anything_else_is_refused_unrun(formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(faceage.FaceageError, match="cannot be read"):
        faceage.Analysis(models={"mine": formula})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("I(lapse**2)", lambda t: t["lapse"] ** 2),
        ("{-lapse / 2 + 1}", lambda t: 1 - t["lapse"] / 2),
        ("np.log(lapse + 1)", lambda t: np.log(t["lapse"] + 1)),
        ("np.maximum(lapse - 5, 0)", lambda t: (t["lapse"] - 5).clip(0)),
        ("log(`2nd`)", lambda t: np.log(t["2nd"])),
        ("center(enroll_age)", lambda t: t["enroll_age"] - t["enroll_age"].mean()),
        ("C(gender):lapse", lambda t: t["lapse"] * (t["gender"] == "male")),
    ],
)
def test_what_is_allowed_is_computed(formula, expected):
    design = Design.build(TABLE, formula, "lapse", 5)
    np.testing.assert_allclose(design.matrices(design.rows)[0][:, -1], expected(TABLE))


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("poly(lapse, 3)", 4),
        ("bs(lapse, df=4, extrapolation='extend')", 5),
        ("cr(lapse, df=3, constraints='center')", 4),
        ("(lapse + gender + race)**2 - 1", 10),
    ],
)
def test_curves_and_interactions_have_their_terms(formula, terms):
    assert len(Design.build(TABLE, formula, "lapse", 5).terms) == terms


PIECES = ["lapse", "I(", "log(", ")", ")", "(", " + ", "*", "**", ":", "2", "`", "'", "{", "}", ","]
PIECES += ["probe(", "probe()", ".", "[", "]", "=", "\\", "\n", "#", "-", "0"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_no_accepted_formula_calls_an_unlisted_function(text):
    called = []
    try:
        checked = formulas.parse(text)
    except faceage.FaceageError:
        return
    try:
        checked.formula.get_model_matrix(TABLE, context={"probe": lambda *_: called.append(1)})
    except Exception:  # a column that is absent, or arithmetic that fails
        assert not called
    assert not called


def test_compare_runs_nothing_from_a_run_folder_and_its_advice_works(
    faceage_command, undrawn, tmp_path
):
    run = shutil.copytree(Path(__file__).parents[1] / "formats/1/analyze", tmp_path / "theirs")
    config = yaml.safe_load((run / "config.yaml").read_bytes())
    config["analysis"]["models"] = {"m": "lapse + I(lapse * open('proof', 'w').write('x'))"}
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    code, output = faceage_command("compare", "runs=[theirs,theirs]")
    assert (code, "is not allowed" in output, "analysis.models={}" in output) == (1, True, True)
    assert faceage_command("compare", "runs=[theirs,theirs]", "analysis.models={}")[0] == 0
    assert not (tmp_path / "proof").exists()


@pytest.mark.parametrize("formula", ["site", "C(number)", "poly(lapse, 2000)", "ward:room"])
def test_too_many_terms_are_refused_before_the_matrix_is_built(formula):
    table = variables(simulated.genuine_scores(3000))
    number = table["subject"].str[1:].astype(int)
    labels = {"site": number // 6, "ward": number % 20, "room": number // 20 % 20}
    table = table.assign(number=number // 6, **{k: v.astype("str") for k, v in labels.items()})
    tracemalloc.start()
    with pytest.raises(faceage.FaceageError, match="more than 60 terms"):
        Design.build(table, formula, "lapse", 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
