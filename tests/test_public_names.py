"""The names that users import from `faceage`."""

import subprocess
import sys
from pathlib import Path

import pytest

import faceage


@pytest.mark.parametrize("name", faceage.__all__)
def test_each_function_and_class_has_a_docstring_with_an_example(name):
    value = getattr(faceage, name)
    if name.isupper() and not callable(value):
        return
    assert callable(value), "a subpackage of the same name hides it"
    assert ">>> " in value.__doc__.partition("Example:")[2]


@pytest.mark.slow
def test_mypy_sees_the_real_types(tmp_path):
    pytest.importorskip("mypy")
    program = "import faceage; reveal_type(faceage.evaluate); reveal_type(faceage.Analysis())"
    (tmp_path / "script.py").write_text(program)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "script.py"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    function, instance = (line for line in output.splitlines() if "Revealed type" in line)
    assert "-> faceage.results.Run[" in function
    assert instance.endswith('.Analysis"')
