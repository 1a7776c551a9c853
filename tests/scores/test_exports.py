"""Score files as the field writes them give the right comparisons, or a stop whose advice works."""

import gzip
import re
import runpy

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import faceage
from faceage.scores.codes import likely_codes
from faceage.scores.supplied import ScoreSheet, read_scores
from faceage.tables.text import TextSheet
from tests import simulated, worlds


def read(scores, impostors=None, *, format="auto", distance=False, failure_score=None, **reading):
    keys = {"format": format, "distance": distance, "failure_score": failure_score}
    return read_scores(scores, impostors, reading=faceage.Reading(**reading), **keys)


def stop(*sources, **keys):
    with pytest.raises(faceage.FaceageError) as error:
        read(*sources, **keys)
    return str(error.value)


def advised(message, choice=0, **names):
    """The keys of one of a message's "pass ..." sentences, as `read` takes them."""
    keys = {}
    for word in re.findall(r"(?:[Pp]ass|with|as in) ((?:[\w.]+=\S+ ?)+)", message)[choice].split():
        key, _, value = word.rstrip(".,").partition("=")
        if key.startswith("data.columns."):
            ours = key.removeprefix("data.columns.")
            keys.setdefault("columns", {})[ours] = names.get(ours, value)
        elif key == "failure_score":
            keys[key] = [float(code) for code in value.strip("[]").split(",")]
        else:
            keys[key.removeprefix("data.")] = yaml.safe_load(value)
    return keys


def genuine_table(subjects=40):
    return simulated.genuine_scores(subjects)[["subject", "lapse_years", "score"]].round(4)


def mixed_table(seed=0):
    """`first`, `second`, `same` and `score` of 120 genuine and 240 impostor pairs, shuffled."""
    rng = np.random.default_rng(seed)
    first, same = np.arange(360) % 30, np.arange(360) < 120
    second = np.where(same, first, (first + rng.integers(1, 30, 360)) % 30)
    score = np.where(same, rng.normal(0.6, 0.12, 360), rng.normal(0.1, 0.12, 360)).round(5)
    names = {"first": [f"P{n}" for n in first], "second": [f"P{n}" for n in second]}
    return pd.DataFrame(names | {"same": same, "score": score}).sample(frac=1, random_state=seed)


def assert_splits(found, table):
    scores = table["score"]
    assert sorted(found.attempts["score"]) == sorted(scores[table["same"]])
    assert sorted(found.impostors.sample()) == sorted(scores[~table["same"]])


SUBJECT_NAMES = [
    ("ReferenceSubjectID", "ProbeSubjectID"),
    ("Gallery Person", "Query Person"),
    ("subject_1", "subject_2"),
    ("id1", "id2"),
    ("bio_ref_subject_id", "probe_subject_id"),
    ("claimed_id", "real_id"),
    ("subject", "probe_subject"),
]
MARK_NAMES = ["label", "Mated", "same", "is_genuine", "Ground Truth", "isSame"]
MARKS = [(1, 0), (1, -1), (True, False), ("Yes", "No"), ("target", "nontarget"), (1.0, 0.0)]
MARKS += [("Mated", "Non-mated"), ("genuine", "imposter"), ("Y", "N")]
WRITERS = {
    "frame": lambda table, path: table,
    "csv": lambda table, path: table.to_csv(path, index=False) or path,
    "indexed": lambda table, path: table.to_csv(path) or path,
    "tabs": lambda table, path: table.to_csv(path, sep="\t", index=False) or path,
    "spaces": lambda table, path: table.to_csv(path, sep=" ", index=False) or path,
    "european": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False) or path,
    "utf-16": lambda table, path: table.to_csv(path, encoding="utf-16-le", index=False) or path,
    "gzip": lambda table, path: table.to_csv(gz := path.with_suffix(".gz"), index=False) or gz,
    "parquet": lambda table, path: table.to_parquet(pq := path.with_suffix(".parquet")) or pq,
    "xlsx": lambda table, path: (
        table.to_excel(book := path.with_suffix(".xlsx"), index=False) or book
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.data())
def test_any_mixed_table_through_any_writer_is_split_rightly(writer, tmp_path_factory, data):
    table = mixed_table(data.draw(st.integers(0, 99)))
    first, second = data.draw(st.sampled_from(SUBJECT_NAMES))
    mark, (yes, no) = data.draw(st.sampled_from(MARK_NAMES)), data.draw(st.sampled_from(MARKS))
    columns = {first: table["first"], second: table["second"], "Score": table["score"]}
    columns[mark] = table["same"].map({True: yes, False: no})
    dropped = data.draw(st.sampled_from([[], [mark], [first, second]]))
    order = data.draw(st.permutations([name for name in columns if name not in dropped]))
    path = tmp_path_factory.mktemp("written") / "scores.txt"
    assert_splits(read(WRITERS[writer](pd.DataFrame(columns)[order], path)), table)


