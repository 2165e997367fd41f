"""Each operation of an array program, as MLX calls."""

from collections.abc import Callable
from functools import partial
from math import prod

import mlx.core as mx
import numpy as np

from worker import Array, Json

Function = Callable[..., mx.array]

ELEMENTWISE: dict[str, Function] = {
    **{n: getattr(mx, n) for n in ("abs", "exp", "log", "sqrt", "tanh", "sigmoid", "erf", "floor")},
    "sin": mx.sin,
    "cos": mx.cos,
    "atan": mx.arctan,
    "neg": mx.negative,
    "to_half": lambda of: of.astype(mx.float16).astype(of.dtype),
    "add": mx.add,
    "sub": mx.subtract,
    "mul": mx.multiply,
    "div": mx.divide,
    "max": mx.maximum,
    "min": mx.minimum,
    "less": mx.less,
    "less_equal": mx.less_equal,
    "equal": mx.equal,
}
REDUCTIONS: dict[str, Function] = {"sum": mx.sum, "max": mx.max, "arg_max": mx.argmax}

# The weights that share a scale in MLX's quantised format.
GROUP = 128


def operation(op: Json, dtype: mx.Dtype) -> Function:
    """It takes the operands. Its result may still need converting to `dtype`."""
    function = op.get("function", "")
    match op["kind"]:
        case "constant":
            [number] = op["value"].values()
            return partial(mx.array, number, dtype)
        case "iota":
            return partial(mx.arange, op["length"], dtype=dtype)
        case "broadcast":
            return lambda of: mx.broadcast_to(of, op["shape"])
        case "reshape":
            return lambda of: of.reshape(op["shape"])
        case "transpose":
            return lambda of: mx.transpose(of, op["axes"])
        case "slice":
            stop = op["start"] + (op["length"] - 1) * op["step"] + 1
            index = (*[slice(None)] * op["axis"], slice(op["start"], stop, op["step"]))
            return lambda of: of[index]
        case "windows":
            return partial(windows, op["axis"], op["size"], op["step"])
        case "concat":
            return lambda *parts: mx.concatenate(list(parts), op["axis"])
        case "gather":
            return lambda table, ids: mx.take(table, mx.clip(ids, 0, table.shape[0] - 1), axis=0)
        case "scatter":
            return partial(scatter, op["combine"])
        case "gather_matmul":
            return gather_matmul
        case "select":
            return lambda mask, a, b: mx.where(mask != 0, a, b)
        case "matmul":
            return lambda left, right: left @ right
        case "reduce":
            return partial(reduced, REDUCTIONS[function], op["axis"])
        case _ if function == "sigmoid" and dtype == mx.float16:
            # Its exponential would overflow a half.
            return lambda of: mx.sigmoid(of.astype(mx.float32))
        case _ if function in ("to_float", "to_int"):
            return lambda of: of
        case _ if function in ("div", "mod") and dtype == mx.int64:
            return partial(floored, function)
    return ELEMENTWISE[function]


def windows(axis: int, size: int, step: int, of: mx.array) -> mx.array:
    shape = list(of.shape)
    strides = [prod(shape[after + 1 :]) for after in range(len(shape))]
    shape[axis : axis + 1] = [(shape[axis] - size) // step + 1, size]
    strides.insert(axis, step * strides[axis])
    return mx.as_strided(of, shape, strides)


def scatter(combine: str, table: mx.array, ids: mx.array, rows: mx.array) -> mx.array:
    ids = mx.clip(ids, 0, table.shape[0] - 1).reshape(-1)
    rows = rows.reshape(ids.size, *table.shape[1:])
    if combine == "add":
        return (
            table.astype(mx.float32 if table.dtype == mx.float16 else table.dtype).at[ids].add(rows)
        )
    # Of rows with one id, an assignment may keep any. So the last is looked up.
    lasts = mx.full(table.shape[0], -1).at[ids].maximum(mx.arange(ids.size))
    is_replaced = (lasts >= 0).reshape(-1, *[1] * (table.ndim - 1))
    return mx.where(is_replaced, rows[mx.maximum(lasts, 0)], table)


def gather_matmul(left: mx.array, right: mx.array, ids: mx.array) -> mx.array:
    """The rows are sorted by their matrix first, as MLX's own language models do."""
    chosen = mx.clip(ids, 0, right.shape[0] - 1).reshape(-1).astype(mx.uint32)
    order = mx.argsort(chosen)
    rows = left.reshape(ids.size, 1, -1)[order]
    if mx.default_device() == mx.gpu or left.dtype == mx.float32:
        products = mx.gather_mm(rows, right, rhs_indices=chosen[order], sorted_indices=True)
    else:
        # On a CPU, `gather_mm` takes only f32.
        products = rows @ right[chosen[order]]
    return products[mx.argsort(order)].reshape(*ids.shape, -1)


def reduced(reduction: Function, axis: int, of: mx.array) -> mx.array:
    """MLX would add halves up in halves."""
    is_narrow_sum = reduction is mx.sum and of.dtype == mx.float16
    return reduction(of.astype(mx.float32) if is_narrow_sum else of, axis=axis, keepdims=True)


def floored(function: str, a: mx.array, b: mx.array) -> mx.array:
    """A divisor of zero gives 0."""
    divisor = mx.where(b == 0, 1, b)
    rest = mx.remainder(a, divisor)
    return mx.where(b == 0, 0, rest if function == "mod" else (a - rest) // divisor)


def best_ids(k: int, is_stable: bool, scores: mx.array) -> mx.array:
    if is_stable:
        return mx.argsort(-scores)[..., :k]
    ids = mx.argpartition(-scores, k - 1)[..., :k]
    return mx.take_along_axis(ids, mx.argsort(-mx.take_along_axis(scores, ids, -1)), -1)


def quantised_product(weights: Array, bits: int) -> Function:
    """Multiplies by the transpose of these small integers, which stay packed. MLX stores them
    without a sign, so each group's bias takes the offset back."""
    offset = 1 << (bits - 1)
    padding = -weights.shape[1] % GROUP
    fields = np.pad(weights, [(0, 0), (0, padding)]).view(np.uint8) + np.uint8(offset)
    shifted = fields.reshape(len(weights), -1, 8 // bits) << np.arange(0, 8, bits, dtype=np.uint8)
    words = mx.array(shifted.sum(axis=-1, dtype=np.uint8).view(np.uint32))
    scales = mx.ones((len(weights), fields.shape[1] // GROUP))
    biases = scales * -offset
    mx.eval(words, scales, biases)

    def product(x: mx.array) -> mx.array:
        x = x.astype(mx.float32)
        padded = mx.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, padding)]) if padding else x
        return mx.quantized_matmul(padded, words, scales, biases, group_size=GROUP, bits=bits)

    return product
