"""Read an ONNX file, and run it on the device that was asked for or not at all."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from faceage.errors import FaceageError, require
from faceage.matchers.extras import optional
from faceage.storage.digests import file_digest, settings_digest

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}


def read_graph(path: Path) -> Any:
    """The model's graph, less any tensors that it keeps in other files."""
    onnx = optional("onnx", "onnx")
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load(path, "protobuf", load_external_data=False).graph
    except DecodeError as error:
        raise FaceageError(f"{path.name} is not a whole ONNX model.") from error
    require(graph.node, f"{path.name} is not a whole ONNX model.")
    return graph


def model_digest(path: Path) -> str:
    """The file's digest, joined with those of the files that hold its tensors, if any do."""
    entries = [entry for tensor in read_graph(path).initializer for entry in tensor.external_data]
    parts = sorted({path.parent / entry.value for entry in entries if entry.key == "location"})
    for part in parts:
        require(part.is_file(), f"{path.name} keeps its weights in {part}, which is missing.")
    digests = list(map(file_digest, [path, *parts]))
    return settings_digest(digests) if parts else digests[0]


def scales_its_input(path: Path) -> bool:
    """Whether the first things done to the image are a subtraction and a scaling."""
    graph = read_graph(path)
    stored = {tensor.name for tensor in graph.initializer}
    current, steps = next(i.name for i in graph.input if i.name not in stored), []
    for node in graph.node:  # ONNX lists them in the order of their dependencies
        if current in node.input:
            current = node.output[0]
            steps += [node.op_type] * (node.op_type not in ("Identity", "Cast", "Transpose"))
    return steps[:2] in (["Sub", "Mul"], ["Sub", "Div"])


def open_session(path: Path, device: str) -> Any:
    import torch

    runtime = optional("onnxruntime", "onnx")
    kind, _, index = device.partition(":")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    # Spinning threads would take the cores that detection needs between two batches.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers: list[Any] = [CPU]
    if kind == "cuda" and CUDA in runtime.get_available_providers():
        providers.insert(0, (CUDA, {"device_id": int(index or 0), "use_tf32": 0}))
    try:
        session = runtime.InferenceSession(str(path), options, providers)
    except Exception as error:  # its errors share no other base
        raise FaceageError(f"ONNX Runtime cannot load {path.name}: {error}") from error
    require(
        kind != "cuda" or CUDA in session.get_providers(),
        f"The device is {device}, but ONNX Runtime can use only the CPU. Replace the onnxruntime "
        "package with an onnxruntime-gpu that suits your CUDA, or pass device=cpu.",
    )
    session.disable_fallback()
    return session


def runner(
    session: Any, height: int, width: int, output: str | None
) -> tuple[Callable[[np.ndarray], np.ndarray], type]:
    """A function from images (n, height, width, 3) to rows, and the type that the model takes."""
    inputs, outputs = session.get_inputs(), [node.name for node in session.get_outputs()]
    require(
        len(inputs) == 1 and len(inputs[0].shape) == 4 and inputs[0].type in TYPES,
        "The model must take one input, a batch of images. It takes "
        f"{', '.join(f'{node.type} {node.shape}' for node in inputs)}.",
    )
    require(
        output in outputs or (output is None and len(outputs) == 1),
        f"Set matcher.output to the embedding, one of: {', '.join(outputs)}.",
    )
    batch, *shape = (size if isinstance(size, int) and size > 0 else 0 for size in inputs[0].shape)
    order = (0, 1, 2, 3) if shape[-1] == 3 else (0, 3, 1, 2)
    offered = [(0, height, width, 3)[axis] for axis in order[1:]]
    require(
        all(size in (0, ours) for size, ours in zip(shape, offered, strict=True)),
        f"The model takes {inputs[0].shape}, and the crops are {offered}. Set matcher.crop.width "
        "and matcher.crop.height.",
    )

    def run(images: np.ndarray) -> np.ndarray:
        size, rows = batch or len(images), []
        for start in range(0, len(images), size):
            part = images.take(range(start, start + size), axis=0, mode="clip").transpose(order)
            feed = {inputs[0].name: np.ascontiguousarray(part, TYPES[inputs[0].type])}
            try:
                (result,) = session.run([output or outputs[0]], feed)
            except Exception as error:
                raise FaceageError(f"ONNX Runtime cannot run the model: {error}") from error
            rows.append(result.reshape(size, -1))
        return np.concatenate(rows)[: len(images)]

    return run, TYPES[inputs[0].type]