@pytest.mark.parametrize(
    "line",
    [
        "{first} {second} {score} {word}",
        "{number} {first}/a.jpg {second}/{row}.jpg {score}",
        "{first}/a.jpg {second}/{row}.jpg {score} {number}",
        "{first},{second},{number},{score}",
        "{score} {word}",
        "{first} {second} {score}",
        "{first} {second} photo{row} {score}",
    ],
)
def test_trial_lists_need_no_header(line, tmp_path):
    table = mixed_table()
    marks = {"number": table["same"] * 1, "word": np.where(table["same"], "target", "nontarget")}
    rows = table.assign(row=table.index, **marks).to_dict("records")
    (tmp_path / "trials").write_text("\n".join(map(line.format_map, rows)))
    found = read(tmp_path / "trials")
    assert_splits(found, table)
    assert found.attempts["subject"].nunique() == (30 if "first" in line else 120)


@pytest.mark.parametrize("kept", ["second", "same"])
def test_impostors_under_unknown_names_stop_the_run_and_its_advice_works(kept):
    table = mixed_table()
    named = table[["first", kept, "score"]].set_axis(["Left", "Right", "score"], axis=1)
    keys = advised(stop(named), subject="Left")  # which a user may follow without thinking
    keys["columns"] |= advised(stop(named, **keys))["columns"]
    if kept == "second":
        del keys["columns"]["subject"]
        both = advised(stop(named), 1, enroll_subject="Left", probe_subject="Right")
        assert_splits(read(named, **both), table)
    assert_splits(read(named, **keys), table)


def test_a_covariate_or_a_decision_is_not_taken_for_a_mark():
    table = genuine_table()
    decided = table.assign(match=table["score"] > 0.5, session=table.groupby("subject").cumcount())
    assert len(read(decided).attempts) == len(table)
    dark = table.assign(dark=table.index % 4 == 0)
    dark["score"] -= 0.5 * dark["dark"]
    assert len(read(dark, **advised(stop(dark), 1)).attempts) == len(table)


def test_marks_that_contradict_or_compete_stop_the_run():
    table = mixed_table()
    named = table.rename(columns={"first": "subject_a", "second": "subject_b"})
    named.iloc[4, 2] = not named.iloc[4, 2]
    message = stop(named)
    assert "row 5: the mark contradicts" in message
    assert_splits(read(named, **advised(message)), table)
    twice = table[["same", "score"]].assign(label=1)
    assert_splits(read(twice, **advised(stop(twice))), table)
    inverted = table[["score"]].assign(label=~table["same"])
    with pytest.raises(faceage.FaceageError, match="look reversed") as error:
        faceage.study(inverted)
    assert_splits(read(inverted, **advised(str(error.value))), table)


def test_impostors_ids_match_as_numbers_and_strangers_are_noted():
    table = genuine_table(12)
    table["subject"] = 123456789000 + table["subject"].str[1:].astype(int)
    pairs = pd.DataFrame({"id1": 123456789000.0 + np.arange(11), "score": np.linspace(0, 0.2, 11)})
    pairs["id2"] = pairs["id1"] + 1
    found = read(table, pairs)
    assert set(found.impostors.subjects) == set(found.attempts["subject"]) and not found.cautions
    strangers = pd.DataFrame({"subject_a": "x", "subject_b": "y", "score": pairs["score"]})
    assert [caution.code for caution in read(table, strangers).cautions] == ["unmatched_impostors"]


