"""Runs any array program as careful NumPy would: views made once, `out=` buffers, and elementwise
steps in place. The thread count of NumPy's BLAS is swept like the `blas` engine's.

    bench world-model --engines blas,numpy
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from worker import Array, Json, Session, Worker, operands, stored, thread_ladder, wide, widened

THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "neg": np.negative,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "atan": np.arctan,
    "floor": np.floor,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "mod": np.mod,
    "max": np.maximum,
    "min": np.minimum,
    "less": np.less,
    "less_equal": np.less_equal,
    "equal": np.equal,
}
REDUCTIONS: dict[str, Callable[..., Any]] = {"sum": np.sum, "max": np.max, "arg_max": np.argmax}


def view(op: Json, of: Array) -> Array:
    """Only a reshape may turn out to be a copy."""
    match op["kind"]:
        case "broadcast":
            return np.broadcast_to(of, op["shape"])
        case "transpose":
            return of.transpose(op["axes"])
        case "reshape":
            return of.reshape(op["shape"])
    before = (slice(None),) * op["axis"]
    if op["kind"] == "slice":
        stop = op["start"] + op["length"] * op["step"]
        return of[(*before, slice(op["start"], stop, op["step"]))]
    windows = sliding_window_view(of, op["size"], op["axis"])
    return np.moveaxis(windows[(*before, slice(None, None, op["step"]))], -1, op["axis"] + 1)


def erf(of: Array, out: Array) -> list[Callable[[], Any]]:
    """NumPy has none. Without SciPy it is Python's, a number at a time."""
    try:
        return [partial(import_module("scipy.special").erf, of, out=out)]
    except ImportError:
        return [partial(np.frompyfunc(math.erf, 1, 1), of, out=out, casting="unsafe")]


