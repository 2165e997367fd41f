"""Small Llamas as Hugging Face folders and as GGUF files, and the model in plain NumPy."""

import json
import struct
import sys
from pathlib import Path

import numpy as np
from models import brain, rms, save_tensors

sys.path.append(str(Path(__file__).parents[4] / "baselines/peers"))
import blocks

CONFIG = dict(
    model_type="llama",
    vocab_size=67,
    max_position_embeddings=96,
    hidden_size=256,
    intermediate_size=256,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    head_dim=64,
    rms_norm_eps=1e-5,
    rope_theta=500.0,
)
LLAMA3 = dict(rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0)
LLAMA3 |= dict(original_max_position_embeddings=48)
YARN = dict(type="yarn", factor=4.0, original_max_position_embeddings=96)

NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{x}_proj": f"attn_{x}" for x in "qkv"},
    **{f"mlp.{x}_proj": f"ffn_{x}" for x in ("gate", "up", "down")},
}
KEYS = {
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "block_count": "num_hidden_layers",
    "vocab_size": "vocab_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "rope.freq_base": "rope_theta",
}
TYPES = {"f32": 0, "f16": 1, "q4_0": 2, "q5_0": 6, "q8_0": 8, "q4_k": 12, "q6_k": 14, "bf16": 30}
# Where a block's halves lie, and about what keeps its weights near 1.
SCALES = {"q8_0": {0: 1e-2}, "q4_0": {0: 0.2}, "q4_k": {0: 3e-3, 2: 0.02}, "q6_k": {208: 7e-4}}


