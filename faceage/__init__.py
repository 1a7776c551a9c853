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
    "data.fgnet": ["FGNet"],
    "data.folders": ["Folders"],
    "data.layouts": ["AgeDB", "Cacd", "Morph"],
    "data.reading": ["Reading"],
    "data.manifest": ["Frame", "Manifest"],
    "data.protocol": ["Protocol", "ADULTS", "ALL", "MSP", "PCSO"],
    "data.synthetic.source": ["Synthetic"],
    "matchers.contract": ["Card", "ImageMatcher", "VectorMatcher"],
    "matchers.eigenfaces": ["Eigenfaces"],
    "matchers.embeddings": ["Embeddings"],
    "matchers.facenet": ["FaceNet"],
    "matchers.adaface": ["AdaFace"],
    "matchers.backbones": ["Backbone"],
    "matchers.cnn": ["CNN"],
    "training.settings": ["Augmentation", "Margin", "Training"],
    "devices.settings": ["Devices"],
    "matchers.dlib": ["Dlib"],
    "matchers.onnx": ["Onnx", "ArcFace", "AuraFace", "SFace"],
    "matchers.opaque": ["OpaqueMatcher"],
    "matchers.orb": ["OwnRaceBias"],
    "matchers.pixels": ["Pixels"],
    "matchers.router": ["Routing"],
    "own_race.settings": ["OrbDesign"],
    "faces.surround": ["Surround"],
    "analysis.settings": ["Analysis"],
    "errors": ["FaceageError"],
    "extraction.settings": ["Faces", "Loader"],
    "faces.crop": ["Crop"],
    "quality.choice": ["Quality"],
    "report.run_folder": ["Run"],
    "report.settings": ["Report"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"faceage.{home}"), name)
    raise AttributeError(f"module 'faceage' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
