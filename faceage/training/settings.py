"""The settings of a training run. Nothing here imports torch."""

from dataclasses import dataclass, field

from faceage.errors import require
from faceage.settings import require_choice

PRECISIONS = ["auto", "float32", "bfloat16", "float16"]
PUBLISHED_MARGINS = {"arcface": 0.5, "cosface": 0.35, "adaface": 0.4}


@dataclass(frozen=True)
class Margin:
    """The penalty on a face's own class. With no `size`, it is the one in the margin's paper."""

    name: str = "cosface"
    size: float | None = None
    scale: float = 30.0
    concentration: float = 0.333  # AdaFace's h

    def __post_init__(self) -> None:
        require_choice("matcher.margin.name", self.name, PUBLISHED_MARGINS)
        require(0 <= self.m < 1.5, "matcher.margin.size must be at least 0 and below 1.5.")
        require(self.scale > 0, "matcher.margin.scale must be above 0.")

    @property
    def m(self) -> float:
        return PUBLISHED_MARGINS[self.name] if self.size is None else self.size


@dataclass(frozen=True)
class Augmentation:
    """`flip` and `gray` are chances. The others are the largest change, either way."""

    flip: float = 0.0
    gray: float = 0.0
    shift: float = 0.03  # of the crop's side
    zoom: float = 0.04
    rotation_degrees: float = 3.0
    brightness: float = 0.2
    contrast: float = 0.2
    color: float = 0.05

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            most = 180 if name == "rotation_degrees" else 1
            require(0 <= value <= most, f"matcher.augmentation.{name} must be from 0 to {most}.")


@dataclass(frozen=True)
class Training:
    """The optimizer, its schedule and the validation. `batch_size` counts all devices."""

    epochs: float = 100.0
    batch_size: int = 64
    optimizer: str = "adamw"
    learning_rate: float = 3e-3
    head_learning_rate: float = 3e-3
    weight_decay: float = 0.05
    warmup: float = 0.1
    precision: str = "auto"
    age_weight: float = 0.0
    validation_share: float = 0.15
    check_every: int = 100
    loggers: list[str] = field(default_factory=lambda: ["CSVLogger"])

    def __post_init__(self) -> None:
        require_choice("matcher.training.optimizer", self.optimizer, ["adamw", "sgd"])
        require_choice("matcher.training.precision", self.precision, PRECISIONS)
        for name in ("epochs", "batch_size", "learning_rate", "head_learning_rate", "check_every"):
            require(getattr(self, name) > 0, f"matcher.training.{name} must be above 0.")
        for name in ("weight_decay", "age_weight"):
            require(getattr(self, name) >= 0, f"matcher.training.{name} cannot be negative.")
        for name in ("warmup", "validation_share"):
            require(
                0 <= getattr(self, name) < 1,
                f"matcher.training.{name} must be at least 0 and below 1.",
            )
