"""The worker's end of Overtake's protocol (docs/protocol.md), for engines written in Python."""

import gc
import json
import mmap
import os
import platform
import queue
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import blocks

PROTOCOL = 1
POISON = 0x7FF7
DTYPES: dict[str, type[np.generic]] = {"float": np.float32, "int": np.int64}
PRECISIONS: dict[str, type[np.generic]] = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
# The narrow integers of inputs and outputs. A truth is a byte, which poison may fill too.
NARROW_INTS: dict[str, type[np.generic]] = {
    "u8": np.uint8,
    "i8": np.int8,
    "i32": np.int32,
    "bool": np.uint8,
}
OWN_TYPES: dict[str, type[np.generic]] = {"half": np.float16, "int8": np.int8, **NARROW_INTS}
# Each packed format's bits, and what is added to its numbers.
PACKED = {"int4": (4, 8), "ternary": (2, 1)}
OPERAND_FIELDS = ("of", "left", "right", "mask", "then", "otherwise", "table", "ids", "rows")

Json = dict[str, Any]
Array = NDArray[Any]


def operands(op: Json) -> list[int]:
    return [op[field] for field in OPERAND_FIELDS if field in op] + list(op.get("parts", []))


def wide(program: Json) -> type[np.generic]:
    """The type of its arithmetic, and of its state."""
    return np.float64 if program.get("precision") == "f64" else np.float32


def stored(program: Json, node: Json, port: Json | None = None) -> type[np.generic]:
    """The type of an input; or with the `port` that names it, of an output."""
    usual = np.int64 if node["dtype"] == "int" else PRECISIONS[program.get("precision", "f32")]
    return OWN_TYPES.get((port or node["op"]).get("dtype", ""), usual)


def widened(*types: str) -> dict[str, str]:
    """An identity's `formats`, for an engine that converts these types before any arithmetic."""
    exact = {name: name for name in ("f64", *NARROW_INTS)}
    return {
        **exact,
        **{name: f"{name} widened for arithmetic" for name in (*types, *blocks.FORMATS)},
    }


