"""A limit is checked before the memory is spent, and no work is quadratic or repeated."""

import gzip
import tracemalloc
import zipfile
from collections import Counter
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest

import faceage
from faceage.scores.scorer import Scorer
from faceage.tables import files, sheets, text, workbooks

pytestmark = pytest.mark.usefixtures("undrawn")
QUICK = faceage.Analysis(bootstrap=0, fmr=[0.01])


@pytest.mark.parametrize("suffix", [".csv.gz", ".parquet"])
def test_a_packed_table_is_judged_unpacked_and_unread(tmp_path, monkeypatch, suffix):
    file = tmp_path / f"m{suffix}"
    rows = pd.DataFrame({"path": "a.jpg", "subject": "s", "note": ["x" * 4000] * 1000})
    if suffix == ".parquet":
        rows.to_parquet(file)
    else:
        file.write_bytes(gzip.compress(rows.to_csv(index=False).encode()))
    assert file.stat().st_size < 100_000
    monkeypatch.setattr(sheets, "MOST_BYTES", 1_000_000)
    for kind in (text.TextSheet, files.ParquetSheet):
        monkeypatch.setattr(kind, "_chunks", lambda *_: pytest.fail("The rows were read."))
    with pytest.raises(faceage.FaceageError, match="over the limit"):
        faceage.Manifest(file).load(None)


def workbook(file, stray=None):
    book = openpyxl.Workbook()
    for row in [
        ["Our photographs"],
        [],
        [None, "path", "subject", "date", "age", "flag"],
        [None, "a.jpg", 7, date(2001, 3, 25), 30.5, True],
        [],
        [None, "b.jpg", "007", date(2004, 4, 3), "#N/A", False],
    ]:
        book.active.append(row)
    book.create_sheet("Notes")["A1"] = "x"
    if stray:
        book[stray[0]][stray[1]] = " "
    book.save(file)
    return file


@pytest.mark.parametrize(
    "stray", [("Sheet", "Z1048576"), ("Sheet", "XFD3"), ("Notes", "XFD1048576")], ids=str
)
def test_a_stray_cell_costs_nothing(tmp_path, monkeypatch, stray):
    clean = faceage.Manifest(workbook(tmp_path / "clean.xlsx")).load(None).images
    assert clean["subject"].to_dict() == {4: "7", 6: "007"}
    file = workbook(tmp_path / "stray.xlsx", stray)
    assert workbooks._size_and_sparseness(file)[1]  # or calamine would allocate the extent
    pd.testing.assert_frame_equal(faceage.Manifest(file).load(None).images, clean)


def test_a_workbook_is_judged_unpacked(tmp_path, monkeypatch):
    file = workbook(tmp_path / "m.xlsx")
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", " " * 2_000_000)
    monkeypatch.setattr(workbooks, "MOST_WORKBOOK_BYTES", 1_000_000)
    with pytest.raises(faceage.FaceageError, match="for a workbook, once unpacked"):
        faceage.Manifest(file).load(None)


@pytest.mark.parametrize(
    ("shape", "message"), [((10**9, 512), "one row of numbers"), ((4, 10**11), "cut short")]
)
def test_an_array_is_judged_by_its_header(tmp_path, shape, message):
    with (tmp_path / "v.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    data = faceage.Frame(pd.DataFrame({"path": list("abcd"), "subject": 1, "age": 30}))
    with pytest.raises(faceage.FaceageError, match=message):
        faceage.embed(data, faceage.Embeddings(tmp_path / "v.npy"), out=tmp_path / "run")


@pytest.mark.slow
def test_work_and_memory_follow_one_subjects_images(tmp_path, monkeypatch):
    block, scored = Scorer.block, Counter()

    def counting(scorer, references, probes):
        scores = block(scorer, references, probes)
        scored[images] += scores.size
        return scores

    monkeypatch.setattr(Scorer, "block", counting)
    monkeypatch.setattr(Scorer, "block_size", 128)
    peaks, rng = {}, np.random.default_rng(0)
    for images in (1500, 6000):
        who = np.r_[np.zeros(images, int), 1 + np.arange(80) // 8]
        np.save(
            tmp_path / "v.npy", rng.normal(size=(11, 16))[who] + rng.normal(size=(len(who), 16))
        )
        rows = {"path": range(len(who)), "subject": who, "age": rng.uniform(20, 35, len(who))}
        data, matcher = faceage.Frame(pd.DataFrame(rows)), faceage.Embeddings(tmp_path / "v.npy")
        tracemalloc.start()
        faceage.evaluate(data, matcher, analysis=QUICK, out=tmp_path / str(images))
        peaks[images] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert scored[6000] < 5 * scored[1500]
    assert peaks[6000] < 5 * peaks[1500]


@pytest.mark.slow
@pytest.mark.parametrize("symmetric", [True, False])
def test_an_opaque_matcher_is_asked_once_for_each_pair(few_photos, tmp_path, symmetric):
    calls = Counter()

    class Counting(faceage.OpaqueMatcher):
        crop = faceage.Crop(16, 16)

        def template(self, crop):
            return crop[..., 1].tobytes()

        def match(self, reference, probe):
            calls[frozenset([reference, probe]) if symmetric else (reference, probe)] += 1
            return -sum(abs(a - b) for a, b in zip(reference, probe, strict=True))

    Counting.symmetric = symmetric
    run = faceage.evaluate(
        faceage.Manifest(few_photos),
        Counting(),
        analysis=faceage.Analysis(bootstrap=0, fmr=[0.1]),
        quality=faceage.Quality("none"),
        faces=faceage.Faces(cropped=True),
        out=tmp_path / "run",
        cache=tmp_path / "cache",
    )
    counts = run.results["counts"]
    assert max(calls.values()) == 1
    assert counts["impostor"] + counts["genuine"] <= len(calls) <= counts["impostor"] + 3 * 4 * 4
