"""Prints MLX's fused functions that one call of the given program uses, and how often."""

import json
import sys
from collections import Counter

import mlx.core as mx
import numpy as np

from mlx_program import BITS, Lowered

counts = Counter()


def count(module, name, label=None):
    function = getattr(module, name)

    def counted(*args, **kwargs):
        causal = "causal " if isinstance(kwargs.get("mask"), str) else ""
        counts[causal + (label or name)] += 1
        return function(*args, **kwargs)

    setattr(module, name, counted)


def ones(node):
    is_packed = node["op"]["dtype"] in BITS
    return np.ones(node["shape"], np.int8 if is_packed else np.float32)


for name in ("addmm", "quantized_matmul", "softmax"):
    count(mx, name)
for name in ("layer_norm", "rms_norm"):
    count(mx.fast, name)
count(mx.fast, "scaled_dot_product_attention", "attention")

program = json.loads(sys.argv[1])
inputs = [node for node in program["nodes"] if "role" in node["op"]]
residents = [ones(node) for node in inputs if node["op"]["role"] != "fresh"]
fresh = [mx.array(ones(node)) for node in inputs if node["op"]["role"] == "fresh"]
Lowered(program, residents, mx.float32).run(fresh, [])
print(f"[{', '.join(f'{name} {n}' for name, n in sorted(counts.items()))}]")
