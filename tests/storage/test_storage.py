"""The cache's rows, atomic writes, and downloads from a server on this machine."""

import functools
import hashlib
import http.server
import threading
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceage.datasets import layouts as fgnet
from faceage.errors import FaceageError
from faceage.matchers import facenet, mobilefacenet
from faceage.storage.atomic import atomic, shared_folder
from faceage.storage.cache import Cache, RowCache
from faceage.storage.keys import file_digest
from faceage.storage.weights import download, find_weights

# Each name of published weights, with its matcher and the table that it is in.
PUBLISHED = dict.fromkeys(facenet.RELEASES, (facenet.FaceNet, facenet.RELEASES))
PUBLISHED["espressif"] = mobilefacenet.MobileFaceNet, mobilefacenet.RELEASES


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder that stands in for the download sites."""
    (folder := tmp_path / "site").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(fgnet, "URL", f"http://127.0.0.1:{site.server_port}/FGNET.zip")
        for name, (_, releases) in PUBLISHED.items():
            url = f"http://127.0.0.1:{site.server_port}/{releases[name].file}"
            monkeypatch.setitem(releases, name, replace(releases[name], url=url))
        yield folder
        site.shutdown()


def test_the_row_cache_gives_back_only_what_was_asked_for(tmp_path):
    RowCache(tmp_path).write({"a": np.arange(3), "b": np.ones(3, int)})
    RowCache(tmp_path).write({"c": np.zeros(3, int)})
    rows = RowCache(tmp_path).read({"a", "c", "d"})
    assert {key: row.tolist() for key, row in rows.items()} == {"a": [0, 1, 2], "c": [0, 0, 0]}


@settings(max_examples=300)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7), st.booleans())
def test_a_damaged_entry_is_a_miss(tmp_path_factory, place, bit, cut):
    stored = RowCache(tmp_path_factory.mktemp("stored"))
    stored.write({"a": np.arange(3)})
    (file,) = stored.folder.iterdir()
    content = bytearray(file.read_bytes())
    at = int(place * len(content))
    content[at] ^= 1 << bit
    file.write_bytes(content[:at] if cut else content)
    assert stored.read({"a"}) == {}


@pytest.mark.posix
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


def test_fgnet_is_downloaded_once_and_unpacked_again_if_damaged(server, tmp_path, monkeypatch):
    with zipfile.ZipFile(server / "FGNET.zip", "w") as archive:
        for number in range(1002):
            archive.writestr(f"FGNET/images/{number // 50:03d}A{number % 50:02d}.JPG", b"")
        archive.writestr("__MACOSX/FGNET/images/._000A00.JPG", b"")
    with pytest.raises(FaceageError, match="checksum is wrong"):
        fgnet.FGNet().load(Cache(tmp_path))
    served = hashlib.md5((server / "FGNET.zip").read_bytes()).hexdigest()
    monkeypatch.setattr(fgnet, "CHECKSUM", f"md5:{served}")
    first = fgnet.FGNet().load(Cache(tmp_path))
    (server / "FGNET.zip").unlink()
    assert len(first.images) == 1002
    first.files()[0].unlink()
    assert fgnet.FGNet().load(Cache(tmp_path)).images.equals(first.images)


@pytest.mark.parametrize("content", [None, b"<html>Rate limit exceeded</html>"])
@pytest.mark.parametrize("name", ["fgnet", *PUBLISHED])
def test_a_failed_download_says_what_to_fetch_and_keeps_nothing(server, tmp_path, name, content):
    cache = Cache(tmp_path / "cache")
    file = "FGNET.zip" if name == "fgnet" else PUBLISHED[name][1][name].file
    if content:
        (server / file).write_bytes(content)
    with pytest.raises(
        FaceageError, match=f"Fetch http://.*/{file}\nand save it as .*downloads.{file}"
    ):
        fgnet.FGNet().load(cache) if name == "fgnet" else PUBLISHED[name][0](name).prepared(
            cache, "cpu"
        )
    assert not list(cache.folder("downloads").iterdir())


@pytest.mark.parametrize("name", PUBLISHED)
def test_weights_are_kept_only_with_the_published_checksum(server, tmp_path, name, monkeypatch):
    kind, releases = PUBLISHED[name]
    release = releases[name]
    (server / release.file).write_bytes(b"weights")
    with pytest.raises(FaceageError, match="checksum is wrong"):
        kind(name).prepared(Cache(tmp_path), "cpu")
    served = replace(release, sha256=file_digest(server / release.file))
    monkeypatch.setitem(releases, name, served)
    matcher = kind(name).prepared(Cache(tmp_path), "cpu")
    assert matcher.card().training_set == release.training_set


def test_a_wrong_file_in_the_cache_is_never_used(server, tmp_path):
    release, target = facenet.RELEASES["vggface2"], tmp_path / "weights"
    options = {"checksum": f"sha256:{hashlib.sha256(b'right').hexdigest()}", "otherwise": "..."}
    target.write_bytes(b"wrong")
    with pytest.raises(FaceageError, match="checksum is wrong"):
        download(release.url, target, **options)
    (server / release.file).write_bytes(b"right")
    assert download(release.url, target, **options).read_bytes() == b"right"


def test_weights_are_found_as_a_file_or_in_a_folder(tmp_path):
    (file := tmp_path / "model").touch()
    assert find_weights(file, None) == find_weights(tmp_path, None, file="model") == file
    with pytest.raises(FaceageError, match="is a folder"):
        find_weights(tmp_path, None)
    with pytest.raises(FaceageError, match=r"vggface is not a file.*vggface2, casia-webface"):
        find_weights("vggface", None, releases=facenet.RELEASES)
