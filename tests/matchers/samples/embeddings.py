"""Random vectors, one for each image of the contract test."""

import numpy as np

from faceage.synthetic.cohort import sittings


def overrides(folder):
    vectors = np.random.default_rng(0).normal(size=(len(sittings(40, 0)), 16))
    np.save(folder / "vectors.npy", vectors)
    return [f"matcher.path={folder / 'vectors.npy'}"]
