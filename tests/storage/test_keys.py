"""A key changes with everything that a user's matcher or a setting depends on, and no more."""

import importlib.util
import sys
from importlib import metadata

import pytest

from faceage.storage.keys import code_digest, content_digest


@pytest.fixture
def digest_of(tmp_path, monkeypatch):
    """Write files, and give the code's digest for the class `Mine` in `mine.py`."""

    def digest(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        spec = importlib.util.spec_from_file_location("mine", tmp_path / "mine.py")
        monkeypatch.setitem(sys.modules, "mine", importlib.util.module_from_spec(spec))
        return code_digest(type("Mine", (), {"__module__": "mine"}))

    return digest


@pytest.mark.parametrize(
    ("source", "file"),
    [
        ("import helper", "helper.py"),
        ("import os.path as p, helper as h", "helper.py"),
        ("import os, \\\n    helper", "helper.py"),
        ("from os import sep; import helper", "helper.py"),
        ("# taken from here\nimport helper", "helper.py"),
        ("def f():\n    if True: from helper import (\n a)", "helper.py"),
        ("import middle", "helper.py"),
        ("from src.models import net", "src/models/net.py"),
        ("import native", "native.cpython-312-x86_64-linux-gnu.so"),
    ],
)
def test_imported_code_counts(digest_of, source, file):
    before = digest_of({"mine.py": source, "middle.py": "import helper, mine", file: "a = 1"})
    assert digest_of({}) == before != digest_of({file: "a = 2"})


def test_other_code_does_not_count(digest_of):
    before = digest_of({"mine.py": "from torch.utils import data\nimport torch.utils.data"})
    assert digest_of({"analysis.py": "a = 1", "data/tidy.py": "a = 1"}) == before


def test_the_versions_of_imported_packages_count(digest_of, monkeypatch):
    before = digest_of({"mine.py": "import helper", "helper.py": "import yaml"})
    monkeypatch.setattr(metadata, "version", lambda name: "99")
    assert digest_of({}) != before


def test_a_folder_counts_by_content_unless_told_otherwise(tmp_path):
    (file := tmp_path / "deep" / "weights").parent.mkdir()
    settings = {"sdk": [str(tmp_path)], "notes": ["", "x" * 5000, "\0", "~nobody-at-all"]}
    file.write_text("one")
    before, by_name = content_digest(settings), content_digest(settings, folders=False)
    file.write_text("one")
    assert content_digest(settings) == before
    file.write_text("two")
    assert content_digest(settings) != before
    assert content_digest(settings, folders=False) == by_name


@pytest.mark.parametrize("setting", [lambda: None, "."])
def test_what_cannot_be_known_is_never_reused(setting):
    assert content_digest(setting) != content_digest(setting)
