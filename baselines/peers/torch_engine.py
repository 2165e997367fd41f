"""PyTorch as an engine. Its f32 is true f32.

    bench world-model --engines blas,opencl,torch-cpu,torch-gpu

On the CPU its threads are swept. On CUDA, eager calls and a graph of the whole call, copies
included, are both timed. On a Mac the GPU is reached through MPS.
"""

import argparse
import json
import platform
import time
from collections.abc import Callable

import torch
from torch import Tensor

from torch_program import Compiled
from worker import Array, Json, Session, Worker, stored, sysctl, thread_ladder, widened

# glibc would hand each large tensor back to the system, and every call would fault its pages in.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}

# The setting under which pictures have their channels first, as cuDNN may prefer.
PLANAR = "channels_first"

PACKED = ("int8", "int4", "ternary")
GPU_FORMATS = {**widened(*PACKED), "f16": "f16 at --precision f16 without state, else widened"}


def arithmetic(program: Json, device: torch.device) -> torch.dtype:
    """Most CPUs have no products of halves, and an optimiser's moments would not fit them."""
    if program.get("precision") == "f16" and device.type != "cpu" and not program["updates"]:
        return torch.float16
    return torch.float64 if program.get("precision") == "f64" else torch.float32


class TorchSession(Session):
    def __init__(
        self,
        program: Json,
        residents: list[Array],
        device: torch.device,
        pinned: bool,
        schedule: Json,
    ) -> None:
        copies = [torch.from_numpy(array).to(device, copy=True) for array in residents]
        planar = PLANAR in schedule.get("settings", {})
        compiled = Compiled(program, copies, device, arithmetic(program, device), planar)
        self.compiled = compiled
        states = [compiled.values[state] for state, _ in compiled.updates]
        self.states = [(state, state.clone()) for state in states]
        self.square = torch.ones(256, 256, device=device)

        def hosted(value: int, port: Json | None = None) -> Tensor:
            node = program["nodes"][value]
            dtype = getattr(torch, stored(program, node, port).__name__)
            return torch.zeros(node["shape"], dtype=dtype, pin_memory=pinned)

        self.host_inputs = [hosted(value) for value in compiled.fresh]
        self.host_outputs = [hosted(port["value"], port) for port in program["outputs"]]
        self.inputs = [tensor.numpy() for tensor in self.host_inputs]
        self.outputs = [tensor.numpy() for tensor in self.host_outputs]

    def reset(self) -> None:
        for state, first in self.states:
            state.copy_(first)


class OnCpu(TorchSession):
    def __init__(self, program: Json, residents: list[Array], schedule: Json) -> None:
        super().__init__(program, residents, torch.device("cpu"), False, schedule)
        compiled = self.compiled
        outs = zip(compiled.outputs, self.host_outputs, strict=True)
        self.outs = {value: host for value, host in outs if host.dtype in compiled.dtypes.values()}

    def call(self) -> None:
        results = self.compiled.run(self.host_inputs, self.outs)
        for host, result in zip(self.host_outputs, results, strict=True):
            if result.data_ptr() != host.data_ptr():
                host.copy_(result)

    def exercise(self) -> None:
        torch.mm(self.square, self.square)


class OnGpu(TorchSession):
    def __init__(
        self,
        program: Json,
        residents: list[Array],
        device: torch.device,
        pinned: bool,
        schedule: Json,
    ) -> None:
        super().__init__(program, residents, device, pinned, schedule)
        self.pinned = pinned
        self.wait = torch.mps.synchronize
        if device.type == "cuda":
            self.wait = torch.cuda.current_stream().synchronize
        self.on_device = [host.to(device) for host in self.host_inputs]
        self.results: list[Tensor] = []
        self.phases: list[Callable[[], None]] = [self.upload, self.compute, self.read_back]
        self.whole = self.phases

    def capture(self) -> None:
        """A graph of the whole call, and one of its kernels alone, for profiling. A graph cannot
        hold a copy of pageable memory."""
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        # Libraries choose their kernels and take their workspaces on first use.
        with torch.cuda.stream(side):
            self.compute()
        side.synchronize()
        whole = self.graph(self.phases, side) if self.pinned else None
        self.kept = self.results
        self.phases = [self.upload, self.graph([self.compute], side), self.read_back]
        self.whole = [whole] if whole else self.phases
        self.reset()

    @staticmethod
    def graph(steps: list[Callable[[], None]], stream: "torch.cuda.Stream") -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would also collect garbage, which takes a good part of a second.
        with torch.cuda.stream(stream):
            graph.capture_begin()
            for step in steps:
                step()
            graph.capture_end()
        replay: Callable[[], None] = graph.replay
        return replay

    def upload(self) -> None:
        for tensor, host in zip(self.on_device, self.host_inputs, strict=True):
            tensor.copy_(host, non_blocking=self.pinned)

    def compute(self) -> None:
        self.results = self.compiled.run(self.on_device, {})

    def read_back(self) -> None:
        for host, result in zip(self.host_outputs, self.results, strict=True):
            host.copy_(result, non_blocking=self.pinned)

    def call(self) -> None:
        for step in self.whole:
            step()
        self.wait()

    def exercise(self) -> None:
        torch.mm(self.square, self.square).cpu()


