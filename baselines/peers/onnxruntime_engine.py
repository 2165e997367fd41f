"""ONNX Runtime on the CPU. It runs the user's own file, not the array program made from it,
so its answers test that translation too. Its threads are swept.

    bench model.onnx --engines blas,opencl,onnxruntime
"""

import os
from functools import partial

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

from worker import Array, Json, Session, Worker, stored, thread_ladder

MODEL_VARIABLE = "OVERTAKE_MODEL_FILE"
ERRORS_ONLY = 3
REALS = {"float16": "f16", "float": "f32", "double": "f64"}


def element(declared: str) -> str:
    return declared.removeprefix("tensor(").removesuffix(")")


def dtype(declared: str) -> np.dtype[np.generic]:
    name = element(declared)
    return np.dtype("float32" if name == "float" else name)


class RuntimeSession(Session):
    """Inputs and outputs are bound once. One of a type that programs lack, such as int32, is
    converted within the call."""

    def __init__(self, program: Json, model: onnxruntime.InferenceSession) -> None:
        self.model, self.binding = model, model.io_binding()
        self.inputs, self.outputs = [], []
        self.before: list[partial[None]] = []
        self.after: list[partial[None]] = []
        types = {port.name: port.type for port in model.get_inputs() + model.get_outputs()}
        require_precision(program.get("precision", "f32"), list(types.values()))

        def bound(name: str, node: Json, is_input: bool) -> Array:
            shared: Array = np.zeros(node["shape"], stored(program, node))
            buffer = shared.astype(dtype(types[name]), copy=False)
            bind = self.binding.bind_input if is_input else self.binding.bind_output
            bind(name, "cpu", 0, buffer.dtype, buffer.shape, buffer.ctypes.data)
            if buffer is not shared and is_input:
                self.before.append(partial(np.copyto, buffer, shared, "unsafe"))
            elif buffer is not shared:
                self.after.append(partial(np.copyto, shared, buffer, "unsafe"))
            return shared

        for node in program["nodes"]:
            if node["op"].get("role") == "fresh":
                self.inputs.append(bound(node["op"]["name"], node, True))
        for output in program["outputs"]:
            self.outputs.append(bound(output["name"], program["nodes"][output["value"]], False))

    def call(self) -> None:
        for step in self.before:
            step()
        self.model.run_with_iobinding(self.binding)
        for step in self.after:
            step()

    def reset(self) -> None:
        """A model has no state."""


def require_precision(wanted: str, types: list[str]) -> None:
    formats = {REALS[name] for name in map(element, types) if name in REALS}
    if formats and wanted not in formats:
        raise ValueError(f"ONNX Runtime runs this file in {min(formats)}; leave out --precision")


class RuntimeWorker(Worker):
    def identity(self) -> Json:
        formats = {"f64": "f64", "f16": "f16 as the file has it"}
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
        return RuntimeSession(program, model)


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    RuntimeWorker().serve()
