"""The page in a real browser, and the digits that it shows."""

import os
import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import faceage
from faceage.page.numbers import digits, interval, percent, target, years
from tests import simulated

# The page forbids scripts, so another one frames it at each width and measures it.
PROBE = """<body><script>
for (const width of [1200, 360]) {
  const frame = document.createElement("iframe");
  Object.assign(frame, {src: "report.html", width, height: 800});
  frame.onload = () => {
    const page = frame.contentDocument, root = page.documentElement;
    const drawn = [...page.images].filter(image => image.naturalWidth).length;
    const figure = page.images[0].getBoundingClientRect();
    const overflow = root.scrollWidth - root.clientWidth;
    document.body.append(`[${overflow} ${drawn} ${Math.round(figure.bottom)}]`);
  };
  document.body.append(frame);
}
</script></body>"""
QUIET = (
    "disable-gpu disable-quic no-first-run disable-background-networking "
    "disable-component-update disable-sync"
)


@pytest.mark.slow
def test_the_page_fits_a_desktop_and_a_phone_with_its_answer_on_the_first_screen(tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no chromium")
    manifest, vectors = simulated.save_embeddings(
        tmp_path, simulated.genuine_scores(60), dimensions=40
    )
    run = faceage.evaluate(
        faceage.Manifest(manifest),
        faceage.Embeddings(vectors),
        analysis=faceage.Analysis(bootstrap=50),
        out=tmp_path / "run",
    )
    (run.folder / "probe.html").write_text(PROBE)
    flags = [
        *QUIET.split(),
        "headless",
        "allow-file-access-from-files",
        "dump-dom",
        f"user-data-dir={tmp_path / 'profile'}",
    ]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags), (run.folder / "probe.html").as_uri()]
    measures = re.findall(
        r"\[(\d+) (\d+) (\d+)\]", subprocess.check_output(command, text=True, timeout=90)
    )
    assert len(measures) == 2
    for overflow, drawn, figure_end in measures:
        assert (int(overflow), int(drawn)) == (0, len(list(run.folder.glob("figures/*.png"))))
        assert int(figure_end) < 800


def test_numbers_by_hand():
    assert [digits(x) for x in (0.0012345, 0.9996, 12345.6, 0, -0.0)] == [
        "0.00123",
        "1.00",
        "12,346",
        "0",
        "0",
    ]
    assert [percent(x) for x in (0.0666, 0.9963, 1, 0)] == ["6.7%", "99.6%", "100%", "0%"]
    assert (target(1e-6), years(8.26), years(0.004)) == ("0.0001%", "8.3", "0.004")


@given(st.floats(0.001, 0.98), st.floats(0.002, 0.1))
def test_a_narrow_interval_keeps_its_width_and_its_value(share, relative):
    text = interval(share, share * (1 - relative), share * (1 + relative / 10), percent)
    value, low, high = map(float, re.findall(r"[\d.]+", text))
    assert low < high
    assert value == pytest.approx(100 * share, rel=0.05)