def best_ids(scores: Array, out: Array) -> None:
    """Sorts only the scores that can be among the best. Equal scores come in order of position."""
    length, k = scores.shape[-1], out.shape[-1]
    # A row at a time stays in cache, where the whole matrix of positions would not.
    for row, ids in zip(scores.reshape(-1, length), out.reshape(-1, k), strict=True):
        # The best of k parts are k different scores, so none below the least of them can count.
        bar = row[: length // k * k].reshape(k, -1).max(axis=1).min()
        candidates = np.flatnonzero(~(row < bar))
        ids[:] = candidates[np.argsort(-row[candidates], kind="stable")[:k]]


def scatter(combine: str, table: Array, ids: Array, rows: Array, out: Array) -> None:
    if out is not table:
        np.copyto(out, table)
    ids = np.clip(ids, 0, len(table) - 1).reshape(-1)
    rows = rows.reshape(len(ids), *table.shape[1:])
    if combine == "add":
        np.add.at(out, ids, rows)
    else:
        chosen, from_end = np.unique(ids[::-1], return_index=True)
        out[chosen] = rows[::-1][from_end]


def gather_matmul(left: Array, right: Array, ids: Array, out: Array) -> None:
    """One product for each matrix, of the rows that chose it."""
    ids = np.clip(ids, 0, len(right) - 1).reshape(-1)
    order = np.argsort(ids, kind="stable")
    rows, products = left.reshape(len(ids), -1)[order], out.reshape(len(ids), -1)
    ends = np.cumsum(np.bincount(ids))
    for matrix, start, end in zip(right, [0, *ends], ends, strict=False):
        if start < end:
            products[order[start:end]] = rows[start:end] @ matrix


class NumpySession(Session):
    """Binds every value to a fixed array, so that a call is a flat list of NumPy calls."""

    def __init__(self, program: Json, residents: list[Array]) -> None:
        self.inputs, self.outputs = [], []
        # NumPy has no BLAS for halves, so they are converted at the border.
        self.program, self.dtypes = program, {"float": wide(program), "int": np.int64}
        self.steps: list[Callable[[], Any]] = []
        self.values: list[Array] = []
        self.computed: set[int] = set()
        self.rankings: dict[tuple[int, int], Array] = {}
        results = [entry["value"] for entry in program["outputs"] + program["updates"]]
        self.uses = Counter(results + [v for n in program["nodes"] for v in operands(n["op"])])
        unbound = iter(residents)
        for node in program["nodes"]:
            is_bound = node["op"].get("role") in ("resident", "state")
            dtype = self.dtypes[node["dtype"]]
            self.values.append(next(unbound).astype(dtype) if is_bound else self.bind(node))
        for output in program["outputs"]:
            value = self.values[output["value"]]
            dtype = stored(program, program["nodes"][output["value"]], output)
            ready = output["value"] in self.computed and value.dtype == dtype
            self.outputs.append(value if ready else self.copied(value, dtype))
        # No state changes until each new value is safe from that: one may be a view of it.
        updates = [(u["state"], self.values[u["value"]]) for u in program["updates"]]
        updates = [
            (state, new if u["value"] in self.computed else self.copied(new))
            for u, (state, new) in zip(program["updates"], updates, strict=True)
        ]
        self.steps += [partial(np.copyto, self.values[state], new) for state, new in updates]
        self.states = [(self.values[state], self.values[state].copy()) for state, _ in updates]

    def call(self) -> None:
        for step in self.steps:
            step()

    def reset(self) -> None:
        for state, first in self.states:
            np.copyto(state, first)

    def copied(self, array: Array, dtype: type[np.generic] | None = None) -> Array:
        copy: Array = np.empty(array.shape, dtype or array.dtype)
        self.steps.append(partial(np.copyto, copy, array, "unsafe"))
        return copy

    def bind(self, node: Json) -> Array:
        op, dtype = node["op"], self.dtypes[node["dtype"]]
        match op["kind"]:
            case "input":
                given: Array = np.zeros(node["shape"], stored(self.program, node))
                self.inputs.append(given)
                return given if given.dtype == dtype else self.copied(given, dtype)
            case "constant":
                return np.array(op["value"][node["dtype"]], dtype)
            case "iota":
                return np.arange(op["length"], dtype=dtype)
            case "broadcast" | "transpose" | "reshape" | "slice" | "windows":
                of = self.values[op["of"]]
                result = view(op, of)
                return result if np.may_share_memory(result, of) else view(op, self.copied(of))
            case "top_k":
                return self.top_k(op, node["shape"])
        out = self.buffer(node)
        self.steps += self.compute(op, [self.values[value] for value in operands(op)], out)
        self.computed.add(len(self.values))
        return out

    def top_k(self, op: Json, shape: list[int]) -> Array:
        """Ids and values share one search."""
        scores, search = self.values[op["of"]], (op["of"], op["k"])
        if search not in self.rankings:
            self.rankings[search] = np.empty(shape, np.int64)
            self.steps.append(partial(best_ids, scores, self.rankings[search]))
        ids = self.rankings[search]
        if op["gives"] == "ids":
            return ids
        out: Array = np.empty(shape, scores.dtype)
        self.steps.append(lambda: np.copyto(out, np.take_along_axis(scores, ids, -1)))
        return out

    def buffer(self, node: Json) -> Array:
        """An elementwise step or a scatter overwrites an operand that nothing else needs."""
        shape, dtype = tuple(node["shape"]), self.dtypes[node["dtype"]]
        kind = node["op"]["kind"]
        if kind in ("unary", "binary", "scatter"):
            for value in operands(node["op"])[: 1 if kind == "scatter" else None]:
                array = self.values[value]
                spare = value in self.computed and self.uses[value] == 1
                if spare and array.shape == shape and array.dtype == dtype:
                    return array
        return np.empty(shape, dtype)

    @staticmethod
    def compute(op: Json, given: list[Array], out: Array) -> list[Callable[[], Any]]:
        match op["kind"], op.get("function", ""):
            case "matmul", _ if given[1].ndim == 2 and given[0].flags.c_contiguous:
                # One tall product, where NumPy would make one for each leading index.
                left, tall = (array.reshape(-1, array.shape[-1]) for array in (given[0], out))
                return [partial(np.matmul, left, given[1], tall)]
            case "matmul", _:
                return [partial(np.matmul, given[0], given[1], out)]
            case "reduce", function:
                return [partial(REDUCTIONS[function], given[0], op["axis"], out=out, keepdims=True)]
            case "concat", _:
                return [partial(np.concatenate, given, op["axis"], out)]
            case "gather", _:
                return [partial(np.take, given[0], given[1], 0, out, "clip")]
            case "scatter", _:
                return [partial(scatter, op["combine"], given[0], given[1], given[2], out)]
            case "gather_matmul", _:
                return [partial(gather_matmul, given[0], given[1], given[2], out)]
            case "select", _:
                return [lambda: np.copyto(out, np.where(given[0], given[1], given[2]))]
            case _, "to_float" | "to_int":
                return [partial(np.copyto, out, given[0], "unsafe")]
            case _, "to_half":
                return [lambda: np.copyto(out, given[0].astype(np.float16))]
            case _, "sigmoid":
                one = np.ones((), out.dtype)
                return [
                    partial(np.negative, given[0], out),
                    partial(np.exp, out, out),
                    partial(np.add, out, one, out),
                    partial(np.divide, one, out, out),
                ]
            case _, "erf":
                return erf(given[0], out)
            case _, "div" if out.dtype == np.int64:
                return [partial(np.floor_divide, given[0], given[1], out)]
            case _, function:
                return [partial(FUNCTIONS[function], *given, out=out)]
        raise ValueError(f"unknown operation {op}")


class NumpyWorker(Worker):
    def identity(self) -> Json:
        formats = widened("f16", "int8", "int4", "ternary")
        return {"library": f"NumPy {np.__version__}", "formats": formats}

    def schedules(self, program: Json) -> list[Json]:
        return [
            {"threads": threads, "environment": dict.fromkeys(THREAD_VARIABLES, str(threads))}
            for threads in thread_ladder()
        ]

    def open(self, program: Json, residents: list[Array], schedule: Json) -> Session:
        return NumpySession(program, residents)


if __name__ == "__main__":
    # Overflow to infinity, as inside a sigmoid, and integer division by zero are both defined.
    np.seterr(all="ignore")
    NumpyWorker().serve()
