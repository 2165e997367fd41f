"""Apple's MLX as a device engine: the route onto a Mac's GPU through Metal.

    bench world-model --engines blas,opencl,mlx

Without Metal it runs on MLX's CPU build, and names its device as a CPU. A call is timed both
under `mx.compile` and without, and evaluates its outputs inside the clock.
"""

import argparse
import os
import time
from importlib.metadata import version

import mlx.core as mx
import numpy as np

from mlx_program import Lowered
from worker import Array, Json, Session, Worker, stored, timed, widened

FORMATS = {
    **{name: words for name, words in widened().items() if name != "f64"},
    "f16": "f16 at --precision f16 without state, else widened",
    **{name: f"{name} in MLX's quantised products" for name in ("int8", "int4", "ternary")},
}


class MlxSession(Session):
    """The GPU shares the host's memory. If the session `lends`, the inputs and outputs are views
    of MLX's own arrays. Otherwise a call copies them in and out."""

    splits_calls = True

    def __init__(self, program: Json, residents: list[Array], compiles: bool, lends: bool) -> None:
        # An optimiser's moments would not fit halves.
        is_half = program.get("precision") == "f16" and not program["updates"]
        lowered = Lowered(program, residents, mx.float16 if is_half else mx.float32)

        def hosted(value: int, port: Json | None = None) -> Array:
            node = program["nodes"][value]
            return np.zeros(node["shape"], stored(program, node, port))

        self.inputs = [hosted(value) for value in lowered.fresh]
        self.outputs = [hosted(port["value"], port) for port in program["outputs"]]
        types = [getattr(mx, output.dtype.name) for output in self.outputs]

        def run(inputs: list[mx.array], states: list[mx.array]) -> list[list[mx.array]]:
            outputs, after = lowered.run(inputs, states)
            typed = [output.astype(dtype) for output, dtype in zip(outputs, types, strict=True)]
            return [[mx.contiguous(output) for output in typed], after]

        self.run = mx.compile(run) if compiles else run
        self.lends = lends
        # A new state may be a view of an input, which the next call's would then overwrite.
        self.lent = [mx.array(host) for host in self.inputs if lends and not lowered.updates]
        if self.lent:
            self.inputs = [np.array(array, copy=False) for array in self.lent]
        self.first_states = self.states = lowered.first_states
        self.given: list[mx.array] = []
        self.results: list[mx.array] = []
        self.one = mx.array([1.0])
        self.square = mx.ones((256, 256))

    def call(self) -> None:
        self.upload()
        self.compute()
        self.read_back()

    def split_call(self) -> list[int]:
        launch = timed(lambda: mx.eval(-self.one))
        upload, kernel, readback = map(timed, (self.upload, self.compute, self.read_back))
        return [upload + launch, kernel, readback + launch, launch]

    def upload(self) -> None:
        self.given = self.lent or [mx.array(host) for host in self.inputs]

    def compute(self) -> None:
        self.results, self.states = self.run(self.given, self.states)
        mx.eval(self.results, self.states)

    def read_back(self) -> None:
        views = [np.array(result, copy=False) for result in self.results]
        if self.lends:
            self.outputs = views
            return
        for host, view in zip(self.outputs, views, strict=True):
            np.copyto(host, view)

    def poison(self) -> None:
        """Lent outputs are new arrays in each call, and the last may be views of a resident."""
        if not self.lends:
            super().poison()

    def reset(self) -> None:
        self.states = self.first_states

    def exercise(self) -> None:
        mx.eval(self.square @ self.square)


class MlxWorker(Worker):
    def __init__(self, host_memory: str) -> None:
        super().__init__()
        self.host_memory = host_memory
        # Where a GPU has TF32, MLX would use it for f32 products.
        os.environ["MLX_ENABLE_TF32"] = "0"
        start = time.perf_counter_ns()
        self.has_metal = mx.metal.is_available()
        mx.set_default_device(mx.Device(mx.gpu if self.has_metal else mx.cpu))
        mx.eval(mx.zeros(1) + 1)
        self.startup_ns = time.perf_counter_ns() - start

    def identity(self) -> Json:
        device = {
            "name": mx.device_info()["device_name"],
            "kind": "gpu" if self.has_metal else "cpu",
            "host_memory": self.host_memory,
            "unified_memory": True,
        }
        library = f"MLX {version('mlx')}, {'Metal' if self.has_metal else 'CPU build'}"
        abilities = {"formats": FORMATS, "splits_calls": True}
        return {"library": library, "role": "device", "device": device, **abilities}

    def schedules(self, program: Json) -> list[Json]:
        return [{}] if program.get("unfused") else [{"settings": {"compile": 1}}, {}]

    def open(self, program: Json, residents: list[Array], schedule: Json) -> Session:
        compiles = bool(schedule.get("settings", {}).get("compile"))
        return MlxSession(program, residents, compiles, self.host_memory == "pinned")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host-memory", choices=("pinned", "pageable"), default="pinned")
    MlxWorker(parser.parse_args().host_memory).serve()


if __name__ == "__main__":
    main()
