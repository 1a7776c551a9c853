"""Any embedding model in an ONNX file: `matcher=onnx`, `arcface`, `sface` and `auraface`."""

from collections.abc import Callable
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from faceage.errors import FaceageError, require
from faceage.faces.crop import Crop
from faceage.matchers.contract import Card, ImageMatcher, VectorMatcher, import_extra, unit
from faceage.matchers.pixels import (
    Channels,
    Deviations,
    Means,
    in_channels,
    require_one_per_channel,
)
from faceage.settings import settings
from faceage.storage.cache import Cache
from faceage.storage.keys import file_digest, settings_digest
from faceage.storage.weights import Release, find_weights

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}
LEAVE_VALUES = ("Identity", "Cast", "Transpose", "Reshape", "Unsqueeze")  # they only move them
PIXEL_SIZED = 16  # a mean or a divisor above this is meant for pixels from 0 to 255


def read_graph(path: Path) -> Any:
    """The model's graph, less any tensors that it keeps in other files."""
    onnx = import_extra("onnx", "onnx")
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


def _image_input(graph: Any) -> Any:
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [node for node in graph.input if node.name not in stored]
    require(inputs, "The model must take one input, a batch of images. It takes none.")
    return inputs[0]


def takes_gray(graph: Any) -> bool:
    """Whether the model's images have one channel, first or last."""
    shape = [axis.dim_value for axis in _image_input(graph).type.tensor_type.shape.dim]
    return len(shape) == 4 and 1 in (shape[1], shape[3])


def takes_raw_pixels(graph: Any) -> bool:
    """Whether the graph starts by subtracting, or dividing by, a number of a pixel's size."""
    from onnx.numpy_helper import to_array

    constants = {tensor.name: tensor for tensor in graph.initializer if not tensor.external_data}
    image = _image_input(graph).name
    for node in graph.node:  # ONNX lists them in the order of their dependencies
        known = [constants[name] for name in node.input if name in constants]
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
        elif image not in node.input:
            if node.op_type in LEAVE_VALUES and known and node.input[0] in constants:
                constants[node.output[0]] = known[0]
        elif node.op_type in LEAVE_VALUES:
            image = node.output[0]
        elif node.op_type in ("Add", "Sub", "Mul", "Div") and known:
            size, image = np.abs(to_array(known[0])).max(), node.output[0]
            if size * PIXEL_SIZED < 1 if node.op_type == "Mul" else size > PIXEL_SIZED:
                return True
        elif node.op_type != "Shape":
            break
    return False


