"""Writes ONNX files with NumPy alone, by the field numbers of the specification."""

import struct
from pathlib import Path

import numpy as np

CODES = {"float32": 1, "uint8": 2, "int32": 6, "int64": 7, "bool": 9, "float16": 10, "float64": 11}
CODES["int8"] = 3


def varint(n):
    n, low = divmod(n % 2**64, 128)
    return bytes([low | 128]) + varint(n) if n else bytes([low])


def field(number, value):
    if isinstance(value, list | tuple):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, int | np.integer):
        return varint(number << 3) + varint(int(value))
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def attribute(name, value):
    number, code = {float: (2, 1), int: (3, 2), str: (4, 3), list: (8, 7)}[type(value)]
    return field(1, name) + field(number, value) + field(20, code)


def kind(dtype, shape):
    axes = [field(2 if isinstance(axis, str) else 1, axis) for axis in shape]
    return field(2, field(1, field(1, CODES[dtype]) + field(2, field(1, axes))))


class Model:
    def __init__(self, opset=17):
        self.opset, self.inputs, self.nodes, self.weights = opset, [], [], {}

    def input(self, name, dtype, shape):
        self.inputs.append(field(1, name) + kind(dtype, shape))
        return name

    def __call__(self, operator, *inputs, name="", results=1, domain="", **attributes):
        """Adds a node. An input is a name, or an array or list that becomes an initialiser."""
        names = [self.stored(value) for value in inputs]
        outputs = [f"v{len(self.nodes)}.{nth}" for nth in range(results)]
        encoded = [attribute(*pair) for pair in attributes.items()]
        parts = [(1, names), (2, outputs), (3, name), (4, operator), (5, encoded), (7, domain)]
        self.nodes.append(b"".join(field(*part) for part in parts))
        return outputs[0] if results == 1 else outputs

    def stored(self, value):
        if isinstance(value, str):
            return value
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(value)
        return name

    def save(self, path, data=None, shape=None, **outputs):
        """With `data`, a path from the model's folder, the larger weights go there.
        A `shape` is declared for every output."""
        nodes, tensors, beside = list(self.nodes), [], b""
        for name, value in outputs.items():
            nodes.append(field(1, value) + field(2, name) + field(4, "Identity"))
        for name, array in self.weights.items():
            tensor = field(1, array.shape) + field(2, CODES[array.dtype.name]) + field(8, name)
            if data and array.size > 16:
                place = {"location": data, "offset": len(beside), "length": array.nbytes}
                entries = [field(1, key) + field(2, str(value)) for key, value in place.items()]
                tensors.append(tensor + field(13, entries) + field(14, 1))
                beside += array.tobytes()
            else:
                tensors.append(tensor + field(9, array.tobytes()))
        results = [field(1, name) + (kind("float32", shape) if shape else b"") for name in outputs]
        graph = field(1, nodes) + field(5, tensors) + field(11, self.inputs) + field(12, results)
        path = Path(path)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(field(1, 9) + field(7, graph) + field(8, field(2, self.opset)))
        if data:
            (path.parent / data).write_bytes(beside)
