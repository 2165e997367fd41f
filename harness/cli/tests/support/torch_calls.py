"""Prints the PyTorch functions that one call of the given program computes with, and how often."""

import json
import sys
from collections import Counter

import torch
from torch.overrides import TorchFunctionMode

from torch_program import Compiled

NO_WORK = {
    "__get__",
    "__getitem__",
    "__len__",
    "dim",
    "movedim",
    "permute",
    "reshape",
    "to",
    "view",
}
counts = Counter()


class Counting(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        counts[function.__name__] += 1
        return function(*args, **kwargs or {})


program = json.loads(sys.argv[1])
inputs = [node for node in program["nodes"] if "role" in node["op"]]
fresh, residents = (
    [
        torch.ones(node["shape"], dtype=torch.int64 if node["dtype"] == "int" else torch.float32)
        for node in inputs
        if (node["op"]["role"] == "fresh") == is_fresh
    ]
    for is_fresh in (True, False)
)
compiled = Compiled(program, residents, torch.device("cpu"))
with Counting():
    compiled.run(fresh, {})
print(f"[{', '.join(f'{name} {n}' for name, n in sorted(counts.items()) if name not in NO_WORK)}]")