def test_impostors_that_are_all_zero_are_analyzed():
    study = faceage.study(genuine_table(), pd.DataFrame({"score": np.zeros(3000)}))
    assert study.fmr is None and study.eer == 0
    with pytest.raises(faceage.FaceageError, match="tells nobody apart"):
        faceage.study(genuine_table(), pd.DataFrame({"score": np.ones(3000)}))


@pytest.mark.parametrize("distance", [False, True])
@pytest.mark.parametrize(
    "codes",
    [
        [-1],
        [-999],
        [9999] * 6,
        [0] * 4,
        [-np.inf],
        [np.inf],
        [-3.40282e38],
        [1.79769e308],
        [-1, -2],
    ],
)
def test_a_failure_code_stops_the_run_until_it_is_named(codes, distance, tmp_path):
    table, rows = genuine_table(), 7 * np.arange(1, len(codes) + 1)
    table.loc[rows, "score"] = codes
    table.to_csv(tmp_path / "scores.csv", index=False)
    message = stop(tmp_path / "scores.csv", distance=distance)
    assert re.search(r"rows? 9\b", message)
    found = read(tmp_path / "scores.csv", distance=distance, **advised(message)).attempts
    assert found["score"].isna().sum() == len(codes) and found["score"].abs().max() < 1
    if np.isfinite(codes).all():
        assert read(table, distance=distance, **advised(message, 1)).attempts["score"].notna().all()


def test_a_code_among_the_impostors_is_found_even_beside_their_floor():
    scores = np.random.default_rng(0).normal(300, 100, 5000).clip(0).round()
    scores[100::50] = -1
    genuine, impostors = genuine_table(), pd.DataFrame({"score": scores})
    genuine["score"] = (1000 * genuine["score"]).round()
    message = stop(genuine, impostors)
    assert "rows 101, 151" in message
    assert read(genuine, impostors, **advised(message)).impostors.pairs == (scores >= 0).sum()


SCALES = {
    "plain": lambda s: s,
    "two decimals": lambda s: s.round(2),
    "whole": lambda s: (100 * s).round(),
    "coarse": lambda s: (10 * s).round(),
    "clipped": lambda s: s.clip(0, 0.75),
    "clipped and whole": lambda s: (130 * s).clip(0, 100).round(),
    "saturated": lambda s: (100 / (1 + np.exp(-30 * (s - 0.35)))).round(2),
    "log": lambda s: -stats.norm.logsf(s / 0.11),
    "heavy": lambda s: np.exp(12 * s),
}


@pytest.mark.parametrize("scale", SCALES)
def test_real_scores_raise_no_alarm(scale):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        size = int(10 ** rng.uniform(1.7, 4))
        genuine = np.where(
            rng.random(size) < 0.015, rng.normal(0.05, 0.07, size), rng.normal(0.62, 0.1, size)
        )
        for scores in (genuine, rng.normal(0.05, 0.07, size)):
            found = likely_codes(SCALES[scale](scores), genuine=scores is genuine)
            # Ruined photographs that a matcher floors at 0 are a pile apart, like any code.
            assert not found or (found == [0] and scale != "plain"), (seed, found)


def test_the_reference_worlds_and_the_real_files_raise_no_alarm(oracles, real_data):
    every = runpy.run_path(oracles / "score_worlds.py")["WORLDS"] | worlds.WORLDS
    tables = [world.study(size, 1) for world in every.values() for size in (60, 600)]
    files = [*real_data.glob("scores/*.csv"), *real_data.glob("scores/bob/*.txt")]
    pyeer = [real_data / f"scores/pyeer/exp1_{kind}.txt" for kind in ("true", "false")]
    for found in (*map(read, [*tables, *files]), read(*pyeer)):
        assert {caution.code for caution in found.cautions} <= {"anonymous_scores"}