def shapes(config, has_biases=False):
    width, inner = config["hidden_size"], config["intermediate_size"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    block = {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    block |= {f"self_attn.{x}_proj": (width if x in "qo" else keys, width) for x in "qkvo"}
    block |= {f"mlp.{x}_proj": (inner, width) for x in ("gate", "up")}
    block |= {"mlp.down_proj": (width, inner)}
    found = {"model.embed_tokens": (config["vocab_size"], width), "model.norm": (width,)}
    if not config.get("tie_word_embeddings"):
        found["lm_head"] = (config["vocab_size"], width)
    for layer in range(config["num_hidden_layers"]):
        found |= {f"model.layers.{layer}.{name}": shape for name, shape in block.items()}
    biased = [name for name in found if has_biases and name[-7:-5] in (".q", ".k", ".v")]
    biases = {f"{name}.bias": found[name][:1] for name in biased}
    return {f"{name}.weight": shape for name, shape in found.items()} | biases


def weights(config=CONFIG, has_biases=False):
    """Every number is exact in f16 and in bf16."""
    random = np.random.default_rng(1)
    return {
        name: (random.integers(-99, 99, shape) / (64 if len(shape) == 1 else 1024)).astype("f4")
        for name, shape in shapes(config, has_biases).items()
    }


def random_blocks(dtype, shape, random):
    """A row of bytes for each row of a matrix."""
    count, size, _ = blocks.FORMATS[dtype]
    packed = random.integers(0, 256, (shape[0] * shape[1] // count, size), "u1")
    for at, scale in SCALES[dtype].items():
        halves = random.uniform(0.5, 1, (len(packed), 1)) * scale / shape[1] ** 0.5
        packed[:, at : at + 2] = halves.astype("<f2").view("u1")
    return packed.reshape(shape[0], -1)


def stored(w, formats):
    """Each tensor's format and rows. The matrices take `formats` in turn, and one that is in blocks
    replaces its numbers in `w`."""
    random, found = np.random.default_rng(2), {}
    matrices = [name for name, array in w.items() if array.ndim == 2]
    for name, array in w.items():
        dtype = formats[matrices.index(name) % len(formats)] if array.ndim == 2 else "f32"
        if dtype in SCALES:
            rows = random_blocks(dtype, array.shape, random)
            _, size, widen = blocks.FORMATS[dtype]
            w[name] = widen(rows.reshape(-1, size)).reshape(array.shape)
        else:
            rows = brain(array) if dtype == "bf16" else array.astype(f"f{int(dtype[1:]) // 8}")
        found[name] = (dtype, array.shape, rows)
    return found


def save_folder(folder, tensors, **changes):
    Path(folder).mkdir()
    Path(folder, "config.json").write_text(json.dumps(CONFIG | changes))
    save_tensors(Path(folder, "model.safetensors"), tensors)


def save_gguf(path, tensors, config=CONFIG, kind="llama", keys=None, version=3):
    """`tensors` are as `stored` gives them, with a folder's names."""

    def text(string):
        return struct.pack("<Q", len(string.encode())) + string.encode()

    def value(x):
        if isinstance(x, str):
            return struct.pack("<I", 8) + text(x)
        return struct.pack("<If", 6, x) if isinstance(x, float) else struct.pack("<II", 4, x)

    metadata = {"general.architecture": kind, "tokenizer.ggml.model": "none"}
    metadata |= {f"{kind}.{key}": config[name] for key, name in KEYS.items()} | (keys or {})
    header = struct.pack("<4sIQQ", b"GGUF", version, len(tensors), len(metadata))
    header += b"".join(text(key) + value(x) for key, x in metadata.items())
    parts, offset = [], 0
    for name, (dtype, shape, rows) in tensors.items():
        if kind == "llama" and ("q_proj" in name or "k_proj" in name):
            by_half = rows.reshape(-1, 2, config["head_dim"] // 2, *rows.shape[1:])
            rows = by_half.swapaxes(1, 2)
        for old, new in NAMES.items():
            name = name.replace(old, new)
        layout = f"<I{len(shape)}QIQ"
        header += text(name) + struct.pack(layout, len(shape), *shape[::-1], TYPES[dtype], offset)
        parts.append(rows.tobytes() + bytes(-rows.nbytes % 32))
        offset += len(parts[-1])
    with open(path, "wb") as file:
        file.writelines([header, bytes(-len(header) % 32), *parts])


def frequencies(scaling=None):
    """Radians for each position, by pair; and what queries and keys grow by."""
    plain = CONFIG["rope_theta"] ** -(np.arange(32) / 32)
    if scaling is None:
        return plain, 1
    slowed, original = plain / scaling["factor"], scaling.get("original_max_position_embeddings")
    if scaling is LLAMA3:
        kept = np.interp(original * plain / (2 * np.pi), [1, 4], [0, 1])
        return kept * plain + (1 - kept) * slowed, 1
    if scaling is YARN:
        first, last = 32 * np.log(original / (2 * np.pi * np.array([32, 1]))) / np.log(500)
        kept = np.interp(np.arange(32), [max(np.floor(first), 0), np.ceil(last)], [1, 0])
        return kept * plain + (1 - kept) * slowed, 1 + np.log(4) / 10
    return slowed, 1


def llama(w, tokens, scaling=None):
    """The last position's logits."""

    def linear(x, name):
        return x @ w[name + ".weight"].T + w.get(name + ".bias", 0)

    def heads(x, name):
        return linear(x, name).reshape(*tokens.shape, -1, 64).swapaxes(1, 2)

    def turned(x):
        angles, gain = frequencies(scaling)
        turns = np.exp(1j * np.arange(tokens.shape[1])[:, None] * angles)
        pairs = gain * (x[..., :32] + 1j * x[..., 32:]) * turns
        return np.concatenate([pairs.real, pairs.imag], -1)

    x = w["model.embed_tokens.weight"][tokens].astype("f8")
    for block in ("model.layers.0.", "model.layers.1."):
        y = rms(x) * w[block + "input_layernorm.weight"]
        q, k, v = (heads(y, f"{block}self_attn.{name}_proj") for name in "qkv")
        shares = np.tril(np.exp(turned(q) @ turned(k).repeat(2, 1).swapaxes(2, 3) / 8))
        mixed = shares / shares.sum(-1, keepdims=True) @ v.repeat(2, 1)
        x = x + linear(mixed.swapaxes(1, 2).reshape(x.shape), block + "self_attn.o_proj")
        y = rms(x) * w[block + "post_attention_layernorm.weight"]
        gate, up = (linear(y, f"{block}mlp.{name}_proj") for name in ("gate", "up"))
        x = x + linear(gate / (1 + np.exp(-gate)) * up, block + "mlp.down_proj")
    head = "lm_head" if "lm_head.weight" in w else "model.embed_tokens"
    return linear(rms(x[:, -1]) * w["model.norm.weight"], head)
