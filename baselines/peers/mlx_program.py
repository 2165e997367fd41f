"""An array program as the MLX function that an expert would write: fast attention and norms,
`addmm`, quantised products, and nothing repeated that no input changes.
"""

from dataclasses import dataclass
from functools import partial

import mlx.core as mx
import numpy as np

import patterns
from mlx_functions import Function, best_ids, operation, quantised_product
from patterns import HIDDEN, Found, Matcher
from worker import Array, Json, operands

BITS = {"int8": 8, "int4": 4, "ternary": 2}


@dataclass
class Step:
    """`call` takes the `given` values."""

    call: Function
    given: list[int]


class Lowered(Matcher):
    """`fixed` holds what is the same in every call, and `first_states` what the first call gets."""

    def __init__(self, program: Json, residents: list[Array], real: mx.Dtype) -> None:
        super().__init__(program)
        self.dtypes = [real if node["dtype"] == "float" else mx.int64 for node in self.nodes]
        roles = [node["op"].get("role") for node in self.nodes]
        bound = [value for value, role in enumerate(roles) if role in ("resident", "state")]
        self.residents = dict(zip(bound, residents, strict=True))
        self.states = [value for value in bound if value in self.varying]
        self.first_states = [self.loaded(state) for state in self.states]
        # MLX is lazy, so only those that a step takes are ever computed.
        self.fixed: dict[int, mx.array] = {}
        for value in sorted(set(range(len(self.nodes))) - self.varying):
            is_resident = value in self.residents
            self.fixed[value] = self.loaded(value) if is_resident else self.evaluated(value)
        self.steps: dict[int, Step] = {}
        needed = set(self.results)
        for value in sorted(self.varying, reverse=True):
            if value in needed and not roles[value]:
                fused = None if program.get("unfused") else self.fused(value)
                self.steps[value] = self.quantised(value) or fused or self.plain(value)
                needed.update(self.steps[value].given)
        self.fixed = {value: array for value, array in self.fixed.items() if value in needed}
        self.residents.clear()
        mx.eval(self.fixed, self.first_states)

    def run(self, inputs: list[mx.array], states: list[mx.array]) -> list[list[mx.array]]:
        """The outputs and the next states. It is pure, so `mx.compile` can take it."""
        values = self.fixed | dict(zip(self.states, states, strict=True))
        for value, array in zip(self.fresh, inputs, strict=True):
            values[value] = array.astype(self.dtypes[value])
        for value, step in reversed(self.steps.items()):
            values[value] = step.call(*[values[v] for v in step.given]).astype(self.dtypes[value])
        updates = dict(self.updates)
        after = [values[updates.get(state, state)] for state in self.states]
        return [[values[output] for output in self.outputs], after]

    def loaded(self, value: int) -> mx.array:
        return mx.array(self.residents[value]).astype(self.dtypes[value])

    def evaluated(self, value: int) -> mx.array:
        step = self.plain(value)
        return step.call(*[self.fixed[v] for v in step.given]).astype(self.dtypes[value])

    def plain(self, value: int) -> Step:
        op = self.nodes[value]["op"]
        if op["kind"] != "top_k":
            return Step(operation(op, self.dtypes[value]), operands(op))
        # `mx.compile` merges the searches for the ids and for the values.
        ids = partial(best_ids, op["k"], self.needs_stable_order(op["of"]))
        if op["gives"] == "ids":
            return Step(ids, [op["of"]])
        return Step(lambda scores: mx.take_along_axis(scores, ids(scores), -1), [op["of"]])

    def packing(self, product: int) -> tuple[int, int] | None:
        """The weights and their bits, if it multiplies by a transposed matrix of small integers."""
        found = self.match(patterns.BY_ROWS_OF_WEIGHTS, product)
        if not found or self.nodes[found["turned"]]["op"]["axes"] != [1, 0]:
            return None
        bits = BITS.get(self.nodes[found["weights"]]["op"]["dtype"])
        return (found["weights"], bits) if bits else None

    def quantised(self, value: int) -> Step | None:
        if not (packing := self.packing(value)):
            return None
        weights, bits = packing
        product = quantised_product(self.residents[weights], bits)
        return Step(product, [self.nodes[value]["op"]["left"]])

    def fused(self, value: int) -> Step | None:
        if self.nodes[value]["dtype"] != "float":
            return None
        if found := self.find_attention(value):
            return self.attention(found)
        if found := self.find_softmax(value):
            return Step(partial(mx.softmax, axis=-1, precise=True), [found["x"]])
        if found := self.find_layer_norm(value):
            norm = partial(mx.fast.layer_norm, eps=self.number(found["epsilon"]))
            if "gain" in found:
                return Step(norm, [found["x"], found["gain"], found["bias"]])
            return Step(partial(norm, weight=None, bias=None), [found["x"]])
        if found := self.find_rms_norm(value):
            epsilon = self.number(found["epsilon"])
            return Step(partial(mx.fast.rms_norm, weight=None, eps=epsilon), [found["x"]])
        found = self.match(patterns.DENSE, value)
        is_dense = found and not self.packing(found["product"])
        if found and is_dense and self.shape(found["product"]) == self.shape(value):
            return Step(mx.addmm, [found["bias"], found["x"], found["weights"]])
        return None

    def attention(self, found: Found) -> Step | None:
        given = [found[name] for name in ("queries", "keys", "values")]
        if len({tuple(self.shape(v)[:2]) for v in given}) > 1:
            return None
        attend = partial(mx.fast.scaled_dot_product_attention, scale=self.scale(found))
        if (mask := found.get("mask")) is None:
            return Step(lambda q, k, v: attend(q, k.swapaxes(2, 3), v), given)
        rows = self.shape(given[0])[2]
        if mask in self.fixed and self.shape(mask) == self.shape(found["logits"])[2:] == [rows] * 2:
            added = np.array(self.fixed[mask])
            if np.where(np.tri(rows, dtype=bool), added == 0, added <= HIDDEN).all():
                return Step(lambda q, k, v: attend(q, k.swapaxes(2, 3), v, mask="causal"), given)
        return Step(lambda q, k, v, m: attend(q, k.swapaxes(2, 3), v, mask=m), [*given, mask])