def open_session(path: Path, device: str) -> Any:
    """Load the model in ONNX Runtime, and refuse to fall back from CUDA to the CPU."""
    import torch

    runtime = import_extra("onnxruntime", "onnx")
    kind, _, index = device.partition(":")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3  # errors only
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
    session: Any, height: int, width: int, colors: int, output: str | None
) -> tuple[Callable[[np.ndarray], np.ndarray], type]:
    """A function from images (n, height, width, colors) to rows, and the model's input type."""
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
    # A size that the model leaves open becomes 0.
    batch, *shape = (size if isinstance(size, int) and size > 0 else 0 for size in inputs[0].shape)
    order = (0, 1, 2, 3) if shape[-1] in (1, 3) else (0, 3, 1, 2)
    offered = [(0, height, width, colors)[axis] for axis in order[1:]]
    _, tall, wide, taken = np.array([batch, *shape])[np.argsort(order)]
    require(
        taken in (0, 1, 3), f"The model takes {inputs[0].shape}, and not images of 1 or 3 colors."
    )
    require(taken in (0, colors), "The model takes 3 colors. Pass matcher.channels=rgb or bgr.")
    require(
        all(size in (0, ours) for size, ours in zip(shape, offered, strict=True)),
        f"The model takes {inputs[0].shape}, and the crops are {offered}. Pass "
        f"matcher.crop.width={wide or width} matcher.crop.height={tall or height}",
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


SFACE = Release(
    "hf://opencv/face_recognition_sface/face_recognition_sface_2021dec.onnx",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
)


@settings("matcher")
class Onnx(ImageMatcher, VectorMatcher):
    """Any ONNX model from a batch of images to embeddings. It needs the `onnx` extra.

    If the graph scales the pixels itself, as those from MXNet do, `mean` becomes 0 and `std` 1.

    Args:
        weights: The model's file, or `hf://OWNER/MODEL/FILE`.
        name: The matcher's name, for the report.
        training_set: What it was trained on, for the report.
        license: The terms of its weights, for the report.
        channels: The colors that the model takes. For a model with one channel it becomes gray.
        mean: Subtracted from the pixels, which are 0 to 255: one value, or one per channel.
        std: What the pixels are then divided by: one value, or one per channel.
        output: The embedding's name, if the model has several outputs.
        crop: The size and alignment of the face's crop.

    Example:
        >>> faceage.Onnx("facenet.onnx", std=128, crop=faceage.Crop(160, 160, margin=14)).std
        [128.0]
    """

    weights: str | Path
    name: str = "the ONNX model"
    training_set: str = "not known"
    license: str = "not known"
    channels: Channels = "rgb"
    mean: Means = field(default_factory=lambda: [127.5])
    std: Deviations = field(default_factory=lambda: [127.5])
    output: str | None = None
    crop: Crop = Crop(112, 112, "five_points")

    def __post_init__(self) -> None:
        require_one_per_channel(self.channels, self.mean, self.std)

    def prepared(self, cache: Cache, device: str) -> Self:
        path = find_weights(self.weights, cache, releases={SFACE.url: SFACE})
        graph = read_graph(path)
        local = replace(self, weights=path, channels="gray" if takes_gray(graph) else self.channels)
        if not takes_raw_pixels(graph) or max(self.std) <= PIXEL_SIZED:
            return local
        require(
            self.mean == self.std == [127.5],
            f"{path.name} scales the pixels itself, so they would be scaled twice. Pass "
            "matcher.mean=0 matcher.std=1.",
        )
        return replace(local, mean=[0.0], std=[1.0])

    def card(self) -> Card:
        return Card(self.name, self.training_set, self.license, self._digest)

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        session = open_session(Path(self.weights), device)
        colors = 1 if self.channels == "gray" else 3
        run, dtype = runner(session, self.crop.height, self.crop.width, colors, self.output)
        mean, std = np.asarray(self.mean, np.float32), np.asarray(self.std, np.float32)
        require(
            dtype is not np.uint8 or (np.all(mean == 0) and np.all(std == 1)),
            "The model takes raw uint8 pixels. Pass matcher.mean=0 matcher.std=1.",
        )
        return lambda crops: unit(run((in_channels(crops, self.channels) - mean) / std))

    @cached_property
    def _digest(self) -> str:
        return model_digest(Path(self.weights))


@settings("matcher")
class ArcFace(Onnx):
    """An `Onnx` with one of InsightFace's files, such as `w600k_r50.onnx`, as `weights`.

    Example:
        >>> faceage.ArcFace("w600k_r50.onnx").license
        'non-commercial research only'
    """

    name: str = "ArcFace"
    license: str = "non-commercial research only"


@settings("matcher")
class AuraFace(ArcFace):
    """An `Onnx` with fal's openly licensed ArcFace model, which is downloaded once.

    Example:
        >>> faceage.AuraFace().license
        'Apache-2.0'
    """

    weights: str | Path = "hf://fal/AuraFace-v1/glintr100.onnx"
    name: str = "AuraFace"
    license: str = "Apache-2.0"


@settings("matcher")
class SFace(Onnx):
    """An `Onnx` with OpenCV's SFace model, which is downloaded once and takes raw pixels.

    Example:
        >>> faceage.SFace().std
        [1.0]
    """

    weights: str | Path = SFACE.url
    name: str = "SFace"
    license: str = "Apache-2.0"
    mean: Means = field(default_factory=lambda: [0.0])
    std: Deviations = field(default_factory=lambda: [1.0])
