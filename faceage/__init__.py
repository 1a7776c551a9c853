"""Measure how face recognition decays as people age.

The names below are the public API. Each loads on first use, so that `analyze` imports no torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "commands.analyze": ["analyze"],
    "commands.benchmark": ["benchmark"],
    "commands.check": ["check"],
    "commands.compare": ["compare"],
    "commands.demo": ["demo"],
    "commands.embed": ["embed"],
    "commands.evaluate": ["evaluate"],
    "commands.orb": ["orb"],
    "commands.train": ["train"],
    "datasets.layouts": ["FGNet", "Folders", "AgeDB", "Cacd", "Morph"],
    "tables": ["Reading"],
    "datasets.manifest": ["Frame", "Manifest"],
    "datasets.protocols": ["Protocol", "ADULTS", "ALL", "MSP", "PCSO"],
    "synthetic.source": ["Synthetic"],
    "matchers.contract": ["Card", "ImageMatcher", "VectorMatcher", "OpaqueMatcher"],
    "matchers.eigenfaces": ["Eigenfaces"],
    "matchers.embeddings": ["Embeddings"],
    "matchers.facenet": ["FaceNet"],
    "matchers.adaface": ["AdaFace"],
    "matchers.cnn": ["Backbone", "CNN"],
    "training.settings": ["Augmentation", "Margin", "Training"],
    "devices": ["Devices"],
    "matchers.dlib": ["Dlib"],
    "matchers.onnx": ["Onnx", "ArcFace", "AuraFace", "SFace"],
    "matchers.orb": ["OwnRaceBias", "Routing"],
    "matchers.pca": ["Pixels"],
    "own_race.design": ["OrbDesign"],
    "faces.crop": ["Surround", "Crop"],
    "aging.settings": ["Analysis"],
    "errors": ["FaceageError"],
    "extraction.work": ["Faces", "Loader"],
    "quality.measures": ["Quality"],
    "results": ["Run", "Report"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"faceage.{home}"), name)
    raise AttributeError(f"module 'faceage' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
