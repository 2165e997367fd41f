"""bf16 and GGUF's blocks, widened to f32. harness/array/src/blocks.rs has their layouts."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]


def half(blocks: Bytes, at: int) -> Floats:
    """Each block's half at this byte, ready to scale its groups of weights."""
    return blocks[:, at : at + 2].copy().view("<f2").astype(np.float32)[:, :, None]


def nibbles(codes: Bytes, run: int) -> Bytes:
    """Each `run` of bytes as its low nibbles, and then its high ones."""
    runs = codes.reshape(len(codes), -1, run)
    return np.concatenate([runs & 15, runs >> 4], axis=2)


def bf16(blocks: Bytes) -> Floats:
    return (blocks.view("<u2").astype(np.uint32) << 16).view(np.float32)


def q8_0(blocks: Bytes) -> Floats:
    return half(blocks, 0) * blocks[:, None, 2:].view(np.int8).astype(np.float32)


def q4_0(blocks: Bytes) -> Floats:
    return half(blocks, 0) * (nibbles(blocks[:, 2:], 16).astype(np.float32) - 8)


def q4_k(blocks: Bytes) -> Floats:
    first = blocks[:, 4:12].reshape(-1, 2, 4)
    last = nibbles(blocks[:, 12:16], 4).reshape(-1, 2, 4) | first >> 6 << 4
    factors = np.concatenate([first & 63, last], axis=2).astype(np.float32)[..., None]
    codes = nibbles(blocks[:, 16:], 32).reshape(-1, 8, 32).astype(np.float32)
    weights: Floats = half(blocks, 0) * factors[:, 0] * codes - half(blocks, 2) * factors[:, 1]
    return weights


def q6_k(blocks: Bytes) -> Floats:
    pairs = blocks[:, 128:192].reshape(-1, 2, 32)
    highs = np.concatenate([pairs >> shift & 3 for shift in (0, 2, 4, 6)], axis=2)
    codes = (nibbles(blocks[:, :128], 64) | highs << 4).reshape(-1, 16, 16).astype(np.float32)
    scales = blocks[:, 192:208, None].view(np.int8).astype(np.float32)
    weights: Floats = half(blocks, 208) * scales * (codes - 32)
    return weights


# The weights and the bytes of a block, and what widens an array with a row for each block.
FORMATS: dict[str, tuple[int, int, Callable[[Bytes], Floats]]] = {
    "bf16": (1, 2, bf16),
    "q8_0": (32, 34, q8_0),
    "q4_0": (32, 18, q4_0),
    "q4_k": (256, 144, q4_k),
    "q6_k": (256, 210, q6_k),
}
