"""An array program as the PyTorch calls that an expert would write: `addmm` with its activation,
convolutions, fused attention, softmax and norms, steps in place, and nothing repeated that no
input changes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import patterns
from patterns import HIDDEN, Found, Matcher
from torch_functions import (
    VIEWS,
    addmm,
    floored,
    gather,
    gather_matmul,
    normed,
    scatter,
    stable_top_k,
    view,
)
from torch_windows import Windows
from worker import Json, operands

# Those that take `out=`, of their operands' type.
ELEMENTWISE: dict[str, Callable[..., Tensor]] = {
    **{n: getattr(torch, n) for n in ("neg", "abs", "exp", "log", "sqrt", "tanh", "sigmoid")},
    **{n: getattr(torch, n) for n in ("erf", "sin", "cos", "atan")},
    **{n: getattr(torch, n) for n in ("floor", "add", "sub", "mul", "div")},
    "max": torch.maximum,
    "min": torch.minimum,
}
REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "sum": torch.sum,
    "largest": torch.amax,
    "arg_max": torch.argmax,
}
COMPARISONS = {"less": torch.lt, "less_equal": torch.le, "equal": torch.eq}


@dataclass
class Step:
    """`call` takes the `given` values. If it `writes`, it also takes a contiguous `out=`."""

    call: Callable[..., Any]
    given: list[int]
    writes: bool = False
    in_place: bool = False


class Compiled(Matcher):
    """`values` holds the residents, and all else that is the same in every call."""

    def __init__(
        self,
        program: Json,
        residents: list[Tensor],
        device: torch.device,
        real: torch.dtype = torch.float32,
        planar: bool = False,
    ) -> None:
        super().__init__(program)
        self.device, self.dtypes = device, {"float": real, "int": torch.int64}
        self.values: list[Any] = [None] * len(self.nodes)
        self.steps: dict[int, Step] = {}
        self.rankings: dict[tuple[int, int], int] = {}
        unbound = iter(residents)
        for value, node in enumerate(self.nodes):
            if node["op"].get("role") in ("resident", "state"):
                self.values[value] = next(unbound).to(self.dtypes[node["dtype"]])
            elif value not in self.varying:
                step = self.plain(value)
                self.values[value] = step.call(*[self.values[v] for v in step.given])
        self.windows = Windows(self, self.values, planar)
        pending = list(self.results)
        while pending:
            value = pending.pop()
            is_input = value < len(self.nodes) and self.name(value) == "input"
            if value in self.varying and not is_input:
                if value not in self.steps:
                    fused = None if program.get("unfused") else self.fused(value)
                    self.steps[value] = fused or self.plain(value)
                pending += [v for v in self.steps[value].given if v not in self.steps]
                pending += [v for v in self.steps[value].given if v >= len(self.nodes)]
        self.order = self.ordered()
        self.homes = self.homes_in_state()

    def run(self, inputs: list[Tensor], outs: dict[int, Tensor]) -> list[Tensor]:
        """One call. A step whose value is in `outs` writes there, if it can."""
        values = self.values.copy()
        for value, tensor in zip(self.fresh, inputs, strict=True):
            values[value] = tensor.to(self.dtypes[self.nodes[value]["dtype"]])
        for value, step, spare, dead in self.order:
            given = [values[v] for v in step.given]
            if value in self.homes:
                values[value] = step.call(*given, out=values[self.homes[value]])
            elif step.writes and value in outs:
                values[value] = step.call(*given, out=outs[value])
            elif spare is not None:
                values[value] = step.call(*given, out=values[spare])
            else:
                values[value] = step.call(*given)
            for v in dead:
                values[v] = None
        outputs = [values[v].clone() if self.updates else values[v] for v in self.outputs]
        # Every update is computed before any state changes.
        left = [(state, value) for state, value in self.updates if self.homes.get(value) != state]
        for state, new in [(state, values[value].clone()) for state, value in left]:
            values[state].copy_(new)
        return outputs

    def ordered(self) -> list[tuple[int, Step, int | None, list[int]]]:
        """Each step, with an operand that it may overwrite and those that nothing later needs."""
        # A ranking's number is past the nodes', and it belongs straight after its scores.
        scores = {value: of for (of, _), value in self.rankings.items()}
        order = sorted(self.steps, key=lambda value: (scores.get(value, value), value))
        last = {v: value for value in order for v in self.steps[value].given}
        views = {v for v in order if v in scores or self.name(v) in (*VIEWS, "top_k")}
        viewed = {v for view in views for v in self.steps[view].given}
        listed: list[tuple[int, Step, int | None, list[int]]] = []
        for value in order:
            step = self.steps[value]
            dead = [v for v in step.given if last[v] == value and v not in self.results]
            dead = [v for v in dead if v in self.steps]
            reusable = [v for v in dead if step.in_place and v not in views and v not in viewed]
            if reusable and self.name(value) == "scatter":
                reusable = [v for v in reusable if v == step.given[0] != step.given[2]]
            kind = self.kind(value) if reusable else None
            listed.append(
                (value, step, next((v for v in reusable if self.kind(v) == kind), None), dead)
            )
        return listed

    def homes_in_state(self) -> dict[int, int]:
        """Each new value that can be written straight over its state, which nothing later reads."""
        homes = {}
        for state, new in self.updates:
            same, last = {state}, None
            for value, step, _, _ in self.order:
                if same.intersection(step.given):
                    last = value
                    if value < len(self.nodes) and self.name(value) in VIEWS:
                        same.add(value)
            free = last == new and not same.intersection(self.results)
            if self.name(new) == "scatter" and self.nodes[new]["op"]["rows"] in same:
                continue
            if free and self.steps[new].in_place and same & {*self.steps[new].given} == {state}:
                homes[new] = state
        return homes

    def kind(self, value: int) -> tuple[list[int], str]:
        return self.shape(value), self.nodes[value]["dtype"]

    def fused(self, value: int) -> Step | None:
        if self.nodes[value]["dtype"] != "float":
            return None
        if found := self.find_attention(value):
            return self.attention(found)
        if found := self.find_softmax(value):
            return Step(partial(torch.softmax, dim=-1), [found["x"]])
        if layer := self.windows.find(value):
            return Step(layer[0], [layer[1]])
        kinds = (
            self.norm,
            self.dense,
            self.scaled,
            self.backward,
            self.activation,
            self.elementwise,
        )
        return next(filter(None, (kind(value) for kind in kinds)), None)

    def attention(self, found: Found) -> Step:
        given = [found[name] for name in ("queries", "keys", "values")]
        scores = self.shape(found["logits"])
        attend = partial(functional.scaled_dot_product_attention, scale=self.scale(found))
        if (mask := found.get("mask")) is None:
            return Step(lambda q, k, v: attend(q, k.mT, v), given)
        if mask not in self.varying and self.shape(mask) == scores[2:]:
            later = torch.ones(scores[2:], dtype=torch.bool, device=self.device).triu(1)
            if torch.where(later, self.values[mask] <= HIDDEN, self.values[mask] == 0).all():
                return Step(lambda q, k, v: attend(q, k.mT, v, is_causal=True), given)
        return Step(lambda q, k, v, m: attend(q, k.mT, v, m.expand(scores)), [*given, mask])

    def norm(self, value: int) -> Step | None:
        row = self.shape(value)[-1:]
        if found := self.find_layer_norm(value):
            given = [found[name] for name in ("x", "gain", "bias") if name in found]
            norm = partial(functional.layer_norm, eps=self.number(found["epsilon"]))
            return Step(partial(normed, norm, row), given)
        if (found := self.find_rms_norm(value)) and hasattr(functional, "rms_norm"):
            rms = partial(functional.rms_norm, eps=self.number(found["epsilon"]))
            return Step(partial(normed, rms, row), [found["x"]])
        return None

    def dense(self, value: int) -> Step | None:
        shape, layers = self.shape(value), (patterns.TWICE_BIASED, patterns.DENSE)
        for pattern in (*map(patterns.relu, layers), *layers):
            found = self.match(pattern, value)
            if not found or ("zero" in found and self.number(found["zero"]) != 0):
                continue
            x, weights, bias = (found[name] for name in ("x", "weights", "bias"))
            if len(self.shape(weights)) != 2 or self.shape(found["product"]) != shape:
                continue
            if self.windows.find(found["product"]):
                return None
            biases = [found[name] for name in ("bias", "more") if name in found]
            is_row = all(self.shape(b) in (shape[-1:], [1, shape[-1]]) for b in biases)
            call = partial(addmm, shape, "zero" in found)
            if is_row and not self.varying.intersection(biases):
                row = sum(self.values[b].reshape(-1) for b in biases)
                return Step(partial(call, row), [x, weights], writes=True)
            if biases == [bias] and self.shape(bias) in (shape, shape[-1:]):
                return Step(call, [bias, x, weights], writes=True)
        return None

    def scaled(self, value: int) -> Step | None:
        """A layer times a number, which its weights and its bias can take."""
        found, shape = (
            self.match(("mul", patterns.DENSE, patterns.number("factor")), value),
            self.shape(value),
        )
        if (
            not found
            or self.varying & {found["weights"], found["bias"]}
            or self.windows.find(found["product"])
        ):
            return None
        weights, bias = (
            self.number(found["factor"]) * self.values[found[name]] for name in ("weights", "bias")
        )
        if (
            weights.dim() != 2
            or self.shape(found["product"]) != shape
            or list(bias.shape) != shape[-1:]
        ):
            return None
        return Step(lambda x: addmm(shape, False, bias, x, weights), [found["x"]])

    def backward(self, value: int) -> Step | None:
        for pattern in (patterns.RELU_BACKWARD, patterns.SOFTMAX_BACKWARD):
            found = self.match(pattern, value)
            given = [found["gradient"], found["result"]] if found else []
            if not found or any(self.kind(v) != self.kind(value) for v in given):
                continue
            if "along" in found and self.along_rows(found, "along"):
                return Step(lambda g, y: torch._softmax_backward_data(g, y, -1, y.dtype), given)
            if (
                "zero" in found
                and self.number(found["zero"]) == self.number(found["otherwise"]) == 0
            ):
                return Step(lambda g, y: torch.ops.aten.threshold_backward(g, y, 0), given)
        return None

    def activation(self, value: int) -> Step | None:
        if found := self.find_gelu(value):
            return Step(functional.gelu, [found["x"]])
        if found := self.match(patterns.SILU, value):
            return Step(functional.silu, [found["x"]])
        if found := self.match(patterns.CLIP, value):
            clip = partial(torch.clamp, **{n: self.number(found[n]) for n in ("min", "max")})
            return Step(clip, [found["x"]], writes=True, in_place=True)
        return None

    def elementwise(self, value: int) -> Step | None:
        if found := self.match(patterns.LERP, value):
            lerp = partial(torch.lerp, weight=self.number(found["factor"]))
            return Step(lerp, [found["old"], found["target"]], writes=True, in_place=True)
        if found := self.match(patterns.LESS_PRODUCT, value):
            given = [found[name] for name in ("old", "x", "factor")]
            return Step(partial(torch.addcmul, value=-1), given, writes=True, in_place=True)
        found = self.match(patterns.relu("x"), value)
        if found and self.number(found["zero"]) == 0:
            return Step(partial(torch.clamp, min=0), [found["x"]], writes=True, in_place=True)
        if found := self.match(patterns.SCALED_SUM, value):
            add = partial(torch.add, alpha=self.number(found["factor"]))
            return Step(add, [found["other"], found["x"]], writes=True, in_place=True)
        return None

    def plain(self, value: int) -> Step:
        node, name = self.nodes[value], self.name(value)
        op, dtype, given = node["op"], self.dtypes[node["dtype"]], operands(node["op"])
        made: dict[str, Any] = {"dtype": dtype, "device": self.device}
        match op["kind"], name:
            case "constant", _:
                return Step(partial(torch.tensor, op["value"][node["dtype"]], **made), [])
            case "iota", _:
                return Step(partial(torch.arange, op["length"], **made), [])
            case kind, _ if kind in VIEWS:
                return Step(view(op), given)
            case "top_k", _:
                return self.top_k(op)
            case "matmul", _:
                return Step(torch.matmul, given, writes=True)
            case "reduce", _:
                return Step(partial(REDUCTIONS[name], dim=op["axis"], keepdim=True), given)
            case "concat", _:
                return Step(lambda *parts: torch.cat(parts, op["axis"]), given)
            case "gather", _:
                return Step(gather, given)
            case "scatter", _:
                return Step(partial(scatter, op["combine"]), given, writes=True, in_place=True)
            case "gather_matmul", _:
                return Step(gather_matmul, given)
            case "select", _:
                return Step(lambda mask, a, b: torch.where(mask != 0, a, b), given)
            case _, "to_half":
                return Step(lambda x: x.to(torch.float16).to(dtype), given)
            case _, "to_float" | "to_int":
                return Step(lambda x: x.to(dtype), given)
            case _, "div" | "mod" if dtype == torch.int64:
                return Step(partial(floored, name), given)
            case _ if name in COMPARISONS:
                return Step(lambda a, b: COMPARISONS[name](a, b).to(dtype), given)
        return Step(ELEMENTWISE[name], given, writes=True, in_place=True)

    def top_k(self, op: Json) -> Step:
        """Ids and values share one search. `topk` lists equal scores in any order."""
        of = op["of"]
        search: Callable[[Tensor], Any] = partial(torch.topk, k=op["k"])
        if self.needs_stable_order(of):
            search = partial(stable_top_k, k=op["k"])
        half = 0 if op["gives"] == "values" else 1
        if of not in self.varying:
            return Step(lambda scores: search(scores)[half], [of])
        if (of, op["k"]) not in self.rankings:
            self.rankings[of, op["k"]] = ranking = len(self.values)
            self.values.append(None)
            self.varying.add(ranking)
            self.steps[ranking] = Step(search, [of])
        return Step(lambda both: both[half], [self.rankings[of, op["k"]]])
