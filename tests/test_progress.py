"""Progress in a log file."""

from faceage.progress import working


def test_a_task_with_no_total_is_logged_once(capsys):
    with working("Fitting models"), working("Hidden", quiet=True):
        pass
    assert capsys.readouterr().err == "Fitting models...\n"


def test_a_bar_is_logged_at_its_end(capsys):
    with working("Drawing", 3) as advance:
        advance(3)
    assert "3/3" in capsys.readouterr().err
