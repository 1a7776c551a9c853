"""Data sets in their own layouts."""

import os
import sys
import unicodedata

import pandas as pd
import pytest
from PIL import ExifTags, Image

from faceage.commands.check import check
from faceage.datasets.layouts import AgeDB, Cacd, FileNames, Folders, Morph
from faceage.datasets.manifest import Manifest
from faceage.errors import FaceageError

MORPH = """id_num,picture_num,dob,doa,race,gender,facial_hair,age,age_diff,glasses,photo
9055,0,3/14/1950,5/2/2003,B,M,NULL,53,NULL,NULL,Album2/009055_0M53.JPG
9055,1,3/14/1950,6/20/2005,B,M,NULL,55,780,NULL,Album2/009055_1M55.JPG
9055,2,3/14/1960,7/2/2006,W,M,NULL,46,377,NULL,Album2/009055_2M46.JPG
12,0,1/1/1980,2/3/2004,W,F,NULL,24,NULL,NULL,Album2/000012_0F24.JPG
12,1,1/1/1980,2/3/2007,W,F,NULL,41,1096,NULL,Album2/000012_1F41.JPG
"""


def touched(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.mark.slow
def test_every_agedb_name_parses(real_data, tmp_path):
    names = (real_data / "names/agedb.txt").read_text("utf-8").splitlines()
    dataset = AgeDB(touched(tmp_path, names)).load(None)
    images = dataset.images.set_index("path")
    assert (len(images), images["subject"].nunique(), dataset.strays) == (16_488, 567, ())
    assert images["age"][names].tolist() == [int(name.split("_")[2]) for name in names]
    (both,) = dataset.faults
    assert (both.cause, both.status) == ("gender changes within a subject", None)
    assert dataset.images.loc[both.rows, "subject"].nunique() == 5
    assert images["gender"].isna().sum() == len(both.rows)


@pytest.mark.slow
def test_every_cacd_name_parses(real_data, tmp_path):
    names = (real_data / "names/cacd.txt").read_text("utf-8").splitlines()
    images = Cacd(touched(tmp_path, names)).load(None).images.set_index("path").loc[names]
    assert images["age"].tolist() == [int(name[:2]) for name in names]
    assert images["subject"].tolist() == [unicodedata.normalize("NFC", n[3:-9]) for n in names]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_garbled_names_are_found_and_strays_are_counted(tmp_path):
    garbled = os.fsdecode(b"1_Myl\x8ane_30_f.jpg")
    names = [garbled, "._2_A_30_f.jpg", "__MACOSX/3_A_30_f.jpg", "cover.png", "notes.txt"]
    dataset = AgeDB(touched(tmp_path, names)).load(None)
    assert (dataset.files(), dataset.strays) == ([tmp_path / garbled], ("cover.png",))
    with pytest.raises(FaceageError, match="named like 48_First"):
        Cacd(tmp_path).load(None)


def test_an_accent_is_found_in_either_unicode_form(tmp_path):
    stored = unicodedata.normalize("NFD", "Zoé.jpg")
    (touched(tmp_path, [stored]) / "m.csv").write_text("path,subject\nZoé.jpg,s\n", "utf-8")
    assert Manifest(tmp_path / "m.csv").load(None).files()[0].is_file()


def test_morphs_inconsistent_rows_are_settled_or_left_out(tmp_path):
    (tmp_path / "morph_2008.csv").write_text(MORPH)
    dataset = Morph(tmp_path).load(None)
    assert (dataset.name, dataset.population.name) == ("MORPH", "morph")
    assert dataset.images["race"].tolist() == list("BBBWW")
    assert dataset.images["date"][2] == pd.Timestamp("2003-05-02")
    assert dataset.images["age"][:3].astype(int).tolist() == [53, 55, 56]
    assert {f.cause: (f.rows.tolist(), f.status) for f in dataset.faults} == {
        "the age contradicts the dates": ([6], "bad_dates"),
        "the birth date changes within a subject": ([2, 3, 4], None),
        "race changes within a subject": ([2, 3, 4], None),
    }


def test_folders_are_dated_by_the_moment_of_capture(tmp_path):
    taken = {"007/a.jpg": "2001:02:03 04:05:06", "007/trip/b.JPG": "2005:02:03 04:05:06"}
    taken |= {"007/c.jpg": None, "7/d.jpg": "0000:00:00 00:00:00", "loose.jpg": None}
    for shade, (path, moment) in enumerate(taken.items()):
        exif = Image.Exif()
        exif[ExifTags.Base.DateTime] = "2020:01:01 00:00:00"
        if moment:
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = moment
        (tmp_path / path).parent.mkdir(exist_ok=True)
        Image.new("L", (8, 8), 40 * shade).save(tmp_path / path, exif=exif)
    checked = check(Folders(tmp_path))
    assert checked.statistics.loc["Subjects"].tolist() == [2, 1]
    assert checked.statistics.loc["Longest time span (years)", "Selected"] == 4
    assert checked.selection.iloc[0].tolist() == ["EXIF gives no date of capture", 2, 1]
    assert "'loose.jpg'" in str(checked)


def test_a_pattern_reads_as_many_folders_as_its_example_has(tmp_path):
    for path in ("unzipped/f/ada/31.jpg", "m/bob/40.jpg", "7.jpg"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()

    class Nested(FileNames):
        name, example = "Nested", "f/ada/31.jpg"
        pattern = r"(?P<gender>[mf])/(?P<subject>.+)/(?P<age>\d+)\.jpg"

    dataset = Nested(tmp_path).load(None)
    rows = dataset.images.sort_values("age")[["subject", "gender", "age"]]
    assert rows.to_numpy().tolist() == [["ada", "female", 31], ["bob", "male", 40]]
    assert dataset.strays == ("7.jpg",)


def test_a_folders_faults_name_its_files(tmp_path):
    touched(tmp_path, ["1_Ann_30_f.jpg", "2_Ann_31_m.jpg", "3_Bob_200_m.jpg"])
    with pytest.raises(FaceageError) as raised:
        check(AgeDB(tmp_path))
    message = str(raised.value)
    assert "file '3_Bob_200_m.jpg': age is not between 0 and 125" in message
    assert "within a subject in files '1_Ann_30_f.jpg', '2_Ann_31_m.jpg'." in message
    assert "row" not in message
