"""ONNX Runtime on the CPU. It runs the user's own file, not the array program made from it,
so its answers test that translation too. Its threads are swept.

    bench model.onnx --engines blas,opencl,onnxruntime
"""

import os
from functools import partial

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

from worker import NARROW_INTS, Array, Json, Session, Worker, stored, thread_ladder

MODEL_VARIABLE = "OVERTAKE_MODEL_FILE"
ERRORS_ONLY = 3
REALS = {"float16": "f16", "float": "f32", "double": "f64"}


def element(declared: str) -> str:
    return declared.removeprefix("tensor(").removesuffix(")")


def dtype(declared: str) -> np.dtype[np.generic]:
    name = element(declared)
    return np.dtype("float32" if name == "float" else name)


class RuntimeSession(Session):
    """Inputs and outputs are bound once. One of a type that programs lack, such as int16, is
    converted within the call. A resident cache is bound to an array of its own, and what replaces
    it is left to ONNX Runtime."""

    def __init__(
        self, program: Json, residents: list[Array], model: onnxruntime.InferenceSession
    ) -> None:
        self.model, self.binding = model, model.io_binding()
        self.before: list[partial[None]] = []
        self.after: list[partial[None]] = []
        self.types = {port.name: port.type for port in model.get_inputs() + model.get_outputs()}
        require_precision(program, list(self.types.values()))
        nodes = program["nodes"]
        fresh = [node for node in nodes if node["op"].get("role") == "fresh"]
        self.inputs = [np.zeros(node["shape"], stored(program, node)) for node in fresh]
        given = {node["op"]["name"]: x for node, x in zip(fresh, self.inputs, strict=True)}
        names = [node["op"]["name"] for node in nodes if node["op"].get("role") == "resident"]
        kept = zip(names, residents, strict=True)
        given |= {name: array.copy() for name, array in kept if name in self.types}
        self.given = with_empty_caches(given, model)
        for name, array in self.given.items():
            self.bind(name, array, is_input=True)

        ports = {port["name"]: (nodes[port["value"]], port) for port in program["outputs"]}
        self.outputs = [
            np.zeros(n["shape"], stored(program, n, port)) for n, port in ports.values()
        ]
        # ONNX Runtime makes a classifier's maps itself.
        self.has_maps = not all(self.types[name].startswith("tensor") for name in ports)
        for name, array in zip(ports, self.outputs, strict=True):
            if not self.has_maps:
                self.bind(name, array, is_input=False)
        for port in model.get_outputs():
            if port.name not in ports:
                self.binding.bind_output(port.name)

    def bind(self, name: str, shared: Array, is_input: bool) -> None:
        wanted = dtype(self.types[name])
        is_truth = wanted == np.bool_ and shared.itemsize == 1
        buffer = shared if is_truth else shared.astype(wanted, copy=False)
        bind = self.binding.bind_input if is_input else self.binding.bind_output
        bind(name, "cpu", 0, wanted, buffer.shape, buffer.ctypes.data)
        if buffer is not shared and is_input:
            self.before.append(partial(np.copyto, buffer, shared, "unsafe"))
        elif buffer is not shared:
            self.after.append(partial(np.copyto, shared, buffer, "unsafe"))

    def call(self) -> None:
        for step in self.before:
            step()
        if self.has_maps:
            return self.call_unbound()
        self.model.run_with_iobinding(self.binding)
        for step in self.after:
            step()

    def call_unbound(self) -> None:
        for array, result in zip(self.outputs, self.model.run(None, self.given), strict=True):
            array[...] = [[*row.values()] for row in result] if isinstance(result, list) else result

    def reset(self) -> None:
        """A model has no state."""


def with_empty_caches(
    given: dict[str, Array], model: onnxruntime.InferenceSession
) -> dict[str, Array]:
    """A program has no input for a cache of no tokens, nor for the switch that says so."""
    lengths = {
        dimension: length
        for port in model.get_inputs()
        if port.name in given
        for dimension, length in zip(port.shape, given[port.name].shape, strict=True)
    }
    lacking = [port for port in model.get_inputs() if port.name not in given]
    reads_cache = all(port.type == "tensor(bool)" for port in lacking)
    for port in lacking:
        shape = [n if isinstance(n, int) else lengths.get(n, 0) for n in port.shape]
        given[port.name] = np.full(shape, reads_cache, dtype(port.type))
    return given


def require_precision(program: Json, types: list[str]) -> None:
    wanted = {program.get("precision", "f32")}
    wanted |= {"f16" for node in program["nodes"] if node["op"].get("function") == "to_half"}
    formats = {REALS[name] for name in map(element, types) if name in REALS}
    if formats and not wanted & formats:
        raise ValueError(f"ONNX Runtime runs this file in {min(formats)}; leave out --precision")


class RuntimeWorker(Worker):
    def identity(self) -> Json:
        formats = {name: name for name in ("f64", *NARROW_INTS)}
        formats |= {name: f"{name} as the file has it" for name in ("f16", "int8")}
        library = f"ONNX Runtime {onnxruntime.__version__}"
        return {"library": library, "formats": formats}

    def schedules(self, program: Json) -> list[Json]:
        return [{"threads": threads} for threads in thread_ladder()]

    def host_bytes(self, program: Json) -> int:
        """The residents twice, as read and as packed, and a few of the largest other array."""
        sizes: dict[bool, list[int]] = {True: [], False: [0]}
        for node in program["nodes"]:
            if node["op"]["kind"] not in ("broadcast", "reshape", "slice", "transpose", "windows"):
                size = int(np.prod(node["shape"])) * np.dtype(stored(program, node)).itemsize
                sizes[node["op"].get("role") == "resident"].append(size)
        return 2 * sum(sizes[True]) + 8 * max(sizes[False])

    def open(self, program: Json, residents: list[Array], schedule: Json) -> Session:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = schedule.get("threads", 0)
        options.log_severity_level = ERRORS_ONLY
        if program.get("unfused"):
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        providers = ["CPUExecutionProvider"]
        model = onnxruntime.InferenceSession(os.environ[MODEL_VARIABLE], options, providers)
        return RuntimeSession(program, residents, model)


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    RuntimeWorker().serve()
