"""Finds, among a program's small operations, the layers that a library has one call for.

A pattern is a name, which matches any value and binds it, or a tuple of an operation's function or
kind and the patterns of its operands. `("as", name, pattern)` does both. The patterns are the forms
that Overtake's builder gives its layers.
"""

from collections import Counter
from typing import Any

from worker import Json, operands

Pattern = str | tuple[Any, ...]
Found = dict[str, int]

COMMUTING = ("add", "mul", "max")


def number(name: str) -> Pattern:
    return ("as", name, ("constant",))


def mean(of: Pattern, name: str) -> Pattern:
    return ("mul", ("as", name, ("sum", of)), number(f"{name}_factor"))


def softmax(of: Pattern) -> Pattern:
    below = ("sub", ("as", "logits", of), ("as", "largest", ("largest", "logits")))
    total = ("as", "total", ("sum", "weights"))
    return ("mul", ("as", "weights", ("exp", below)), ("div", number("one"), total))


def rms_norm(of: Pattern) -> Pattern:
    root = ("sqrt", ("add", mean(("mul", "normed", "normed"), "squares"), number("epsilon")))
    return ("mul", ("as", "normed", of), ("div", number("one"), root))


SOFTMAX = softmax("x")
RMS_NORM = rms_norm("x")
LAYER_NORM = rms_norm(("sub", "x", mean("x", "sum")))
GAINED_LAYER_NORM = ("add", ("mul", LAYER_NORM, "gain"), "bias")
SCORES = ("add", ("mul", ("matmul", "queries", "keys"), number("scale")), "mask")
ATTENTION = ("matmul", softmax(SCORES), "values")
DENSE = ("add", ("as", "product", ("matmul", "x", "weights")), "bias")
TWICE_BIASED = ("add", DENSE, "more")
LERP = ("add", "old", ("mul", ("sub", "target", "old"), number("factor")))
LESS_PRODUCT = ("sub", "old", ("mul", "x", "factor"))
RELU_BACKWARD = ("select", ("less", number("zero"), "result"), "gradient", number("otherwise"))
ALONG = ("as", "along", ("sum", ("mul", "gradient", "result")))
SOFTMAX_BACKWARD = ("mul", ("sub", "gradient", ALONG), "result")
SCALED_SUM = ("add", ("mul", "x", number("factor")), "other")


def relu(of: Pattern) -> Pattern:
    return ("max", of, number("zero"))


class Matcher:
    def __init__(self, program: Json) -> None:
        self.nodes: list[Json] = program["nodes"]
        results = [entry["value"] for entry in program["outputs"] + program["updates"]]
        self.uses = Counter(results + [v for n in self.nodes for v in operands(n["op"])])

    def match(self, pattern: Pattern, root: int) -> Found | None:
        """The bindings, unless something else needs a value that the pattern would swallow."""
        inner: set[int] = set()
        found = self._bind(pattern, root, {}, inner)
        within = Counter(v for value in inner for v in operands(self.nodes[value]["op"]))
        needed = any(
            within[value] < self.uses[value] and self.name(value) != "constant"
            for value in inner - {root}
        )
        return None if needed else found

    def name(self, value: int) -> str:
        op = self.nodes[value]["op"]
        is_largest = op["kind"] == "reduce" and op["function"] == "max"
        return "largest" if is_largest else str(op.get("function", op["kind"]))

    def number(self, value: int) -> float:
        return float(*self.nodes[value]["op"]["value"].values())

    def shape(self, value: int) -> list[int]:
        return list(self.nodes[value]["shape"])

    def along_rows(self, found: Found, *reductions: str) -> bool:
        """Whether these run along the last axis, and the means among them divide by its length."""
        for name in reductions:
            op = self.nodes[found[name]]["op"]
            shape, factor = self.shape(op["of"]), found.get(f"{name}_factor")
            if op["axis"] != len(shape) - 1 or (factor and self.number(factor) != 1 / shape[-1]):
                return False
        return "one" not in found or self.number(found["one"]) == 1

    def _bind(self, pattern: Pattern, value: int, found: Found, inner: set[int]) -> Found | None:
        if isinstance(pattern, str):
            return {**found, pattern: value} if found.get(pattern, value) == value else None
        if pattern[0] == "as":
            named = self._bind(pattern[1], value, found, inner)
            return None if named is None else self._bind(pattern[2], value, named, inner)
        if self.name(value) != pattern[0]:
            return None
        given = operands(self.nodes[value]["op"])
        for order in (given, given[::-1]) if pattern[0] in COMMUTING else (given,):
            bound: Found | None = found
            swallowed = {value}
            for part, operand in zip(pattern[1:], order, strict=True):
                bound = None if bound is None else self._bind(part, operand, bound, swallowed)
            if bound is not None:
                inner |= swallowed
                return bound
        return None
