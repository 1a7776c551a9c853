"""A tiny ONNX model: pooled pixels times a random matrix."""

import numpy as np
import pytest

GRID = 14
PROJECTION = np.random.default_rng(0).normal(size=(3 * GRID * GRID, 32)).astype(np.float32)


def tiny_model(path, *, batch="n", last=False, scales=False, dtype=np.float32, extra=False):
    """`last` takes channels last, `scales` takes raw pixels, and `extra` adds a first output."""
    onnx = pytest.importorskip("onnx", reason="the onnx extra is not installed")
    pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    helper, single = onnx.helper, onnx.TensorProto.FLOAT
    steps = [("Cast", [], {"to": single})]
    steps += [("Transpose", [], {"perm": [0, 3, 1, 2]})] * last
    steps += [("Sub", ["mean"], {}), ("Mul", ["scale"], {})] * scales
    steps += [("AveragePool", [], {"kernel_shape": [8, 8], "strides": [8, 8]})]
    steps += [("Flatten", [], {}), ("MatMul", ["projection"], {})]
    names = [*(f"x{at}" for at in range(len(steps))), "embedding"]
    nodes = [
        helper.make_node(kind, [names[at], *others], [names[at + 1]], **options)
        for at, (kind, others, options) in enumerate(steps)
    ]
    tensors = {"mean": 127.5, "scale": 1 / 127.5, "projection": PROJECTION}
    shape = [batch, 112, 112, 3] if last else [batch, 3, 112, 112]
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x0", kind, shape)],
        [helper.make_tensor_value_info(name, single, None) for name in names[-1 - extra :]],
        [onnx.numpy_helper.from_array(np.asarray(v, np.float32), k) for k, v in tensors.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def overrides(folder, **options):
    return [f"matcher.weights={tiny_model(folder / 'tiny.onnx', **options)}"]
