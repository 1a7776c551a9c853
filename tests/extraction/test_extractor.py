"""What the cache saves, what it must not, and that every image gets a status."""

import shutil
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from faceage.datasets.dataset import EYES
from faceage.datasets.manifest import Manifest
from faceage.errors import FaceageError
from faceage.extraction import extractor as loading
from faceage.extraction import predict
from faceage.extraction.extractor import Extractor, Faces, Loader
from faceage.faces.crop import Crop
from faceage.faces.detect import Detector
from faceage.matchers.facenet import FaceNet
from faceage.settings import describe
from faceage.storage.cache import Cache
from tests.matchers.samples.facenet import random_network


@dataclass(frozen=True)
class Thumbnails:
    crop: Crop = field(default_factory=lambda: Crop(8, 8))

    def fingerprint(self):
        return describe(self)

    def extractor(self, device):
        return lambda crops: crops.reshape(len(crops), -1).astype(np.float32)


@pytest.fixture
def run(few_photos, tmp_path, monkeypatch):
    """Extract, and count the images that were decoded and that were given to the detector."""
    counts = {}
    decode = loading.decode

    class Counting(Detector):
        def __call__(self, photos):
            counts["detected"] += len(photos)
            return super().__call__(photos)

    monkeypatch.setattr(predict, "Detector", Counting)
    monkeypatch.setattr(
        loading, "decode", lambda content: counts["decoded"].append(1) or decode(content)
    )

    def extract(model=Thumbnails(), cache="cache", **options):
        counts.update(decoded=[], detected=0)
        store = Cache(tmp_path / cache)
        extracted = Extractor(Manifest(few_photos).load(store), store, **options).run([model])
        return extracted, (len(counts["decoded"]), counts["detected"])

    return extract


def edit(manifest, change):
    change(pd.read_csv(manifest)).to_csv(manifest, index=False)


def test_a_second_run_reads_everything_from_the_cache(run):
    (first, work), (second, again) = run(), run()
    assert (work, again) == ((12, 12), (0, 0))
    np.testing.assert_array_equal(first.arrays[0], second.arrays[0])


def test_a_changed_image_is_read_again_and_a_renamed_one_is_not(run, few_photos):
    first, _ = run()
    paths = pd.read_csv(few_photos)["path"]
    Image.open(few_photos.parent / paths[0]).rotate(5).save(few_photos.parent / paths[0])
    (few_photos.parent / paths[1]).rename(few_photos.parent / "renamed.jpg")
    edit(few_photos, lambda rows: rows.replace(paths[1], "renamed.jpg"))
    second, work = run()
    assert work == (1, 1)
    assert (first.arrays[0] != second.arrays[0]).any(axis=1).tolist() == [True] + [False] * 11


def test_a_new_crop_is_cut_again_but_not_detected_again(run):
    run()
    assert run(Thumbnails(Crop(8, 8, margin=2)))[1] == (12, 0)


@pytest.mark.slow
def test_weights_count_by_content_and_not_by_name(run, tmp_path, cache):
    def facenet(name):
        return FaceNet(str(tmp_path / name), "float32").prepared(cache, "cpu")

    state = random_network().state_dict()
    torch.save(state, tmp_path / "a.pt")
    shutil.copy(tmp_path / "a.pt", tmp_path / "copy.pt")
    run(facenet("a.pt"))
    assert run(facenet("copy.pt"))[1] == (0, 0)
    torch.save(state | {"last_bn.bias": state["last_bn.bias"] + 1}, tmp_path / "a.pt")
    assert run(facenet("a.pt"))[1] == (12, 0)


def test_results_do_not_depend_on_row_order_batch_size_or_workers(run, few_photos):
    first, _ = run()
    edit(few_photos, lambda rows: rows[::-1])
    second, _ = run(cache="other", loader=Loader(batch_size=5, workers=1))
    np.testing.assert_allclose(second.faces["box"][::-1], first.faces["box"], atol=0.01)
    np.testing.assert_allclose(second.arrays[0][::-1], first.arrays[0], atol=1)


