"""The workloads' models in plain NumPy, written from their definitions and not from their array
programs; and the files that users would bring."""

import gzip
import json
import struct
from pathlib import Path

import numpy as np

TYPES = {"float16": "F16", "float32": "F32", "uint16": "BF16", "bool": "BOOL"}


def save_tensors(path, tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        dtype = TYPES[array.dtype.name]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def load_tensors(path):
    file = Path(path).read_bytes()
    start = 8 + struct.unpack("<Q", file[:8])[0]
    return {
        name: np.frombuffer(file[start:][slice(*info["data_offsets"])], "f4").reshape(info["shape"])
        for name, info in json.loads(file[8:start]).items()
    }


def brain(array):
    """The bits of a bfloat16."""
    return (array.astype("f4").view("u4") >> 16).astype("u2")


def save_fvecs(path, rows):
    lengths = np.full((len(rows), 1), rows.shape[1], "i4").view("f4")
    np.hstack([lengths, rows.astype("f4")]).tofile(path)


def save_idx(path, array):
    file = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    file += array.astype("u1").tobytes()
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(gzip.compress(file) if path.endswith(".gz") else file)


def assert_close(path, expected, share=1e-5):
    got = np.load(path)
    assert got.shape == expected.shape, (got.shape, expected.shape)
    assert np.abs(got - expected).max() <= share * np.abs(expected).max(), path


def denoise(w, x):
    def a(t):
        return max(np.cos(np.pi * t / 20) ** 2, 0.001)

    for t in range(10, 0, -1):
        given = np.hstack([x, np.tile(np.eye(10)[t - 1], (len(x), 1))])
        hidden = np.maximum(given @ w["w1"] + w["b1"], 0)
        clean = 2 / (1 + np.exp(-(hidden @ w["w2"] + w["b2"]))) - 1
        noise = (x - a(t) ** 0.5 * clean) / (1 - a(t)) ** 0.5
        x = a(t - 1) ** 0.5 * clean + (1 - a(t - 1)) ** 0.5 * noise
    return x


def attention(qkv, heads, damping=1):
    queries, keys, values = (np.split(part, heads, -1) for part in np.split(qkv, 3, -1))
    mixed = []
    for q, k, v in zip(queries, keys, values, strict=True):
        scores = q @ k.swapaxes(1, 2) / q.shape[-1] ** 0.5 / damping
        weights = np.tril(np.exp(scores))
        mixed.append(weights / weights.sum(-1, keepdims=True) @ v)
    return np.concatenate(mixed, -1)


def rms(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def gpt(w, tokens, layers, heads):
    x = rms(w["token_embedding"][tokens] + w["position_embedding"])
    for name in (f"layer{layer}." for layer in range(layers)):
        x = x + attention(rms(x) @ w[name + "qkv"], heads) @ w[name + "out"]
        x = x + np.maximum(rms(x) @ w[name + "up"], 0) @ w[name + "down"]
    return x @ w["head"]


CONFIG = dict(model_type="gpt2", vocab_size=53, n_positions=9, n_embd=12, n_layer=2, n_head=3)


def gpt2_weights():
    """Every number is exact in f16 and in bf16."""
    shapes = {"wte.weight": (53, 12), "wpe.weight": (9, 12), "lm_head.weight": (53, 12)}
    block = {"ln_1": (12,), "attn.c_attn": (12, 36), "attn.c_proj": (12, 12)}
    block |= {"ln_2": (12,), "mlp.c_fc": (12, 48), "mlp.c_proj": (48, 12)}
    parts = {f"h.{layer}.{name}": shape for layer in (0, 1) for name, shape in block.items()}
    for name, shape in (parts | {"ln_f": (12,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    random = np.random.default_rng(1)
    return {name: random.integers(-99, 99, shape) / 128 for name, shape in shapes.items()}


def save_gpt2(folder, files, **changes):
    Path(folder).mkdir()
    Path(folder, "config.json").write_text(json.dumps(CONFIG | changes))
    for name, tensors in files.items():
        save_tensors(Path(folder, name), tensors)
    if len(files) > 1:
        index = {"weight_map": {key: name for name, tensors in files.items() for key in tensors}}
        Path(folder, "model.safetensors.index.json").write_text(json.dumps(index))


def gpt2(w, tokens, head="wte", by_layer=False):
    def dense(x, name):
        return x @ w[name + ".weight"] + w[name + ".bias"]

    def norm(x, name):
        return rms(x - x.mean(-1, keepdims=True)) * w[name + ".weight"] + w[name + ".bias"]

    x = w["wte.weight"][tokens] + w["wpe.weight"][: tokens.shape[1]]
    for layer in (0, 1):
        h = f"h.{layer}."
        qkv = dense(norm(x, h + "ln_1"), h + "attn.c_attn")
        x = x + dense(attention(qkv, 3, layer + 1 if by_layer else 1), h + "attn.c_proj")
        y = dense(norm(x, h + "ln_2"), h + "mlp.c_fc")
        y = y / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (y + 0.044715 * y**3)))
        x = x + dense(y, h + "mlp.c_proj")
    return norm(x[:, -1], "ln_f") @ w[head + ".weight"].T
