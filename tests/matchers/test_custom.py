"""A user's own class: through the command line, and never confused with another by the cache."""

import importlib
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faceage.errors import FaceageError
from faceage.faces.crop import Crop
from faceage.matchers.contract import OpaqueMatcher
from faceage.results import Run
from tests.matchers.samples.custom import Vendor

MINE = """
import numpy as np
import faceage

class Mine(faceage.ImageMatcher):
    crop = faceage.Crop(8, 8)

    def __init__(self, gain: int = 1):
        self._fill = lambda n: np.full((n, 1), gain * 1.0)

    def extractor(self, device):
        from my_helper import OFFSET
        return lambda crops: self._fill(len(crops)) + OFFSET

    def compare(self, references, probes):
        return -abs(references - probes.T)
"""


class Echo(OpaqueMatcher):
    crop, template_bytes = Crop(), 8

    def template(self, crop):
        return crop

    def match(self, reference, probe):
        return reference == probe


@pytest.mark.slow
def test_an_opaque_matcher_goes_through_the_study(faceage_command, cohort, cache, tmp_path):
    words = ["matcher=custom", "matcher._target_=tests.matchers.samples.custom.Vendor"]
    words += [f"data.path={cohort.root / 'manifest.csv'}", f"cache={cache.root}", "quality=none"]
    study = ["protocol=all", "analysis.bootstrap=0", "analysis.fmr=0.01", "out=run"]
    for command in (["embed", *words, "out=embedded"], ["evaluate", *words, *study]):
        code, output = faceage_command(*command)
        assert code == 0, output
    run, templates = Run(tmp_path / "run"), np.load("embedded/embeddings.npy")
    studied = run.table("images").query("studied")
    scores = Vendor().compare(templates[studied.index], templates[studied.index])
    subjects = studied["subject"].to_numpy()
    impostors = np.sort(scores[subjects[:, None] != subjects])
    assert not np.array_equal(scores, scores.T)
    assert run.results["counts"]["impostor"] == len(impostors)
    accepted = len(impostors) - np.searchsorted(impostors, impostors)
    threshold = impostors[accepted <= 0.01 * len(impostors)][0]
    assert run.results["operating_points"][0]["threshold"] == threshold
    assert "Vendor" in run.report.read_text()


def test_no_edit_and_no_argument_gives_a_stale_hit(
    faceage_command, few_photos, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def embedded(out, source, offset, *words):
        """The template's one value, and the number of sets of templates in the cache."""
        (tmp_path / "my_matcher.py").write_text(source)
        (tmp_path / "my_helper.py").write_text(f"OFFSET = {offset}")
        importlib.invalidate_caches()
        words += ("matcher=custom", "matcher._target_=my_matcher.Mine", "faces.cropped=true")
        code, output = faceage_command("embed", f"data.path={few_photos}", "cache=c", out, *words)
        del sys.modules["my_matcher"]
        sys.modules.pop("my_helper", None)
        assert code == 0, output
        return np.load(f"{out[4:]}/embeddings.npy")[0, 0], len([*tmp_path.glob("c/templates/*/")])

    assert embedded("out=first", MINE, 0) == embedded("out=again", MINE, 0) == (1, 1)
    assert embedded("out=argument", MINE, 0, "+matcher.gain=2") == (2, 2)
    assert embedded("out=class", MINE.replace("1.0", "3.0"), 0) == (3, 3)
    assert embedded("out=helper", MINE, 3) == (4, 4)


def test_arrays_files_and_attributes_count_by_content(tmp_path):
    @dataclass(frozen=True)
    class Tuned(Echo):
        setting: object

    zeros, ones = Tuned(np.zeros(2)).fingerprint(), Tuned(np.ones(2)).fingerprint()
    assert Tuned(np.zeros(2)).fingerprint() == zeros != ones
    for named in (str(tmp_path / "model"), tmp_path):
        (tmp_path / "model").write_text("old")
        before = Tuned(named).fingerprint()
        (tmp_path / "model").write_text("newer")
        assert Tuned(named).fingerprint() != before
    matcher = Echo()
    assert matcher.fingerprint() == Echo().fingerprint()
    matcher.mode = "fast"
    assert matcher.fingerprint() != Echo().fingerprint()


def test_a_class_with_no_source_file_never_hits_the_cache():
    matcher = type("Cell", (Echo,), {"__module__": "a_notebook"})()
    assert matcher.fingerprint() != matcher.fingerprint()


@given(st.lists(st.none() | st.binary(max_size=8), min_size=1, max_size=5))
def test_templates_come_back_byte_for_byte(templates):
    rows = Echo().extractor("cpu")(templates)
    assert Echo().usable(rows).tolist() == list(map(bool, templates))
    expected = [[(a or b"") == (b or b"") for b in templates] for a in templates]
    np.testing.assert_array_equal(Echo().compare(rows, rows), expected)


def test_faults_name_their_fix():
    with pytest.raises(FaceageError, match="template_bytes"):
        Echo().extractor("cpu")([bytes(9)])
    with pytest.raises(FaceageError, match="takes no settings"):
        Echo(step=2)
