"""`faceage orb` from images to the report, on planted structure."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from faceage.cli.config import arguments, compose
from faceage.commands.orb import orb
from faceage.datasets.manifest import Manifest
from faceage.errors import FaceageError
from faceage.extraction.extractor import Faces
from faceage.faces.crop import Crop
from faceage.own_race.design import OrbDesign
from faceage.results import Report, Run
from scripts.orb_planted import write

DESIGN = OrbDesign(draws=20, crop=Crop(16, 16))
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write(tmp_path_factory.mktemp("planted"))


@pytest.fixture(scope="module")
def run(manifest, cache, tmp_path_factory):
    def run(design=DESIGN, path=manifest, **options):
        options |= {"out": tmp_path_factory.mktemp("run"), "cache": cache.root}
        with pytest.MonkeyPatch.context() as patch:  # as `undrawn`, which lasts for one test
            patch.setattr("faceage.page.blocks._save", lambda *_: b"")
            return orb(Manifest(path), orb=design, faces=Faces(cropped=True), **options)

    return run


@pytest.fixture(scope="module")
def planted(run):
    return run()


def effects(run):
    return pd.DataFrame(run.results["overall"]["effects"]).set_index("effect")


def test_planted_structure_is_found(planted):
    assert (effects(planted).loc[["space", "own_vs_other"], "low"] > 0.03).all()
    assert "spaces improve identification" in planted.results["headline"]


def test_nothing_is_found_once_labels_are_shuffled(run):
    shuffled = run(replace(DESIGN, shuffle_labels=True))
    spaces = effects(shuffled).loc[["space", "own_vs_other"]]
    assert ((spaces["low"] < 0) & (spaces["high"] > 0)).all()
    assert effects(shuffled).loc["gallery", "low"] > 0  # any split shrinks the gallery
    assert "no clear gain" in shuffled.results["headline"]
    assert shuffled.results["caution_codes"] == ["shuffled_labels"]


def test_the_folder_gives_the_result_back(planted):
    reopened = Run(planted.folder).result
    for name, value in vars(planted.result).items():
        if isinstance(value, pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(reopened, name), value, check_exact=True)
        else:
            assert getattr(reopened, name) == value


def test_the_parts_add_up_overall_and_by_lapse(planted):
    by_lapse = pd.DataFrame(planted.results["effects_by_lapse"]).set_index("effect")
    assert sorted(set(by_lapse["lapse_mean"])) == [4, 8]
    for _, rows in [(None, effects(planted)), *by_lapse.groupby("lapse_from")]:
        parts = rows["difference"]
        assert parts[["gallery", "space", "routing"]].sum() == pytest.approx(parts["total"])


def test_results_have_the_fixed_fields_and_agree_with_the_curves(planted):
    router, found = (pd.DataFrame(planted.results[key]) for key in ("router", "identification"))
    assert {"group", "metric", "neighbors", "accuracy"} <= set(router)
    assert {"group", "space", "gallery", "routing", "rate", "low", "high", "mean_rank"} <= set(
        found
    )
    assert (len(router), len(found)) == (2 * 4, 2 * 16)

    paper = "routing == 'predicted' and space == 'own' and gallery == 'own' and group == 'A'"
    curve = planted.table("cmc").query(paper).set_index("rank")["rate"]
    assert curve[3] == pytest.approx(found.query(paper)["rate"].item())
    routed = router.query("group == 'A' and neighbors == 5")["accuracy"].item()
    assert curve[30] == pytest.approx(routed)


def test_no_output_shows_a_face_or_labels_a_person(planted):
    assert "image/jpeg" not in planted.report.read_text()
    assert not list(planted.folder.glob("*.np[yz]"))
    assert list(planted.table("images")) == ["path", "subject", "status", "left_out"]
    for file in planted.folder.rglob("*"):
        if file.suffix in {".html", ".json", ".csv", ".tex"}:
            assert not re.search(r"\b0-0\d{3}\b", file.read_text())


def test_undated_images_with_a_missing_file_and_faces_shown(run, manifest):
    rows = pd.read_csv(manifest).drop(columns="age")
    rows.loc[0, "path"] = "gone.png"
    rows.to_csv(path := manifest.with_name("undated.csv"), index=False)
    found = run(replace(DESIGN, draws=1), path, report=Report(faces=True))
    assert found.results["effects_by_lapse"] == []
    assert Run(found.folder).result.figures == ["attribution", "cmc"]
    assert found.results["counts"]["failed_images"] == 1
    assert found.report.read_text().count("image/jpeg") == 3 * 6


def test_the_folder_gives_the_eigenfaces_back(run, tmp_path, undrawn):
    found = run(replace(DESIGN, draws=1), report=Report(faces=True))
    reopened = Run(found.folder).result
    assert reopened.eigenfaces.shape == (3, 6, 16, 16)
    assert reopened.save(tmp_path / "again").report.read_text() == found.report.read_text()

    np.save(found.folder / "eigenfaces.npy", reopened.eigenfaces[::-1])
    with pytest.raises(FaceageError, match="damaged"):
        _ = Run(found.folder).result


def test_subjects_who_train_every_draw_get_a_caution(run, manifest):
    rows = pd.read_csv(manifest).drop(index=[1, 2])  # which leaves a subject of A with one image
    rows.to_csv(path := manifest.with_name("single.csv"), index=False)
    [caution] = run(replace(DESIGN, draws=1, training_subjects=70), path).result.cautions
    assert caution.code == "fixed_trainers"
    assert "of A train every draw" in caution.text


def test_the_configs_give_the_papers_design():
    def design(*overrides):
        return arguments("orb", compose("orb", ["data.path=any.csv", *overrides]))

    assert "orb" not in design()
    morph = design("experiment=ricanek_morph")["orb"]
    assert (morph.gender, morph.enroll_age, len(morph.groups)) == ("male", [20, 35], 2)


def test_too_few_subjects_stop_the_command(faceage_command, few_photos):
    rows = pd.read_csv(few_photos)
    rows.assign(race=["A"] * 4 + ["B"] * 8).to_csv(few_photos, index=False)
    code, output = faceage_command("orb", f"data.path={few_photos}")
    assert code == 1
    assert "Each group needs 90 subjects" in output
    assert "Reading" not in output
