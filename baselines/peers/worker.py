"""The worker's end of Overtake's protocol (docs/protocol.md), for engines written in Python."""

import gc
import json
import mmap
import os
import queue
import sys
import threading
import time
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

PROTOCOL = 1
POISON = 0x7FF77FF7
DTYPES: dict[str, type[np.generic]] = {"float": np.float32, "int": np.int64}
OPERAND_FIELDS = ("of", "left", "right", "mask", "then", "otherwise", "table", "ids")

Json = dict[str, Any]
Array = NDArray[Any]


def operands(op: Json) -> list[int]:
    return [op[field] for field in OPERAND_FIELDS if field in op] + list(op.get("parts", []))


def thread_ladder() -> list[int]:
    """The powers of two below the threads that this process may use, and that number."""
    affinity = getattr(os, "sched_getaffinity", None)
    usable = len(affinity(0)) if affinity else os.cpu_count() or 1
    return sorted({min(usable, 1 << power) for power in range(usable.bit_length() + 1)})


class Session(ABC):
    """One program with its residents in place. `inputs` and `outputs` are its own buffers."""

    inputs: list[Array]
    outputs: list[Array]

    @abstractmethod
    def call(self) -> None:
        """Returns once every output is in host memory."""

    @abstractmethod
    def reset(self) -> None:
        """Returns state to its first contents."""

    def exercise(self) -> None:  # noqa: B027
        """A moment's work that is no call, repeated to raise clocks and wake threads."""


class Worker(ABC):
    """Subclass it for an engine, and call `serve`."""

    session: Session | None = None
    # What reaching the device took, which counts towards setup.
    startup_ns = 0

    def __init__(self) -> None:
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
        start = time.perf_counter_ns()
        session.call()
        return {"ns": max(1, time.perf_counter_ns() - start)}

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
            try:
                reply = self._answer(json.loads(requests.get()))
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
                return {"reply": "ran", "series": self._block(request)}
            case "close":
                self.session = None
                gc.collect()
                return {"reply": "closed"}
            case unknown:
                raise ValueError(f"unknown request {unknown}")

    def _open(self, request: Json) -> int:
        program, file = request["program"], _mapped(request["residents"]["path"])
        bound = [n for n in program["nodes"] if n["op"].get("role") in ("resident", "state")]
        residents: list[Array] = [
            np.ndarray(node["shape"], DTYPES[node["dtype"]], file, offset)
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
        def stored(slot: int, offset: int, like: Array) -> Array:
            file = self._slots[slots["path"]]
            return np.ndarray(like.shape, like.dtype, file, slot * slots["stride"] + offset)

        session.reset()
        calls: list[Json] = []
        spent = 0
        for slot in range(series["first"], series["first"] + series["most"]):
            if len(calls) >= series["least"] and spent >= series["limit_ns"]:
                break
            for output in session.outputs:
                output.reshape(-1).view(np.uint32).fill(POISON)
            for own, offset in zip(session.inputs, slots["inputs"], strict=True):
                np.copyto(own, stored(slot, offset, own))
            calls.append(self.timed_call(session, series["profiled"]))
            spent += calls[-1]["ns"]
            for own, offset in zip(session.outputs, slots["outputs"], strict=True):
                np.copyto(stored(slot, offset, own), own)
        return calls


def _mapped(path: str) -> mmap.mmap:
    with open(path, "r+b") as file:
        return mmap.mmap(file.fileno(), 0)