def resident(program: Json, node: Json, file: mmap.mmap, offset: int) -> Array:
    """A view of the file; or of weights that NumPy has no type for, an unpacked copy."""
    shape, dtype = node["shape"], node["op"]["dtype"]
    if dtype in PACKED:
        (bits, added), count = PACKED[dtype], int(np.prod(shape))
        packed: Array = np.ndarray((-(-count * bits // 8), 1), np.uint8, file, offset)
        fields = packed >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
        unpacked: Array = fields.reshape(-1)[:count].astype(np.int8) - added
        return unpacked.reshape(shape)
    if dtype in blocks.FORMATS:
        weights, size, widen = blocks.FORMATS[dtype]
        rows = int(np.prod(shape)) // weights
        return widen(np.ndarray((rows, size), np.uint8, file, offset)).reshape(shape)
    is_wide = dtype == "float" and node["op"]["role"] == "state"
    return np.ndarray(shape, wide(program) if is_wide else stored(program, node), file, offset)


@cache
def sysctl(name: str) -> str:
    """A fact about a Mac; empty on any other machine."""
    asked = ["/usr/sbin/sysctl", "-n", name]
    if platform.system() != "Darwin":
        return ""
    return subprocess.run(asked, capture_output=True, text=True, check=False).stdout.strip()


def thread_ladder() -> list[int]:
    """The powers of two, a Mac's performance cores, and all the threads that may be used."""
    affinity = getattr(os, "sched_getaffinity", None)
    usable = len(affinity(0)) if affinity else os.cpu_count() or 1
    usable = min(usable, int(os.environ.get("OVERTAKE_THREADS", usable)))
    counts = [1 << power for power in range(usable.bit_length() + 1)]
    counts += map(int, sysctl("hw.perflevel0.physicalcpu").split())
    return sorted({min(usable, count) for count in counts})


def timed(work: Callable[[], None]) -> int:
    """Its nanoseconds, which are at least 1."""
    start = time.perf_counter_ns()
    work()
    return max(1, time.perf_counter_ns() - start)


class Session(ABC):
    """One program with its residents in place. `inputs` and `outputs` are its own buffers."""

    inputs: list[Array]
    outputs: list[Array]
    # Whether it has a `split_call` of its own.
    splits_calls = False

    @abstractmethod
    def call(self) -> None:
        """Returns once every output is in host memory."""

    @abstractmethod
    def reset(self) -> None:
        """Returns state to its first contents."""

    def split_call(self) -> list[int]:
        """A call in parts, for an engine that declares `splits_calls`: the nanoseconds of its
        upload, its kernels, its readback, and a launch alone. Each part includes a launch."""
        raise NotImplementedError

    def poison(self) -> None:
        """Spoils the last call's outputs, so that they cannot pass for the next one's."""
        for output in self.outputs:
            unit = np.uint16 if output.itemsize > 1 else np.uint8
            output.reshape(-1).view(unit).fill(POISON & np.iinfo(unit).max)

    def exercise(self) -> None:  # noqa: B027
        """A moment's work that is no call, repeated to raise clocks and wake threads."""


class Worker(ABC):
    """Subclass it for an engine, and call `serve`."""

    session: Session | None = None
    # What reaching the device took, which counts towards setup.
    startup_ns = 0

    def __init__(self) -> None:
        self._received_ns = 0
        self._inside_ns = 0
        self._slots: dict[str, mmap.mmap] = {}

    @abstractmethod
    def identity(self) -> Json: ...

    @abstractmethod
    def open(self, program: Json, residents: list[Array], schedule: Json) -> Session:
        """`residents` are views of a shared file: copy what the session keeps."""

    def schedules(self, program: Json) -> list[Json]:
        return [{}]

    def host_bytes(self, program: Json) -> int:
        """Every value held at once, at eight bytes an element."""
        return sum(8 * int(np.prod(node["shape"])) for node in program["nodes"])

    def fence(self, amount: int) -> Json:
        """An engine with a device timer runs work in proportion to `amount` here."""
        return {"host_ns": 0, "ticks": None}

    def timed_call(self, session: Session, profiled: bool) -> Json:
        return {"ns": timed(session.call)}

    def timed_split_call(self, session: Session) -> Json:
        start = time.perf_counter_ns()
        split = session.split_call()
        return {"ns": max(1, time.perf_counter_ns() - start), "split": split}

    def serve(self) -> None:
        requests: queue.SimpleQueue[str] = queue.SimpleQueue()

        def listen() -> None:
            for line in sys.stdin:
                requests.put(line)
            # The parent has gone. This ends the process even in the middle of a call.
            os._exit(0)

        threading.Thread(target=listen, daemon=True).start()
        # A collection would stall a timed call, and one that frees an old CUDA graph breaks the
        # capture of a new one. So there is one after each session, of what the sessions made.
        gc.freeze()
        gc.disable()
        reply: Json = {"reply": "hello", "protocol": PROTOCOL, "identity": self.identity()}
        reply["startup_ns"] = self.startup_ns
        while True:
            print("\n" + json.dumps(reply), flush=True)
            line = requests.get()
            self._received_ns = time.perf_counter_ns()
            try:
                reply = self._answer(json.loads(line))
            except Exception as error:
                reply = {"reply": "error", "message": f"{type(error).__name__}: {error}"}

    def _answer(self, request: Json) -> Json:
        match request["request"]:
            case "assess":
                return {
                    "reply": "assessed",
                    "host_bytes": self.host_bytes(request["program"]),
                    "schedules": self.schedules(request["program"]),
                }
            case "fence":
                return {"reply": "fenced", **self.fence(request["amount"])}
            case "open":
                return {"reply": "opened", "open_ns": self._open(request)}
            case "block":
                self._inside_ns = 0
                series = self._block(request)
                outside = time.perf_counter_ns() - self._received_ns - self._inside_ns
                return {"reply": "ran", "series": series, "outside_ns": outside}
            case "close":
                self.session = None
                gc.collect()
                return {"reply": "closed"}
            case unknown:
                raise ValueError(f"unknown request {unknown}")

    def _open(self, request: Json) -> int:
        program, file = request["program"], _mapped(request["residents"]["path"])
        bound = [n for n in program["nodes"] if n["op"].get("role") in ("resident", "state")]
        residents = [
            resident(program, node, file, offset)
            for node, offset in zip(bound, request["residents"]["offsets"], strict=True)
        ]
        start = time.perf_counter_ns()
        self.session = self.open(program, residents, request["schedule"])
        return time.perf_counter_ns() - start

    def _block(self, request: Json) -> list[list[Json]]:
        session, slots = self.session, request["slots"]
        if session is None:
            raise ValueError("no session is open")
        end = slots["stride"] * max(s["first"] + s["most"] for s in request["series"])
        if len(self._slots.get(slots["path"], b"")) < end:
            self._slots[slots["path"]] = _mapped(slots["path"])
        warm_until = time.perf_counter_ns() + request["exercise_ns"]
        while time.perf_counter_ns() < warm_until:
            session.exercise()
        return [self._series(session, slots, series) for series in request["series"]]

    def _series(self, session: Session, slots: Json, series: Json) -> list[Json]:
        def in_slot(slot: int, offset: int, like: Array) -> Array:
            file = self._slots[slots["path"]]
            return np.ndarray(like.shape, like.dtype, file, slot * slots["stride"] + offset)

        session.reset()
        calls: list[Json] = []
        spent = 0
        for slot in range(series["first"], series["first"] + series["most"]):
            if len(calls) >= series["least"] and spent >= series["limit_ns"]:
                break
            session.poison()
            for array, offset in zip(session.inputs, slots["inputs"], strict=True):
                np.copyto(array, in_slot(slot, offset, array))
            start = time.perf_counter_ns()
            if series.get("split") and session.splits_calls:
                calls.append(self.timed_split_call(session))
            else:
                calls.append(self.timed_call(session, series["profiled"]))
            self._inside_ns += time.perf_counter_ns() - start
            spent += calls[-1]["ns"]
            for array, offset in zip(session.outputs, slots["outputs"], strict=True):
                np.copyto(in_slot(slot, offset, array), array)
        return calls


def _mapped(path: str) -> mmap.mmap:
    with open(path, "r+b") as file:
        return mmap.mmap(file.fileno(), 0)
