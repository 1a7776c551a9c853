"""Like InsightFace's files from MXNet, which scale the pixels themselves."""

from functools import partial

from tests.matchers.samples import onnx

overrides = partial(onnx.overrides, scales=True)
