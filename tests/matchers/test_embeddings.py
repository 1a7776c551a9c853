"""Vectors from a file."""

import numpy as np

from faceage.matchers import embeddings
from faceage.storage.keys import file_digest


def test_the_file_is_hashed_once_for_each_reading(tmp_path, monkeypatch):
    hashed, file = [], tmp_path / "vectors.npy"
    monkeypatch.setattr(embeddings, "file_digest", lambda f: hashed.append(f) or file_digest(f))
    matcher = embeddings.Embeddings(file)
    for value in (1, 2):
        np.save(file, np.full((3, 4), value))
        matcher.read(3)
        assert matcher.card().weights_sha256 == matcher.card().weights_sha256 == file_digest(file)
    assert len(hashed) == 2
