"""A Llama of the 8b shape in PyTorch's own modules, to hold `bench prefill` against.

    python3 llama.py [CONTEXT ...]

It needs a CUDA card with 17 GB. The weights are random halves. A call is replayed as one graph,
from token ids in pinned host memory to the last position's logits there.
"""

import sys

import torch
from networks import replayed_time
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY, WIDTH, INNER, LAYERS = 128_256, 4096, 14_336, 32
HEADS, KV_HEADS, HEAD_WIDTH = 32, 8, 128
ROTARY_BASE = 5e5
EPSILON = 1e-5


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(WIDTH, EPSILON)
        self.qkv = nn.Linear(WIDTH, (HEADS + 2 * KV_HEADS) * HEAD_WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.feed_forward_norm = nn.RMSNorm(WIDTH, EPSILON)
        self.gate = nn.Linear(WIDTH, INNER, bias=False)
        self.up = nn.Linear(WIDTH, INNER, bias=False)
        self.down = nn.Linear(INNER, WIDTH, bias=False)

    def forward(self, x: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
        heads = self.qkv(self.attention_norm(x)).unflatten(-1, (-1, HEAD_WIDTH))
        both, values = heads.split([HEADS + KV_HEADS, KV_HEADS], 2)
        turned = torch.addcmul(both * cos, both.roll(HEAD_WIDTH // 2, -1), signed_sin)
        queries, keys = turned.transpose(1, 2).split([HEADS, KV_HEADS], 1)
        mixed = functional.scaled_dot_product_attention(
            queries, keys, values.transpose(1, 2), is_causal=True, enable_gqa=True
        )
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        normed = self.feed_forward_norm(x)
        result: Tensor = x + self.down(functional.silu(self.gate(normed)) * self.up(normed))
        return result


class Llama(nn.Module):
    def __init__(self, positions: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH, EPSILON)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        pairs = torch.arange(0, HEAD_WIDTH, 2, dtype=torch.float64) / HEAD_WIDTH
        angles = torch.arange(positions)[:, None, None] * ROTARY_BASE**-pairs
        self.cos = torch.cat([angles.cos(), angles.cos()], -1).half()
        self.signed_sin = torch.cat([-angles.sin(), angles.sin()], -1).half()

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x, self.cos[: x.shape[1]], self.signed_sin[: x.shape[1]])
        logits: Tensor = self.head(self.norm(x[:, -1]))
        return logits


@torch.no_grad()
def main() -> None:
    contexts = [int(word) for word in sys.argv[1:]] or [512]
    torch.set_default_dtype(torch.float16)
    with torch.device("cuda"):
        model = Llama(max(contexts))
    for context in contexts:
        tokens = torch.randint(VOCABULARY, (1, context))
        seconds = replayed_time(model, tokens, torch.contiguous_format)
        print(f"context {context}: {1e3 * seconds:.2f} ms, {context / seconds:,.0f} tokens/s")


if __name__ == "__main__":
    main()
