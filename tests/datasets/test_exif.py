"""Dates of capture as cameras write them, and which files a folder's listing has."""

import pandas as pd
import pytest
from PIL import ExifTags, Image

from faceage.datasets.exif import capture_time
from faceage.datasets.layouts import Folders, image_files


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2014:03:09 13:12:05", "2014-03-09 13:12:05"),
        ("2014:03:09 24:12:05", "2014-03-09 00:12:05"),
        ("2014:03:09 01:12:05 PM", "2014-03-09 13:12:05"),
        ("2014:03:09 12:12:05 am", "2014-03-09 00:12:05"),
        ("2014-03-09T23:12:05.250-08:00", "2014-03-09 23:12:05"),
        ("2014/3/9 7:05", "2014-03-09 07:05:00"),
        ("2014: 3: 9  7: 5: 1", "2014-03-09 07:05:01"),
        ("2014:03:09:13:12:05", "2014-03-09 13:12:05"),
        ("2014:03:09   :  :", "2014-03-09 00:00:00"),
        ("2014:03:09", "2014-03-09 00:00:00"),
    ],
)
def test_every_part_of_a_date_is_read(text, expected):
    assert str(capture_time(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "2014:02:30 10:00:00",
        "2014:03:09 25:00:00",
        "2014:03:09 10:00:00 or 2015",
        "2014:03:091",
        "09/03/2014 10:00",
        "0001:01:01 00:00:00",
    ],
)
def test_a_date_with_a_part_that_is_not_understood_is_none(text):
    assert capture_time(text) is None


def test_folders_are_dated_in_any_format_and_a_bad_date_is_told_from_none(tmp_path, cache):
    moments = {
        "0.jpg": "2014:03:09 24:12:05",
        "1.heic": "2018:06:01 10:00:00",
        "2.avif": "2021:06:01 10:00:00\0 x",
        "3.jpg": "0000:00:00 00:00:00",
        "4.jpg": "2014:13:09 10:00:00",
    }
    (tmp_path / "ada").mkdir()
    for name, moment in moments.items():
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: moment}
        Image.new("RGB", (16, 16)).save(tmp_path / "ada" / name, exif=exif.tobytes())
    dataset = Folders(tmp_path).load(cache)
    days = pd.to_datetime(["2014-03-09", "2018-06-01", "2021-06-01"])
    assert dataset.images["date"].dropna().dt.normalize().tolist() == days.tolist()
    assert {each.cause: dataset.images["path"][each.rows].item() for each in dataset.faults} == {
        "EXIF gives no date of capture": "ada/3.jpg",
        "EXIF's date of capture is unreadable or impossible": "ada/4.jpg",
    }


def test_a_raw_file_is_listed_unless_its_export_is_beside_it(tmp_path):
    for name in ("a.NEF", "a.JPG", "b.dng", "c.ppm.bz2", "d.txt.bz2"):
        (tmp_path / name).touch()
    assert list(image_files(tmp_path)) == ["a.JPG", "b.dng", "c.ppm.bz2"]