def with_rows(table, *subjects):
    added = pd.DataFrame({"subject": subjects, "lapse_years": 4.5, "score": 0.61})
    return pd.concat([table, added.assign(score=0.6 + added.index / 100)], ignore_index=True)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: with_rows(t, "Mean", "SD", "Max"), "rows 21, 22, 23: the row sums up"),
        (lambda t: with_rows(t, "s00001 Total", "zed"), "row 21: the row sums up"),
        (
            lambda t: with_rows(t, "#REF!", "unknown", "???"),
            "rows 21, 22, 23: subject is a placeholder",
        ),
        (
            lambda t: with_rows(t, "2E+11", "1.23456789012346e+017"),
            "rows 21, 22: a spreadsheet has rounded",
        ),
        (lambda t: pd.concat([t, t]), "rows 21, 22, .* repeats an earlier one"),
        (lambda t: pd.concat([t, t]).sort_index(), "rows 2, 4, .* repeats an earlier one"),
        (lambda t: pd.concat([t, t[5:17]]), "rows 21, 22, .* repeats an earlier one"),
        (lambda t: t.assign(rank=t.index % 3), "rows 1, 4, .* not a whole number from 1"),
        (lambda t: t.assign(enroll_age=30, probe_age=60), "lapse_years contradicts the two ages"),
    ],
)
def test_rows_that_cannot_be_comparisons_are_named(spoil, cause):
    assert re.search(cause, stop(spoil(genuine_table().head(20))))


def test_people_whose_names_look_like_faults_are_people():
    assert len(read(with_rows(genuine_table().head(20), "NA", "Nan", "Max")).attempts) == 23


@pytest.mark.parametrize(("label", "statistic"), [("Max", "max"), ("min", "min"), ("Ø", "mean")])
def test_a_last_row_that_has_a_statistic_of_the_others_is_a_summary(label, statistic):
    table = genuine_table().head(20)
    table.loc[20] = [label, *table[["lapse_years", "score"]].agg(statistic).round(4)]
    assert "row 21: the row sums up" in stop(table)


@pytest.mark.parametrize(("name", "per_year"), [("GapMonths", 12), ("lapse (days)", 365.25)])
def test_a_lapse_is_read_in_the_unit_that_its_name_gives(name, per_year):
    table = genuine_table()
    other = table.assign(**{name: per_year * table["lapse_years"]}).drop(columns="lapse_years")
    found = read(other, columns={"lapse_years": name}).attempts
    np.testing.assert_allclose(np.sort(found["lapse_years"]), np.sort(table["lapse_years"]))


def test_months_under_the_name_of_years_make_someone_too_old():
    table = genuine_table().assign(lapse_years=lambda t: (12 * t["lapse_years"]).clip(0, 120))
    assert "Is the lapse in months?" in stop(table.assign(enroll_age=40))


def test_a_note_of_several_lines_is_no_swallowed_row(tmp_path):
    table = genuine_table().assign(note="")
    table.loc[3, "note"] = "glasses, beard, hat, scarf\nretaken on day 2, twice, indoors"
    table.to_csv(tmp_path / "noted.csv", index=False)
    assert len(read(tmp_path / "noted.csv").attempts) == len(table)


def test_a_repeated_header_is_named(tmp_path):
    (tmp_path / "twice.csv").write_text(genuine_table(3).head(3).to_csv(index=False) * 2)
    assert "row 5: the header is repeated" in stop(tmp_path / "twice.csv")


@pytest.mark.parametrize("named", [False, True])
def test_an_image_compared_with_itself_is_left_out(named):
    table = genuine_table().assign(enroll_image="first", probe_image=lambda t: t.index.astype(str))
    own = table.drop_duplicates("subject").assign(lapse_years=0, score=1.0, probe_image="first")
    found = read(pd.concat([own, table]).iloc[:, : 5 if named else 3])
    assert (len(found.attempts), found.cautions[0].code) == (len(table), "self_comparisons")


