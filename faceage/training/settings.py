"""The settings of a training run. Nothing here imports torch."""

from dataclasses import field
from typing import Annotated, Literal

import pandas as pd
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from faceage.datasets.protocols import training_subjects
from faceage.errors import require
from faceage.settings import Share, settings

Precision = Literal["auto", "float32", "bfloat16", "float16"]
LUMA = (0.299, 0.587, 0.114)  # the shares of red, green and blue in gray (ITU-R BT.601)
PUBLISHED_MARGINS = {"arcface": 0.5, "cosface": 0.35, "adaface": 0.4}
MOST_VALIDATION_SUBJECTS, MOST_VALIDATION_IMAGES_EACH = 200, 12  # each check scores every pair


@settings("matcher.margin")
class Margin:
    """The penalty on a face's own subject, which makes training pull a subject's faces together.

    Args:
        name: arcface, cosface or adaface.
        size: The margin m. By default, the one in that margin's paper.
        scale: What the cosines are multiplied by, to give logits.
        concentration: AdaFace's h: how strongly an embedding's length changes its margin.

    Example:
        >>> faceage.Margin("arcface").m
        0.5
    """

    name: Literal["arcface", "cosface", "adaface"] = "cosface"
    size: Annotated[float, Field(ge=0, lt=1.5)] | None = None  # as an angle, under a right one
    scale: PositiveFloat = 30.0
    concentration: float = 0.333

    @property
    def m(self) -> float:
        """The size that is used."""
        return PUBLISHED_MARGINS[self.name] if self.size is None else self.size


@settings("matcher.augmentation")
class Augmentation:
    """Random changes to each training crop.

    Args:
        flip: The chance of a mirror image.
        gray: The chance of losing all color.
        shift: The largest shift either way, as a share of the crop's side.
        zoom: The largest change of size either way, as a share.
        rotation_degrees: The largest rotation either way.
        brightness: The largest change of brightness either way, as a share.
        contrast: The largest change of contrast either way, as a share.
        color: The largest change of each color channel either way, as a share.

    Example:
        >>> faceage.CNN(augmentation=faceage.Augmentation(flip=0.5)).augmentation.flip
        0.5
    """

    flip: Share = 0.0
    gray: Share = 0.0
    shift: Share = 0.03
    zoom: Share = 0.04
    rotation_degrees: Annotated[float, Field(ge=0, le=180)] = 3.0
    brightness: Share = 0.2
    contrast: Share = 0.2
    color: Share = 0.05


@settings("matcher.training")
class Training:
    """The optimizer, its schedule and the validation.

    Args:
        epochs: Passes over the training images.
        batch_size: Images in a step, over all devices.
        optimizer: adamw, or sgd with momentum.
        learning_rate: The backbone's highest learning rate.
        head_learning_rate: The same for the identity and age heads.
        weight_decay: On the backbone's weights, but not its biases or batch norms.
        warmup: The share of the steps in which the learning rate rises. A cosine decay follows.
        precision: auto, float32, or mixed precision with bfloat16 or float16.
        age_weight: Above 0, adds an age head behind gradient reversal of this strength.
        validation_share: The share of the training subjects held out to choose the best weights.
        check_every: The most steps between validations, each of which saves a checkpoint.
        loggers: Lightning's loggers by class name, or any others by import path.

    Example:
        >>> faceage.CNN(training=faceage.Training(epochs=5)).training.epochs
        5.0
    """

    epochs: PositiveFloat = 100.0
    batch_size: PositiveInt = 64
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 3e-3
    head_learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.05
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.1
    precision: Precision = "auto"
    age_weight: NonNegativeFloat = 0.0
    validation_share: Annotated[float, Field(ge=0, lt=1)] = 0.15
    check_every: PositiveInt = 100
    loggers: list[str] = field(default_factory=lambda: ["CSVLogger"])

    def held_out(self, subjects: pd.Series, seed: int) -> set[str]:
        """Subjects to validate on, from those with a genuine pair. At least two are left."""
        counts = subjects.value_counts()
        require(len(counts) >= 2, "Training needs at least 2 subjects.")
        if not self.validation_share:
            return set()
        paired = counts.index[counts >= 2].to_series()
        wanted = min(MOST_VALIDATION_SUBJECTS, max(2, round(self.validation_share * len(paired))))
        require(
            wanted <= min(len(paired), len(counts) - 2),
            f"Too few subjects to validate on {wanted} with two images each and train on 2 others. "
            "Add subjects, or set matcher.training.validation_share=0.",
        )
        return training_subjects(paired, wanted / len(paired), seed)
