"""A fine-tuning step of GPT-2 as a PyTorch user would write it, to hold `gpt2-train` against.
It has autograd, fused attention and fused Adam, in true f32 and with no dropout.

    python3 gpt2_train.py time DIR --batch 8 --context 128
    python3 gpt2_train.py follow DIR --inputs ids.npy --batch 2

`time` needs a CUDA card, and prints a step's time and its peak memory. `follow` prints the losses
of Hugging Face's own model over the file's batches, as `bench train` does.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

RATE = 5e-5
WARM_STEPS = 3
TIMED_STEPS = 15


class Gpt2:
    """With a tied head and GELU, as the published checkpoints have."""

    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        stored = import_module("safetensors.torch").load_file(folder / "model.safetensors")
        self.weights: dict[str, Tensor] = {
            name.removeprefix("transformer."): tensor.float().cuda().requires_grad_()
            for name, tensor in stored.items()
            if not name.endswith((".attn.bias", ".masked_bias", "lm_head.weight"))
        }

    def layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def norm(self, x: Tensor, name: str) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self.layer(name))

    def dense(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self.layer(name)
        return torch.addmm(bias, x, weight)

    def loss(self, tokens: Tensor) -> Tensor:
        batch, context = tokens.shape
        embedding = self.weights["wte.weight"]
        x = functional.embedding(tokens, embedding) + self.weights["wpe.weight"][:context]
        x = x.flatten(0, 1)
        for block in (f"h.{layer}" for layer in range(self.config["n_layer"])):
            qkv = self.dense(self.norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
            q, k, v = qkv.view(batch, context, 3, self.config["n_head"], -1).permute(2, 0, 3, 1, 4)
            y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.dense(y.transpose(1, 2).reshape(x.shape), f"{block}.attn.c_proj")
            y = self.dense(self.norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
            x = x + self.dense(functional.gelu(y, approximate="tanh"), f"{block}.mlp.c_proj")
        targets = functional.pad(tokens[:, 1:], (0, 1), value=-100).flatten()
        return functional.cross_entropy(self.norm(x, "ln_f") @ embedding.T, targets)


def median_time(step: Callable[[], None], tokens: Tensor, loss: Tensor, vocabulary: int) -> float:
    """From ids in host memory to the loss in host memory, as `bench` times it."""
    times = []
    for _ in range(WARM_STEPS + TIMED_STEPS):
        drawn = torch.randint(vocabulary, tokens.shape).pin_memory()
        start = time.perf_counter()
        tokens.copy_(drawn, non_blocking=True)
        step()
        loss.item()
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_STEPS:])


def time_step(folder: Path, batch: int, context: int) -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    model = Gpt2(folder)
    adam = torch.optim.Adam(model.weights.values(), RATE, fused=True, capturable=True)
    tokens = torch.zeros(batch, context, dtype=torch.int64, device="cuda")
    loss = torch.zeros((), device="cuda")

    def step() -> None:
        found = model.loss(tokens)
        torch.autograd.backward(found)
        adam.step()
        adam.zero_grad()
        loss.copy_(found.detach())

    vocabulary = model.config["vocab_size"]
    # A graph can only be captured on a stream of its own.
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        eager = median_time(step, tokens, loss, vocabulary)
    peak = torch.cuda.max_memory_allocated()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()
    replayed = median_time(graph.replay, tokens, loss, vocabulary)
    print(
        f"batch {batch}, context {context}: {1e3 * eager:.1f} ms eager, "
        f"{1e3 * replayed:.1f} ms as a graph, {peak / 1e9:.2f} GB of tensors at the peak"
    )


def follow(folder: Path, inputs: Path, batch: int) -> None:
    model = import_module("transformers").GPT2LMHeadModel.from_pretrained(folder).eval()
    adam = torch.optim.Adam(model.parameters(), RATE)
    for step, tokens in enumerate(torch.from_numpy(np.load(inputs)).split(batch), 1):
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        adam.step()
        adam.zero_grad()
        print(f"step {step}: loss {loss.item():.5f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=("time", "follow"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--context", type=int, default=128)
    parser.add_argument("--inputs", type=Path, default=Path("ids.npy"))
    given = parser.parse_args()
    if given.verb == "time":
        time_step(given.folder, given.batch, given.context)
    else:
        follow(given.folder, given.inputs, given.batch)


if __name__ == "__main__":
    main()
