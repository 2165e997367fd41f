"""Finds the convolutions and pools among a program's windows, and makes each one call of PyTorch.

A program's pictures have their channels last. Each call takes such a picture and gives one, as a
view of what PyTorch holds.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from patterns import Matcher
from torch_functions import VIEWS, view
from worker import operands

Layer = tuple[Callable[[Tensor], Tensor], int]


@dataclass
class Sweep:
    """Windows over a picture, which may be padded. Each list has an item for each axis of it."""

    picture: int
    sizes: list[int]
    strides: list[int]
    dilations: list[int]
    counts: list[int]


def visits(tensor: Tensor) -> tuple[int, list[tuple[int, int]]]:
    """Where a view starts, and the fewest lengths and strides that visit its elements in order."""
    axes: list[tuple[int, int]] = []
    for length, stride in zip(tensor.shape, tensor.stride(), strict=True):
        if length > 1 and axes and axes[-1][1] == length * stride:
            axes[-1] = (axes[-1][0] * length, stride)
        elif length > 1:
            axes.append((length, stride))
    return int(tensor.storage_offset()), axes


class Windows:
    def __init__(self, matcher: Matcher, constants: list[Any], planar: bool) -> None:
        self.matcher, self.constants, self.planar = matcher, constants, planar

    def find(self, value: int) -> Layer | None:
        """The call, and the value that it takes."""
        matcher = self.matcher
        if len(matcher.shape(value)) not in (3, 4, 5):
            return None
        bias, given = None, operands(matcher.nodes[value]["op"])
        if matcher.name(value) == "add" and matcher.uses[given[0]] == 1:
            bias = self.by_channel(given[1], value)
        inner = value if bias is None else given[0]
        layer = self.product(inner, bias) or self.depthwise(inner, bias)
        return layer or self.pool(value)

    def by_channel(self, constant: int, result: int) -> Tensor | None:
        shape, channels = self.matcher.shape(constant), self.matcher.shape(result)[-1]
        is_list = shape[-1:] == [channels] == [math.prod(shape)]
        is_fixed = constant not in self.matcher.varying
        return self.constants[constant].reshape(-1) if is_list and is_fixed else None

    def seen(self, value: int) -> tuple[int, list[Any], Tensor | None]:
        """The picture that a value is a view of, the views, and the last that is no reshape."""
        ops = []
        while self.matcher.name(value) in VIEWS:
            ops.append(self.matcher.nodes[value]["op"])
            value = ops[-1]["of"]
        while any(op["kind"] == "windows" for op in ops) and ops[-1]["kind"] != "windows":
            ops.pop()
            value = ops[-1]["of"]
        shaping = next((at for at, op in enumerate(ops) if op["kind"] != "reshape"), len(ops))
        tensor = whole = torch.empty(self.matcher.shape(value), device="meta")
        for op in reversed(ops[shaping:]):
            tensor = view(op)(tensor)
        return value, ops, tensor if tensor._base is whole or tensor is whole else None

    def windows(self, sweep: Sweep) -> Tensor | None:
        """By batch, window, place within it and channel. `None` if they leave the picture."""
        shape, rank = self.matcher.shape(sweep.picture), len(sweep.sizes)
        if len(shape) not in (rank + 1, rank + 2):
            return None
        picture = torch.empty(shape, device="meta").reshape(*shape[: rank + 1], -1)
        batch, *steps, _ = picture.stride()
        lengths = [shape[0], *sweep.counts, *sweep.sizes, picture.shape[-1]]
        factors = zip(2 * steps, sweep.strides + sweep.dilations, strict=True)
        try:
            return picture.as_strided(lengths, [batch, *(a * b for a, b in factors), 1])
        except RuntimeError:
            return None

    def product(self, value: int, bias: Tensor | None) -> Layer | None:
        matcher, op = self.matcher, self.matcher.nodes[value]["op"]
        if op["kind"] != "matmul" or op["right"] in matcher.varying:
            return None
        picture, ops, tensor = self.seen(op["left"])
        counts = matcher.shape(value)[1:-1]
        cuts = [at for at, op in enumerate(ops) if op["kind"] == "windows"]
        if tensor is None or len(cuts) != len(counts) or len(matcher.shape(op["right"])) != 2:
            return None
        sweep = Sweep(picture, [], [], [], counts)
        for at in sorted(cuts, key=lambda at: ops[at]["axis"]):
            later = [op for op in ops[max(0, at - 2) : at] if op["kind"] == "slice"]
            within = (op["step"] for op in later if op["axis"] == ops[at]["axis"] + 1)
            sweep.dilations.append(next(within, 1))
            sweep.sizes.append((ops[at]["size"] - 1) // sweep.dilations[-1] + 1)
            sweep.strides.append(ops[at]["step"])
        expected = self.windows(sweep)
        if expected is None or visits(expected) != visits(tensor):
            return None
        matrix = self.constants[op["right"]]
        filters = matrix.reshape(*sweep.sizes, -1, matrix.shape[1]).movedim((-1, -2), (0, 1))
        return self.convolution(sweep, filters, bias, groups=1)

    def terms(self, value: int, function: str) -> list[int]:
        """The operands of a tree of sums or of maxima, from left to right."""
        found, pending = [], [value]
        while pending:
            term = pending.pop()
            if self.matcher.name(term) == function and (
                term == value or self.matcher.uses[term] == 1
            ):
                pending += operands(self.matcher.nodes[term]["op"])[::-1]
            else:
                found.append(term)
        return found

    def cells(self, values: list[int], result: int) -> Sweep | None:
        """The windows of which these are all the cells, in order."""
        shape, seen = self.matcher.shape(result), [self.seen(value) for value in values]
        picture, views = seen[0][0], [tensor for _, _, tensor in seen if tensor is not None]
        whole = self.matcher.shape(picture)
        is_alike = all(self.matcher.shape(value) == shape for value in values)
        is_one = all(source == picture for source, _, _ in seen) and len(views) == len(values)
        if len(values) < 2 or len(whole) != len(shape) or not (is_alike and is_one):
            return None
        sweep = Sweep(picture, [], [], [], shape[1:-1])
        for axis in range(1, len(shape) - 1):
            step = math.prod(whole[axis + 1 :])
            places = sorted({int(cell.storage_offset()) // step % whole[axis] for cell in views})
            sweep.sizes.append(len(places))
            sweep.dilations.append(places[1] if len(places) > 1 else 1)
            apart = views[0].reshape(shape).stride(axis) // step
            sweep.strides.append(max(apart, 1) if shape[axis] > 1 else 1)
        every = self.windows(sweep)
        if every is None or math.prod(sweep.sizes) != len(views):
            return None
        for nth, cell in enumerate(views):
            place = [int(at) for at in torch.unravel_index(torch.tensor(nth), sweep.sizes)]
            index: Any = (..., *place, slice(None))
            if visits(every[index]) != visits(cell):
                return None
        return sweep

    def depthwise(self, value: int, bias: Tensor | None) -> Layer | None:
        terms = self.terms(value, "add")
        if any(self.matcher.name(term) != "mul" for term in terms):
            return None
        pairs = [operands(self.matcher.nodes[term]["op"]) for term in terms]
        taps = [tap for _, of in pairs if (tap := self.by_channel(of, value)) is not None]
        if len(taps) < len(terms) or not (sweep := self.cells([cell for cell, _ in pairs], value)):
            return None
        filters = torch.stack(taps, 1).reshape(-1, 1, *sweep.sizes)
        return self.convolution(sweep, filters, bias, groups=len(filters))

    def pool(self, value: int) -> Layer | None:
        function = self.matcher.name(value)
        sweep = function in ("max", "add") and self.cells(self.terms(value, function), value)
        if not sweep or len(sweep.sizes) != 2 or (function == "add" and sweep.dilations != [1, 1]):
            return None
        most = [size // 2 for size in sweep.sizes]
        picture, padding = self.unpadded(sweep, -math.inf if function == "max" else 0, most)
        shape = {"kernel_size": sweep.sizes, "stride": sweep.strides, "padding": padding}
        pool: Any = partial(functional.avg_pool2d, divisor_override=1)
        if function == "max":
            pool = partial(functional.max_pool2d, dilation=sweep.dilations)
        return self.layer(sweep, partial(pool, **shape)), picture

    def convolution(self, sweep: Sweep, filters: Tensor, bias: Tensor | None, groups: int) -> Layer:
        rank = len(sweep.sizes)
        picture, padding = self.unpadded(sweep, 0, sweep.sizes)
        convolve = getattr(functional, f"conv{rank}d")
        is_planar = self.planar or rank != 2
        layout = torch.contiguous_format if is_planar else torch.channels_last
        given = (filters.contiguous(memory_format=layout), bias, sweep.strides, padding)
        return self.layer(sweep, lambda x: convolve(x, *given, sweep.dilations, groups)), picture

    def unpadded(self, sweep: Sweep, fill: float, most: list[int]) -> tuple[int, list[int]]:
        """The picture without the padding that PyTorch can add itself, and that padding."""
        picture, padding = sweep.picture, [0] * len(most)
        while (op := self.matcher.nodes[picture]["op"])["kind"] == "concat":
            axis, (first, *others) = op["axis"] - 1, op["parts"]
            if not (0 <= axis < len(most) and padding[axis] == 0 and 1 <= len(others) <= 2):
                break
            margins = [first, *others[1:]]
            before, *after = (self.matcher.shape(part)[axis + 1] for part in margins)
            is_fill = all(
                part not in self.matcher.varying and bool((self.constants[part] == fill).all())
                for part in margins
            )
            if not is_fill or not sum(after) <= before <= most[axis]:
                break
            picture, padding[axis] = others[0], before
        return picture, padding

    def layer(self, sweep: Sweep, call: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        rank, planar = len(sweep.sizes), self.planar
        wanted = (slice(None), *map(slice, sweep.counts))

        def run(picture: Tensor) -> Tensor:
            picture = picture if picture.dim() > rank + 1 else picture.unsqueeze(-1)
            first = picture.movedim(-1, 1)
            return call(first.contiguous() if planar else first).movedim(1, -1)[wanted]

        return run
