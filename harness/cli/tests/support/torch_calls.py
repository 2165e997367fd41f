"""Prints the PyTorch functions that one call of the given program computes with, and how often."""

import json
import sys
from collections import Counter

import torch
from torch.overrides import TorchFunctionMode

from torch_program import DTYPES, Compiled

NO_WORK = {"__get__", "__getitem__", "__len__", "dim", "permute", "reshape", "view"}
counts = Counter()


class Counting(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        counts[function.__name__] += 1
        return function(*args, **kwargs or {})


program = json.loads(sys.argv[1])
fresh, residents = (
    [
        torch.ones(node["shape"], dtype=DTYPES[node["dtype"]])
        for node in program["nodes"]
        if node["op"].get("role") == role
    ]
    for role in ("fresh", "resident")
)
compiled = Compiled(program, residents, torch.device("cpu"))
with Counting():
    compiled.run(fresh, {})
print(f"[{', '.join(f'{name} {n}' for name, n in sorted(counts.items()) if name not in NO_WORK)}]")
