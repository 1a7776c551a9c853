"""Like SFace: raw pixels, one image at a time."""

from functools import partial

from tests.matchers.samples import onnx

overrides = partial(onnx.overrides, scales=True, batch=1)
