"""The tiny ONNX model in place of the download."""

from tests.matchers.samples import onnx

overrides = onnx.overrides
