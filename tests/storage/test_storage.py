"""The cache's shelves, atomic writes, and downloads from a server on this machine."""

import functools
import http.server
import threading
import zipfile

import numpy as np
import pytest
import torch

from faceage.data import fgnet
from faceage.errors import FaceageError
from faceage.matchers import facenet
from faceage.storage.atomic import atomic, shared_folder
from faceage.storage.cache import Cache, Shelf
from tests.matchers.samples.facenet import random_network


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder that stands in for both download sites."""
    (folder := tmp_path / "site").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(fgnet, "URL", f"http://127.0.0.1:{site.server_port}/FGNET.zip")
        monkeypatch.setattr(facenet, "RELEASE_URL", f"http://127.0.0.1:{site.server_port}")
        yield folder
        site.shutdown()


def test_a_shelf_gives_back_only_what_was_asked_for(tmp_path):
    Shelf(tmp_path).write({"a": np.arange(3), "b": np.ones(3, int)})
    Shelf(tmp_path).write({"c": np.zeros(3, int)})
    found = Shelf(tmp_path).read({"a", "c", "d"})
    assert {key: row.tolist() for key, row in found.items()} == {"a": [0, 1, 2], "c": [0, 0, 0]}


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:500], lambda b: b[:900] + b"!" + b[901:]]
)
def test_a_damaged_entry_is_a_miss(tmp_path, damage):
    Shelf(tmp_path).write({"a": np.arange(300)})
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert Shelf(tmp_path).read({"a"}) == {}


def test_only_the_owner_can_read_the_cache(tmp_path):
    assert Cache(tmp_path / "new").entry("faces", 1).parent.stat().st_mode & 0o077 == 0


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "file") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_the_first_of_two_runs_to_build_a_folder_wins(tmp_path):
    with shared_folder(tmp_path / "made") as slow:
        (slow / "by").write_text("slow")
        with shared_folder(tmp_path / "made") as fast:
            (fast / "by").write_text("fast")
    assert (tmp_path / "made" / "by").read_text() == "fast"


def test_fgnet_is_downloaded_once(server, tmp_path):
    with zipfile.ZipFile(server / "FGNET.zip", "w") as archive:
        for number in range(1002):
            archive.writestr(f"FGNET/images/{number // 50:03d}A{number % 50:02d}.JPG", b"")
        archive.writestr("__MACOSX/FGNET/images/._000A00.JPG", b"")
    first = fgnet.FGNet().load(Cache(tmp_path))
    (server / "FGNET.zip").unlink()
    assert len(first.images) == 1002
    assert fgnet.FGNet().load(Cache(tmp_path)).images.equals(first.images)


@pytest.mark.parametrize("content", [None, b"<html>Rate limit exceeded</html>"])
@pytest.mark.parametrize("name", ["fgnet", *facenet.RELEASES])
def test_a_failed_download_says_what_to_fetch_and_keeps_nothing(server, tmp_path, name, content):
    cache = Cache(tmp_path / "cache")
    file = "FGNET.zip" if name == "fgnet" else facenet.RELEASES[name].file
    if content:
        (server / file).write_bytes(content)
    with pytest.raises(
        FaceageError, match=f"Fetch http://.*/{file}\nand save it as .*downloads.{file}"
    ):
        fgnet.FGNet().load(cache) if name == "fgnet" else facenet.FaceNet(name).prepared(
            cache, "cpu"
        )
    assert not list(cache.folder("downloads").iterdir())


def test_weights_with_no_checksum_are_verified_by_loading(server, tmp_path):
    state = random_network().state_dict() | {"logits.weight": torch.zeros(5, 512)}
    torch.save(state, server / facenet.RELEASES["casia-webface"].file)
    matcher = facenet.FaceNet("casia-webface", "float32").prepared(Cache(tmp_path), "cpu")
    assert matcher.card().training_set == "CASIA-WebFace"