class CpuWorker(Worker):
    def identity(self) -> Json:
        formats = widened("f16", *PACKED)
        return {"library": f"PyTorch {torch.__version__}", "formats": formats}

    def schedules(self, program: Json) -> list[Json]:
        return [{"threads": threads, "environment": KEEP_MEMORY} for threads in thread_ladder()]

    def open(self, program: Json, residents: list[Array], schedule: Json) -> Session:
        torch.set_num_threads(schedule.get("threads") or torch.get_num_threads())
        return OnCpu(program, residents, schedule)


class MpsWorker(Worker):
    def identity(self) -> Json:
        # Its tensors are not pinned, whatever `--host-memory` asks for.
        name = sysctl("machdep.cpu.brand_string")
        device = {"name": name, "kind": "gpu", "host_memory": "pageable"}
        unified = platform.machine() == "arm64"
        library = f"PyTorch {torch.__version__}, MPS"
        return {
            "library": library,
            "role": "device",
            "device": {**device, "unified_memory": unified},
            "formats": {name: words for name, words in GPU_FORMATS.items() if name != "f64"},
        }

    def open(self, program: Json, residents: list[Array], schedule: Json) -> Session:
        return OnGpu(program, residents, torch.device("mps"), False, schedule)


class CudaWorker(Worker):
    def __init__(self, index: int, host_memory: str) -> None:
        super().__init__()
        self.device, self.host_memory = torch.device("cuda", index), host_memory
        start = time.perf_counter_ns()
        torch.cuda.set_device(self.device)
        torch.cuda.synchronize()
        self.startup_ns = time.perf_counter_ns() - start
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        self.events = [torch.cuda.Event(enable_timing=True) for _ in range(4)]

    def identity(self) -> Json:
        name = torch.cuda.get_device_name(self.device)
        return {
            "library": f"PyTorch {torch.__version__}, CUDA {torch.version.cuda}, TF32 off",
            "role": "device",
            "device": {"name": name, "kind": "gpu", "host_memory": self.host_memory},
            "formats": GPU_FORMATS,
        }

    def schedules(self, program: Json) -> list[Json]:
        # A graph cannot wait for the counts that a gathered product needs.
        waits = any(node["op"]["kind"] == "gather_matmul" for node in program["nodes"])
        if waits:
            return [{}]
        convolves = any(node["op"]["kind"] == "windows" for node in program["nodes"])
        planar = [{"settings": {"graph": 1, PLANAR: 1}}] if convolves else []
        return [{"settings": {"graph": 1}}, *planar, {}]

    def open(self, program: Json, residents: list[Array], schedule: Json) -> Session:
        session = OnGpu(program, residents, self.device, self.host_memory == "pinned", schedule)
        if schedule.get("settings", {}).get("graph"):
            session.capture()
        session.wait()
        return session

    def fence(self, amount: int) -> Json:
        ns, [ticks] = self.profile([lambda: torch.cuda._sleep(10_000 * amount)])
        return {"host_ns": ns, "ticks": ticks}

    def timed_call(self, session: Session, profiled: bool) -> Json:
        if not (profiled and isinstance(session, OnGpu)):
            return super().timed_call(session, profiled)
        ns, ticks = self.profile(session.phases)
        return {"ns": ns, "ticks": dict(zip(("upload", "kernel", "readback"), ticks, strict=True))}

    def profile(self, steps: list[Callable[[], None]]) -> tuple[int, list[int]]:
        """The host's nanoseconds for all the steps, and the device's for each."""
        start = time.perf_counter_ns()
        self.events[0].record()
        for step, event in zip(steps, self.events[1:], strict=False):
            step()
            event.record()
        self.events[len(steps)].synchronize()
        ns = time.perf_counter_ns() - start
        pairs = zip(self.events[: len(steps)], self.events[1:], strict=False)
        return ns, [round(before.elapsed_time(after) * 1e6) for before, after in pairs]


def gpu_worker(card: str | None, host_memory: str) -> Worker | None:
    names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    if card in names or (names and card is None):
        return CudaWorker(names.index(card) if card else 0, host_memory)
    return MpsWorker() if torch.backends.mps.is_available() else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", choices=("cpu", "gpu"))
    parser.add_argument("--host-memory", choices=("pinned", "pageable"), default="pinned")
    parser.add_argument("--card", help="the GPU's name [default: the first]")
    given = parser.parse_args()
    worker = CpuWorker() if given.side == "cpu" else gpu_worker(given.card, given.host_memory)
    if worker is None:
        message = f"PyTorch {torch.__version__} cannot reach {given.card or 'any GPU'}"
        print(json.dumps({"reply": "error", "message": message}))
        return
    with torch.inference_mode():
        worker.serve()


if __name__ == "__main__":
    main()
