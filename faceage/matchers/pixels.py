"""How a user's model wants its pixels: the colors, and the values that standardize them."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, PositiveFloat

from faceage.errors import require
from faceage.training.settings import LUMA

Channels = Literal["rgb", "bgr", "gray"]
AS_LIST = BeforeValidator(lambda numbers: np.ravel(numbers).tolist())
Means = Annotated[list[float], AS_LIST]
Deviations = Annotated[list[PositiveFloat], AS_LIST]


def require_one_per_channel(channels: Channels, *values: list[float]) -> None:
    """Refuse a `mean` or `std` whose length does not suit the channels."""
    lengths = set(map(len, values))
    require(lengths <= {1, 3}, "matcher.mean and matcher.std take one value or three.")
    require(
        channels != "gray" or lengths <= {1},
        "For a model of gray images, matcher.mean and matcher.std take one value.",
    )


def in_channels(crops: np.ndarray, channels: Channels) -> np.ndarray:
    """RGB crops (n, h, w, 3) in another order, or as gray (n, h, w, 1). They stay uint8."""
    if channels == "gray":
        return (crops @ np.array(LUMA, np.float32)).round().astype(np.uint8)[..., None]
    return np.ascontiguousarray(crops[..., ::-1]) if channels == "bgr" else crops
