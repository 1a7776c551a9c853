"""Read the weights in one of Espressif's `.espdl` files, as floats in torch's layouts.

The file is a header and a FlatBuffer shaped like an ONNX model. Its schema is
`esp-dl/fbs_loader/espdl.fbs` in Espressif's esp-dl repository.
"""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faceage.errors import FaceageError, require

MAGIC, HEADER = b"EDL2" + bytes(4), 16  # the four zeros say that the file is not encrypted
# The numbers of the schema's fields, and of its types.
MODEL_GRAPH = 7
GRAPH_NODES, GRAPH_TENSORS = 0, 2
NODE_INPUTS = 0
TENSOR_DIMS, TENSOR_TYPE, TENSOR_NAME, TENSOR_DATA, TENSOR_EXPONENTS = 0, 1, 6, 8, 13
TYPES = {3: "<i1", 6: "<i4"}
LANES = 16  # a kernel's output channels are stored in groups of so many


@dataclass(frozen=True)
class _Table:
    """A FlatBuffer's table, which starts at byte `at`."""

    data: bytes
    at: int

    def _read(self, form: str, at: int) -> int:
        return struct.unpack_from(form, self.data, at)[0]

    def _field(self, number: int) -> int:
        """Where a field is, by the table's list of offsets."""
        offsets = self.at - self._read("<i", self.at)
        entry = 4 + 2 * number
        if entry >= self._read("<H", offsets) or not (offset := self._read("<H", offsets + entry)):
            raise KeyError(number)
        return self.at + offset

    def _follow(self, pointer: int) -> int:
        return pointer + self._read("<I", pointer)

    def _pointers(self, number: int) -> list[int]:
        start = self._follow(self._field(number))
        return [self._follow(start + 4 + 4 * item) for item in range(self._read("<I", start))]

    def _text_at(self, at: int) -> str:
        return self.data[at + 4 : at + 4 + self._read("<I", at)].decode()

    def integer(self, number: int) -> int:
        return self._read("<i", self._field(number))

    def text(self, number: int) -> str:
        return self._text_at(self._follow(self._field(number)))

    def texts(self, number: int) -> list[str]:
        return list(map(self._text_at, self._pointers(number)))

    def table(self, number: int) -> "_Table":
        return _Table(self.data, self._follow(self._field(number)))

    def tables(self, number: int) -> list["_Table"]:
        return [_Table(self.data, at) for at in self._pointers(number)]

    def array(self, number: int, dtype: str, count: int | None = None) -> np.ndarray:
        start = self._follow(self._field(number))
        return np.frombuffer(self.data, dtype, count or self._read("<I", start), start + 4)


def read_espdl(path: Path) -> list[np.ndarray]:
    """The weights, in the order in which the graph uses them. Kernels are (out, in, h, w)."""
    content = path.read_bytes()
    require(content.startswith(MAGIC), f"{path.name} is not an unencrypted ESP-DL model.")
    data = content[HEADER:]
    try:
        graph = _Table(data, int.from_bytes(data[:4], "little")).table(MODEL_GRAPH)
        tensors = {tensor.text(TENSOR_NAME): tensor for tensor in graph.tables(GRAPH_TENSORS)}
        used = [name for node in graph.tables(GRAPH_NODES) for name in node.texts(NODE_INPUTS)]
        return [_weights(tensors[name]) for name in used if name in tensors]
    except (struct.error, KeyError, ValueError) as error:
        raise FaceageError(f"{path.name} is not a whole ESP-DL model.") from error


def _weights(tensor: _Table) -> np.ndarray:
    """Each value is an integer times 2 to the tensor's exponent."""
    dims = tensor.array(TENSOR_DIMS, "<i8")
    integers = tensor.array(TENSOR_DATA, TYPES[tensor.integer(TENSOR_TYPE)], dims.prod())
    values = (integers * 2.0 ** tensor.array(TENSOR_EXPONENTS, "<i8").item()).astype(np.float32)
    if len(dims) != 4:  # a bias, or a PReLU's slopes
        return values
    height, width, inputs, outputs = dims
    if outputs == 1:  # a depthwise kernel has its channels in the outputs' place
        inputs, outputs = outputs, inputs
    stored = values.reshape(outputs // LANES, height, width, inputs, LANES)
    return stored.transpose(0, 4, 3, 1, 2).reshape(outputs, inputs, height, width)
