"""The operations that take PyTorch more than one call."""

from collections.abc import Callable

import torch
from torch import Tensor

from worker import Json

VIEWS = ("broadcast", "reshape", "transpose", "slice", "windows")


def view(op: Json) -> Callable[[Tensor], Tensor]:
    """Only a reshape may turn out to be a copy."""
    match op["kind"]:
        case "broadcast":
            return lambda of: of.expand(op["shape"])
        case "transpose":
            return lambda of: of.permute(op["axes"])
        case "reshape":
            return lambda of: of.reshape(op["shape"])
        case "slice":
            stop = op["start"] + op["length"] * op["step"]
            index = (*[slice(None)] * op["axis"], slice(op["start"], stop, op["step"]))
            return lambda of: of[index]
    return lambda of: of.unfold(op["axis"], op["size"], op["step"]).movedim(-1, op["axis"] + 1)


def stable_top_k(scores: Tensor, k: int) -> list[Tensor]:
    return [half[..., :k] for half in torch.sort(scores, dim=-1, descending=True, stable=True)]


def normed(norm: Callable[..., Tensor], row: list[int], x: Tensor, *more: Tensor) -> Tensor:
    return norm(x, row, *more)


def addmm(
    shape: list[int],
    relu: bool,
    bias: Tensor,
    x: Tensor,
    weights: Tensor,
    out: Tensor | None = None,
) -> Tensor:
    if len(shape) > 2:
        bias = bias if bias.dim() == 1 else bias.reshape(-1, shape[-1])
        flat = None if out is None else out.view(-1, shape[-1])
        return addmm([], relu, bias, x.reshape(-1, x.shape[-1]), weights, flat).view(shape)
    if relu and bias.dim() == 1 and x.is_cuda:
        # cuBLASLt then applies the ReLU within the product.
        return torch._addmm_activation(bias, x, weights, out=out)
    result = torch.addmm(bias, x, weights, out=out)
    return result.relu_() if relu else result


def gather(table: Tensor, ids: Tensor) -> Tensor:
    rows = table.index_select(0, ids.clamp(0, len(table) - 1).reshape(-1))
    return rows.view(ids.shape + table.shape[1:])


def scatter(
    combine: str, table: Tensor, ids: Tensor, rows: Tensor, out: Tensor | None = None
) -> Tensor:
    ids = ids.clamp(0, len(table) - 1).reshape(-1)
    rows = rows.reshape(len(ids), *table.shape[1:])
    if out is None:
        out = table.clone(memory_format=torch.contiguous_format)
    elif out is not table:
        out.copy_(table)
    if combine == "add":
        return out.index_add_(0, ids, rows)
    # Of rows with one id, `index_copy_` may keep any. So each is first replaced by the last.
    places = torch.arange(len(ids), device=ids.device)
    lasts = ids.new_zeros(len(table)).scatter_reduce_(0, ids, places, "amax")
    return out.index_copy_(0, ids, rows[lasts[ids]])


def gather_matmul(left: Tensor, right: Tensor, ids: Tensor) -> Tensor:
    """One product for each matrix, of the rows that chose it. The host waits for their counts."""
    chosen, order = ids.clamp(0, len(right) - 1).reshape(-1).sort()
    rows = left.reshape(len(order), -1)[order]
    products = rows.new_empty(len(order), right.shape[2])
    start = 0
    for matrix, count in enumerate(torch.bincount(chosen).tolist()):
        if count > 0:
            span = slice(start, start + count)
            torch.mm(rows[span], right[matrix], out=products[span])
        start += count
    return torch.empty_like(products).index_copy_(0, order, products).view(*ids.shape, -1)


def floored(function: str, a: Tensor, b: Tensor) -> Tensor:
    """A divisor of zero gives 0."""
    divisor = torch.where(b == 0, 1, b)
    result = a % divisor if function == "mod" else torch.div(a, divisor, rounding_mode="floor")
    return torch.where(b == 0, 0, result)