def test_a_lapse_in_months_contradicts_its_dates_and_the_advice_works():
    table = genuine_table().assign(enroll_date=pd.Timestamp("2003-05-06"))
    table["probe_date"] = table["enroll_date"] + pd.to_timedelta(365.25 * table["lapse_years"], "D")
    months = table.assign(lapse_years=(12 * table["lapse_years"]).clip(0, 120))
    found = read(months, **advised(stop(months))).attempts
    np.testing.assert_allclose(np.sort(found["lapse_years"]), np.sort(table["lapse_years"]))
    assert len(read(table.assign(lapse_years=table["lapse_years"] // 1)).attempts) == len(table)


def matrix(down, across, seed=0):
    same = np.equal.outer(*([label.partition("/")[0] for label in side] for side in (down, across)))
    scores = np.random.default_rng(seed).normal(0.1 + 0.5 * same, 0.15).round(5)
    return pd.DataFrame(scores, down, across), same


@pytest.mark.parametrize("saved", [None, ",", " ", "\t"])
@pytest.mark.parametrize("turned", [False, True])
def test_a_matrix_gives_its_cells_and_its_searches(saved, turned, tmp_path):
    people = [f"{number}" for number in range(101, 113)]
    scores, same = matrix(people * 3, people)
    source = scores.T if turned else scores
    if saved:
        source.to_csv(source := tmp_path / "matrix.txt", sep=saved)
    found = read(source)
    assert_splits(found, pd.DataFrame({"score": scores.to_numpy().ravel(), "same": same.ravel()}))
    ranks = found.impostors.search(found.attempts)["rank"]
    assert (ranks == 1).mean() == (scores.idxmax(axis=1) == scores.index).mean()


@pytest.mark.parametrize("half", [None, np.nan, 0])
def test_a_matrix_of_a_set_against_itself_gives_each_pair_once(half):
    images = [f"p{person}/{image}.jpg" for person in range(6) for image in range(3)]
    (scores, same), upper = matrix(images, images), np.triu(np.ones((18, 18), bool), 1)
    whole = scores.where(upper, scores.T if half is None else half).mask(np.eye(18, dtype=bool), 1)
    assert_splits(
        read(whole), pd.DataFrame({"score": scores.to_numpy()[upper], "same": same[upper]})
    )
    flat = [name.replace("/", "_") for name in images]
    assert "no pair is known to be genuine" in stop(whole.set_axis(flat).set_axis(flat, axis=1))


@pytest.mark.parametrize("turned", [False, True])
def test_a_matrix_may_have_strangers_but_no_covariate(turned):
    people = [f"p{number}" for number in range(12)]
    scores, same = matrix(people * 2, [*people, "stranger"])
    assert read(scores.T if turned else scores).impostors.pairs == (~same).sum()
    scores["sharpness"] = np.linspace(0.6, 0.9, 24)
    assert "'sharpness' are unlike" in stop(scores.T if turned else scores)


def test_bobs_csv_gives_identification_and_its_metadata():
    scores, _ = matrix([f"s{n}" for n in range(8)] * 2, [f"s{n}" for n in range(8)])
    rows = (
        scores.set_axis(pd.MultiIndex.from_arrays([scores.index, range(16)])).stack().reset_index()
    )
    rows.columns = ["probe_subject_id", "probe_template_id", "bio_ref_subject_id", "score"]
    study = faceage.study(
        rows.assign(bio_ref_template_id=rows["bio_ref_subject_id"], bio_ref_sex="F")
    )
    assert study.identification.rank_1.value == (scores.idxmax(axis=1) == scores.index).mean()
    assert set(study.genuine["gender"]) == {"female"}


def test_pyeers_histogram_is_asked_about_and_read(tmp_path):
    rng = np.random.default_rng(0)
    impostors, files = rng.poisson(12, 5000), [tmp_path / "genuine", tmp_path / "impostors"]
    for file, numbers in zip(files, (rng.poisson(50, 200), np.bincount(impostors)), strict=True):
        np.savetxt(file, numbers, "%d")
    message = stop(*files)
    assert read(*files, **advised(message)).impostors.sample().tolist() == sorted(impostors)
    assert (
        read(*files, **advised(message, 1), failure_score=np.nan).impostors.pairs
        == impostors.max() + 1
    )
    np.savetxt(files[1], impostors, "%d")
    assert read(*files).impostors.pairs == 5000


@pytest.mark.parametrize(
    "line", ["a{0} b{0} c{0} {1}", "a{0} b{0} c d e f {1}", "a{0} {1}", "a{0} b{0} {1}"]
)
def test_the_advice_of_pyeers_format_works(line, tmp_path):
    (tmp_path / "lines").write_text("\n".join(line.format(n, n / 50 + 0.005) for n in range(30)))
    assert len(read(tmp_path / "lines", **advised(stop(tmp_path / "lines"))).attempts) == 30


def test_check_shows_how_each_column_was_understood(faceage_command, tmp_path):
    names = {"first": "Reference Subject", "second": "ProbeSubjectID", "score": "Similarity"}
    mixed_table().rename(columns=names).assign(Site="A").to_csv(
        tmp_path / "export.csv", index=False
    )
    code, output = faceage_command("check", "scores=export.csv", "data.columns.score=Similarity")
    assert code == 0
    for line in [
        "ProbeSubjectID +probe_subject",
        "Site +site +a covariate",
        "Impostor scores +240",
    ]:
        assert re.search(line, output)
    code, output = faceage_command("check", "scores=export.csv", "data.columns.score=Site")
    assert code == 1 and re.search("is not a number(.|\\n)*Site +score +the match score", output)
    output = faceage_command("check", "data.path=export.csv", "data.columns.score=Similarity")[1]
    assert "as scores=export.csv." in output


def spoiled_exports():
    table = mixed_table()
    same, numbers = table["same"], [table[side].str[1:].astype(int) for side in ("first", "second")]
    plain = pd.DataFrame({"subject": numbers[0], "score": table["score"]})
    words = np.where(same, "genuine", np.where(table.index % 2, "impostor", "morph"))
    paths = {"enroll_path": table["first"] + "/a.jpg", "probe_path": table["second"] + "/b.jpg"}
    padded = numbers[1].map("{:03d}".format)
    return {
        "gallery": (plain.assign(gallery=numbers[1]), "other subject"),
        "outsiders": (plain.assign(candidate=numbers[1] + 1000 * ~same), "other subject"),
        "padded": (plain.assign(candidate=padded), "other subject"),
        "three kinds": (plain.assign(kind=words), "seems to say which pairs"),
        "a third mark": (plain.assign(label=words), "label is not 1 or 0"),
        "folders": (plain.assign(**paths), "both images are in one folder"),
        "respelled": (
            plain.assign(probe_subject=padded.where(numbers[0] < 9, numbers[1].astype(str))),
            "differ only in case",
        ),
        "a wrong mark": (
            pd.DataFrame(
                {
                    "id1": numbers[0],
                    "id2": numbers[1],
                    "label": same | (table.index == 200),
                    "score": table["score"],
                }
            ),
            "mark contradicts",
        ),
    }


@pytest.mark.parametrize("case", spoiled_exports())
def test_a_mixed_table_is_never_misread_in_silence(case):
    table, cause = spoiled_exports()[case]
    assert cause in stop(table)


def test_a_covariate_named_label_is_asked_about():
    table = genuine_table().assign(label=lambda rows: rows.index % 2)
    assert len(read(table, **advised(stop(table), 1)).attempts) == len(table)


@pytest.mark.parametrize(
    "line",
    [
        "{a} {row} {word} {score}",
        "{number} {a} {row} {score}",
        "{score}\t{number}\tmy {a}\tmy {row}",
    ],
)
def test_a_trial_lists_numbered_images_and_failures_are_not_its_scores(line, tmp_path):
    table = mixed_table().sort_index()
    rows = table.assign(a=table["first"].str[1:], row=table.index, number=table["same"] * 1)
    rows = rows.assign(
        word=np.where(table["same"], "target", "nontarget"),
        score=table["score"].astype(str).mask(table.index == 50, "NA"),
    )
    (tmp_path / "trials").write_text(
        "# scores\n" + "\n".join(map(line.format_map, rows.to_dict("records")))
    )
    found = read(tmp_path / "trials")
    assert (found.attempts["score"].count(), len(found.attempts), found.impostors.pairs) == (
        119,
        120,
        240,
    )
    assert found.attempts["subject"].nunique() == 30


@pytest.mark.parametrize(
    ("strays", "cause"),
    [
        ({"enroll_path": "a", "probe_path": "a"}, "an image is compared with itself"),
        ({"enroll_path": "Total"}, "the row sums up"),
        ({"match": 1}, "seems to say which pairs"),
    ],
)
def test_an_impostor_file_is_checked_too(strays, cause):
    impostors = pd.DataFrame(
        {"enroll_path": "a", "probe_path": "b", "match": 0, "score": np.linspace(0, 0.3, 200)}
    )
    added = impostors.head(8).assign(score=np.linspace(0.6, 0.9, 8), **strays)
    assert cause in stop(genuine_table(), pd.concat([impostors, added]))


def test_an_impostor_file_of_distances_is_checked_as_such():
    impostors = pd.DataFrame(
        {"enroll_path": "a", "probe_path": "b", "score": np.linspace(1, 2, 200)}
    )
    spoiled = pd.concat([impostors, impostors.head(3).assign(probe_path="a", score=0.0)])
    assert "compared with itself" in stop(genuine_table(), spoiled, distance=True)


@pytest.mark.parametrize("copies", [2, 3, 4])
def test_an_impostor_file_that_was_pasted_again_is_refused(copies):
    pairs = mixed_table().query("not same").drop(columns="same")
    pairs.columns = ["subject_a", "subject_b", "score"]
    assert "pasted in twice" in stop(genuine_table(), pd.concat([pairs] * copies))
    swapped = pairs.set_axis(["subject_b", "subject_a", "score"], axis=1)
    assert read(genuine_table(), pd.concat([pairs, swapped])).impostors.pairs == 480


def test_saturated_scores_are_neither_repeats_nor_self_comparisons():
    rng = np.random.default_rng(0)
    score = np.where(rng.random(120) < 0.95, 100, rng.integers(90, 100, 120))
    for lapse in (0, np.repeat([0, 3, 6], 40)):
        found = read(
            pd.DataFrame({"subject": np.tile(range(40), 3), "lapse_years": lapse, "score": score})
        )
        assert (len(found.attempts), found.cautions) == (120, [])


@pytest.mark.parametrize(
    "oddity",
    [
        "",
        "\n",
        "P1,P2\n",
        '"P1","P2",0.25\n',
        'P1, "P2",0.25\n',
        'P1,"P\n2",0.25\n',
        "P1,P2,n/a\n",
        " P1 ,P1,0.5\n",
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "gz"])
def test_quick_blocks_give_what_the_general_reader_does(oddity, suffix, tmp_path, monkeypatch):
    lines = mixed_table().drop(columns="same").to_csv(index=False).splitlines(True)
    text = "".join(
        ["A title\n", "subject_a,subject_b,score\n", *lines[1:200], oddity, *lines[200:]]
    )
    file = tmp_path / f"scores.{suffix}"
    file.write_bytes(gzip.compress(text.encode()) if suffix == "gz" else text.encode())
    monkeypatch.setattr("faceage.tables.text.BLOCK", 2000)
    quick = pd.concat(ScoreSheet(file).chunks())
    monkeypatch.setattr(TextSheet, "_regular_chunks", lambda *_: [])
    pd.testing.assert_frame_equal(
        quick.astype(str), pd.concat(ScoreSheet(file).chunks()).astype(str)
    )
