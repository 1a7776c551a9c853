"""Images that are crops on ArcFace's template already, so that their landmarks are known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from faceage.datasets.dataset import EYES, Dataset
from faceage.errors import require
from faceage.faces.crop import Crop

SIZES = {(112, 112), (96, 112)}  # of InsightFace's crops. The narrow one is the other's middle.


def has_insightface_sizes(dataset: Dataset) -> bool:
    """Whether every image that opens has one of `SIZES`."""
    return set(_sizes(dataset).dropna()) <= SIZES


def with_template_eyes(dataset: Dataset) -> Dataset:
    """The data set with each image's eye coordinates, at any scale of `SIZES`.

    From these, a matcher that uses the template gets the same pixels, and any other its own crop.
    """
    sizes = _sizes(dataset).dropna()
    eyes = {}
    for row, (width, height) in sizes.items():
        require(
            any(width * tall == height * wide for wide, tall in SIZES),
            f"aligned=true is for crops on ArcFace's template, and {dataset.images['path'][row]} "
            f"is {width} x {height} pixels. Pass aligned=false to have the faces detected.",
        )
        in_square = Crop(height, height, "five_points").landmarks()[:2]
        eyes[row] = np.ravel(in_square + np.array([(width - height) / 2, 0]))
    columns = pd.DataFrame.from_dict(eyes, "index", columns=EYES)
    return replace(dataset, images=dataset.images.join(columns.astype(float)))


def _sizes(dataset: Dataset) -> pd.Series:
    return pd.Series(list(map(_size, dataset.files())), dataset.images.index, object)


def _size(file: Path) -> tuple[int, int] | None:
    try:
        with Image.open(file) as image:
            return image.size
    except Exception:  # of many types. Extraction says what is wrong with the file.
        return None