def test_every_image_gets_a_status(run, few_photos):
    files = [few_photos.parent / path for path in pd.read_csv(few_photos)["path"]]
    files[0].unlink()
    files[1].write_bytes(b"")
    files[2].write_bytes(files[2].read_bytes()[:2000])
    Image.new("RGB", (200, 200), "white").save(files[3])
    Image.new("1", (13_000, 13_000)).save(files[4], "PNG")
    files[5].unlink()
    files[5].mkdir()
    extracted, _ = run()
    failures = ["missing", "unreadable", "unreadable", "no_face", "too_large", "unreadable"]
    assert extracted.faces["status"].tolist() == failures + ["ok"] * 6
    assert np.isnan(extracted.arrays[0]).all(axis=1).tolist() == [True] * 6 + [False] * 6
    assert run()[1] == (0, 0)


def test_cropped_images_are_only_resized(run, few_photos):
    run()
    extracted, work = run(faces=Faces(cropped=True))
    image = Image.open(few_photos.parent / pd.read_csv(few_photos)["path"][0])
    assert work == (12, 0)
    np.testing.assert_array_equal(
        extracted.arrays[0][0], np.ravel(image.resize((8, 8), Image.Resampling.BILINEAR))
    )


def test_a_manifests_eyes_replace_the_detector_and_are_part_of_the_key(run, few_photos):
    def mark(rows, x):
        return rows.assign(**dict(zip(EYES, [[x] * 11 + [np.nan], 90, 60, 90], strict=True)))

    edit(few_photos, lambda rows: mark(rows, 100))
    extracted, work = run(faces=Faces(eyes="manifest"))
    assert work == (12, 1)
    np.testing.assert_allclose(
        extracted.faces["landmarks"][0, :2], [[60, 90], [100, 90]], atol=1e-3
    )
    edit(few_photos, lambda rows: mark(rows, 102))
    assert run(faces=Faces(eyes="manifest"))[1] == (11, 0)


def test_the_columns_that_a_manifests_eyes_are_said_to_need_are_enough(run, few_photos):
    with pytest.raises(FaceageError, match=r"faces\.eyes=manifest needs the columns") as error:
        run(faces=Faces(eyes="manifest"))
    named = str(error.value).partition("columns ")[2].rstrip(".").split(", ")
    edit(few_photos, lambda rows: rows.assign(**dict(zip(named, [60, 90, 100, 90], strict=True))))
    extracted, _ = run(faces=Faces(eyes="manifest"))
    np.testing.assert_allclose(extracted.faces["landmarks"][:, 1], [[100, 90]] * 12, atol=1e-3)


def test_an_interrupted_run_keeps_what_it_finished(run, monkeypatch):
    calls, extractor = [], Thumbnails.extractor

    def interrupted(self, device):
        def extract(crops):
            if calls.append(1) or len(calls) == 3:
                raise KeyboardInterrupt
            return extractor(self, device)(crops)

        return extract

    monkeypatch.setattr(Thumbnails, "extractor", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(loader=Loader(batch_size=4))
    assert run()[1] == (4, 4)


def test_a_run_in_which_most_images_fail_stops_early(tmp_path):
    for number in range(400):
        (tmp_path / f"{number}.jpg").write_text(f"a placeholder for photo {number}")
    pd.DataFrame({"path": [f"{n}.jpg" for n in range(400)], "subject": "s"}).to_csv(
        tmp_path / "m.csv"
    )
    dataset = Manifest(tmp_path / "m.csv").load(Cache(tmp_path))
    with pytest.raises(FaceageError, match=r"128 of 128 images failed \(unreadable"):
        Extractor(dataset, Cache(tmp_path)).run()
    with pytest.raises(FaceageError, match="relative to the manifest"):
        Extractor(replace(dataset, root=tmp_path / "elsewhere"), Cache(tmp_path)).run()
