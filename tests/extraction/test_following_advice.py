"""Messages about images and training that name a key, each followed to the right result."""

import re

import numpy as np
import pandas as pd
import pytest

import faceage


@pytest.fixture
def command(faceage_command, few_photos):
    """Run a command on the photos. Gives the exit code, and the output on one line."""

    def run(name, *words):
        faces = [] if name == "check" else ["faces.cropped=true"]
        code, output = faceage_command(name, f"data.path={few_photos}", *faces, *words)
        return code, " ".join(output.split())

    return run


def test_from_naming_nothing_to_train_to_using_the_trained_matcher(command, tmp_path):
    code, output = command("train", "out=model")
    assert code == 1
    matcher = [re.search(r"such as (matcher=\w+)", output)[1], "matcher.components=2"]

    code, output = command("train", *matcher, "matcher.weights=model", "out=model")
    assert code == 1 and "Leave it out" in output
    code, output = command("train", *matcher, "train_share=1", "out=model")
    assert code == 0

    use = re.search(r"Use it with (\S+ \S+)", output)[1].split()
    assert command("embed", *use, "out=run")[0] == 0
    embedded = faceage.Run(tmp_path / "run").result
    assert embedded.embeddings.shape == (12, 2)
    assert embedded.images["trained_on"].all()


def test_embeddings_stand_in_for_images_that_are_gone(command, few_photos, tmp_path):
    for path in pd.read_csv(few_photos)["path"]:
        (few_photos.parent / path).unlink()
    assert "only matcher=embeddings can study them all" in command("check")[1]

    vectors = np.eye(12, dtype=np.float32)
    np.save(tmp_path / "vectors.npy", vectors)
    words = ["matcher=embeddings", "matcher.path=vectors.npy", "out=run"]
    assert command("embed", *words)[0] == 0
    embedded = faceage.Run(tmp_path / "run").result
    assert embedded.counts == {"images": 12, "failed_images": 0}
    np.testing.assert_array_equal(embedded.embeddings, vectors)
