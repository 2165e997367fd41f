"""Finds, among a program's small operations, the layers that a library has one call for.

A pattern is a name, which matches any value and binds it, or a tuple of an operation's function or
kind and the patterns of its operands. `("as", name, pattern)` does both. The patterns are the forms
that Overtake's builder gives its layers, and those that ONNX exporters write.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from worker import Json, operands

Pattern = str | tuple[Any, ...]
Found = dict[str, int]

COMMUTING = ("add", "mul", "max")

# A mask that adds this or less hides a key entirely.
HIDDEN = -1e4


def number(name: str) -> Pattern:
    return ("as", name, ("constant",))


def mean(of: Pattern, name: str) -> Pattern:
    return ("mul", ("as", name, ("sum", of)), number(f"{name}_factor"))


def quotient(of: Pattern, name: str) -> Pattern:
    """A mean, as an exporter writes it."""
    return ("div", ("as", name, ("sum", of)), number(f"{name}_count"))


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
CENTRED = ("as", "centred", ("sub", "x", quotient("x", "sum")))
VARIANCE = ("add", quotient(("mul", "centred", "centred"), "squares"), number("epsilon"))
EXPORTED_LAYER_NORM = ("add", ("mul", ("div", CENTRED, ("sqrt", VARIANCE)), "gain"), "bias")
PRODUCT = ("matmul", "queries", "keys")
SCALED = (("mul", PRODUCT, number("scale")), ("div", PRODUCT, number("divisor")), PRODUCT)
SCORES = (*(("add", scaled, "mask") for scaled in SCALED), *SCALED)
ATTENTIONS = [("matmul", softmax(scores), "values") for scores in SCORES]
ERRORS = (("erf", ("mul", "x", number("factor"))), ("erf", ("div", "x", number("divisor"))))
GELUS = [
    form
    for rise in (("add", error, number("one")) for error in ERRORS)
    for form in (
        ("mul", ("mul", "x", number("half")), rise),
        ("mul", ("mul", "x", rise), number("half")),
        ("mul", "x", ("mul", rise, number("half"))),
    )
]
SILU = ("mul", "x", ("sigmoid", "x"))
CLIP = ("min", ("max", "x", number("min")), number("max"))
DENSE = ("add", ("as", "product", ("matmul", "x", "weights")), "bias")
TWICE_BIASED = ("add", DENSE, "more")
LERP = ("add", "old", ("mul", ("sub", "target", "old"), number("factor")))
LESS_PRODUCT = ("sub", "old", ("mul", "x", "factor"))
RELU_BACKWARD = ("select", ("less", number("zero"), "result"), "gradient", number("otherwise"))
ALONG = ("as", "along", ("sum", ("mul", "gradient", "result")))
SOFTMAX_BACKWARD = ("mul", ("sub", "gradient", ALONG), "result")
TURNED_WEIGHTS = ("as", "turned", ("transpose", ("as", "weights", ("input",))))
BY_ROWS_OF_WEIGHTS = ("matmul", "x", TURNED_WEIGHTS)
SCALED_SUM = ("add", ("mul", "x", number("factor")), "other")


def relu(of: Pattern) -> Pattern:
    return ("max", of, number("zero"))


class Matcher:
    def __init__(self, program: Json) -> None:
        self.nodes: list[Json] = program["nodes"]
        self.outputs: list[int] = [output["value"] for output in program["outputs"]]
        self.updates = [(update["state"], update["value"]) for update in program["updates"]]
        self.results = self.outputs + [value for _, value in self.updates]
        self.uses = Counter(self.results + [v for n in self.nodes for v in operands(n["op"])])
        self.fresh = [v for v, n in enumerate(self.nodes) if n["op"].get("role") == "fresh"]
        # The values that may differ from one call to the next.
        self.varying: set[int] = set()
        for value, node in enumerate(self.nodes):
            is_new = node["op"].get("role") in ("fresh", "state")
            if is_new or self.varying.intersection(operands(node["op"])):
                self.varying.add(value)

    def find_softmax(self, value: int) -> Found | None:
        found = self.match(SOFTMAX, value)
        return found if found and self.along_rows(found, "largest", "total") else None

    def find_attention(self, value: int) -> Found | None:
        """Over [batch, heads, rows, columns], with keys that are already transposed."""
        found = self.first(ATTENTIONS, value)
        if not (found and self.along_rows(found, "largest", "total")):
            return None
        queries, keys, values = (self.shape(found[name]) for name in ("queries", "keys", "values"))
        has_heads = len(queries) == len(keys) == len(values) == 4
        is_whole = self.shape(found["logits"]) == queries[:-1] + keys[-1:]
        return found if has_heads and is_whole else None

    def scale(self, attention: Found) -> float:
        times, over = (
            self.number(attention[n]) if n in attention else 1 for n in ("scale", "divisor")
        )
        return times / over

    def find_layer_norm(self, value: int) -> Found | None:
        """It has a "gain" and a "bias", or neither."""
        row = self.shape(value)[-1:]
        for pattern in (GAINED_LAYER_NORM, EXPORTED_LAYER_NORM, LAYER_NORM):
            found = self.match(pattern, value)
            if found and self.along_rows(found, "sum", "squares"):
                more = [self.shape(found[name]) for name in ("gain", "bias") if name in found]
                if all(shape == row for shape in [*more, self.shape(found["x"])[-1:]]):
                    return found
        return None

    def find_gelu(self, value: int) -> Found | None:
        found = self.first(GELUS, value)
        wanted = {"one": 1, "half": 0.5, "factor": 0.5**0.5, "divisor": 2**0.5}
        numbers = [(self.number(found[n]), x) for n, x in wanted.items() if found and n in found]
        return found if all(abs(given - x) < 1e-7 for given, x in numbers) else None

    def find_rms_norm(self, value: int) -> Found | None:
        found = self.match(RMS_NORM, value)
        return found if found and self.along_rows(found, "squares") else None

    def needs_stable_order(self, scores: int) -> bool:
        """Whether later steps use the ids of a top-k. An output may list ties in any order."""
        ops = [node["op"] for node in self.nodes]
        ids = {v for v, op in enumerate(ops) if op.get("gives") == "ids" and op["of"] == scores}
        used = [v for op in ops for v in operands(op)] + [value for _, value in self.updates]
        return bool(ids.intersection(used))

    def first(self, patterns: Sequence[Pattern], root: int) -> Found | None:
        return next(filter(None, (self.match(pattern, root) for pattern in patterns)), None)

    def match(self, pattern: Pattern, root: int) -> Found | None:
        """The bindings, unless something else needs a value that the pattern would swallow."""
        inner: set[int] = set()
        found = self._bind(pattern, root, {}, inner)
        within = Counter(v for value in inner for v in operands(self.nodes[value]["op"]))
        needed = any(
            within[value] < self.uses[value] and self.name(value) not in ("constant", "input")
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
            if (count := found.get(f"{name}_count")) and self.number(count) != shape[-1]:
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
