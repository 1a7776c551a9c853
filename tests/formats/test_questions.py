"""An own-race experiment and a benchmark that release 0.1.0 wrote come back as typed results."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

import faceage

FIRST = Path(__file__).parent / "1"


def test_an_own_race_experiment_of_format_1():
    result = faceage.Run(FIRST / "own_race").result
    assert isinstance(result, faceage.OwnRaceExperiment)
    assert result.design.router == faceage.Routing(5, 3, 3)
    assert result.effect("space") == pytest.approx((0.021, -0.103, 0.145), abs=5e-4)
    assert result.rate("own", "own", "predicted").value == pytest.approx(23 / 48)
    by_group = [result.effect("total", group).value for group in "AB"]
    assert sum(by_group) / 2 == pytest.approx(result.effect("total").value)
    with pytest.raises(faceage.FaceageError, match=r"no group 'C'. There are: A, B, All groups"):
        result.effect("space", "C")


def test_a_benchmark_of_format_1():
    result = faceage.Run(FIRST / "benchmark").result
    assert isinstance(result, faceage.Benchmark)
    assert "Eigenfaces is 77.59% (standard error 4.74%) on 64 pairs" in str(result)
    assert result.tar(0.1) == pytest.approx((0.5833, 0, 0.7553), abs=5e-5)
    codes = [caution.code for caution in result.cautions]
    assert codes == ["failed_pairs", "failed_images", "training_subjects"]


@pytest.mark.parametrize("name", ["own_race", "benchmark"])
def test_saving_again_gives_the_same_numbers_and_tables(name, tmp_path, undrawn):
    old = faceage.Run(FIRST / name)
    new = old.result.save(tmp_path / "again")
    for key in old.results.keys() - {"seconds"}:
        assert json.dumps(new.results[key]) == json.dumps(old.results[key])
    assert set(old.result.tables) == {file.stem for file in old.folder.glob("tables/*.csv")}
    for table in old.result.tables:
        pd.testing.assert_frame_equal(new.table(table), old.table(table))
    assert str(faceage.Run(new.folder).result) == str(old.result)


def test_an_experiment_keeps_its_kind_of_crop_and_its_cautions(tmp_path, undrawn):
    old = faceage.Run(FIRST / "own_race").result
    design = replace(old.design, crop=faceage.Surround(40, 40, "eyes", 8))
    cautions = [faceage.errors.Caution("duplicate", "In 1 image, the photograph repeats.")]
    run = replace(old, design=design, data_cautions=cautions).save(tmp_path / "run")
    reopened = faceage.Run(run.folder).result
    assert (reopened.design, reopened.cautions) == (design, cautions)


@pytest.mark.parametrize(("name", "panels"), [("own_race", [1, 3, 4]), ("benchmark", [1])])
def test_every_figure_draws_into_a_users_axes(name, panels):
    result = faceage.Run(FIRST / name).result
    figures = [result.plot(plot, Figure().subplots()) for plot in result.figures]
    drawn = [[panel for panel in figure.axes if panel.axison] for figure in figures]
    assert [len(some) for some in drawn] == panels
    assert all(panel.has_data() for some in drawn for panel in some)


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_the_cmc_legend_covers_no_panel_of_a_users_figure(layout):
    figure = Figure((10, 4.8), layout=layout)
    faceage.Run(FIRST / "own_race").result.plot("cmc", figure.subplots(1, 2)[1])
    figure.draw_without_rendering()
    [legend] = [panel.get_legend() for panel in figure.axes if panel.get_legend()]
    assert len(legend.get_texts()) == 6
    panels = [panel.get_tightbbox() for panel in figure.axes if panel.axison]
    assert legend.get_window_extent().count_overlaps(panels) == 0
