"""Small ONNX models, each with rows of inputs and what plain NumPy makes of them."""

import math

import numpy as np
from onnx_writer import Model

RANDOM = np.random.default_rng(8)
VOCABULARY = 50


def normal(*shape, dtype="float32"):
    return (RANDOM.standard_normal(shape) / math.sqrt(math.prod(shape[1:]))).astype(dtype)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def agree(name, tolerance=1e-5):
    """Holds out.npz against what NumPy made of a model."""
    found = np.load("out.npz")
    for key, wanted in np.load(f"{name}-out.npz").items():
        assert found[key].shape == wanted.shape, (key, found[key].shape)
        assert np.abs(found[key] - wanted).max() <= tolerance * np.abs(wanted).max(), key


def mlp(name="mlp", batch="N", rows=5, dtype="float32", data=None):
    m, x = Model(), 4 * normal(rows, 20, dtype=dtype)
    w1, b1, w2 = (normal(*shape, dtype=dtype) for shape in [(24, 20), (24,), (24, 10)])
    hidden = m("Gemm", m.input("x", dtype, [batch, 20]), w1, b1, transB=1, name="/first")
    scores = m("MatMul", m("Relu", hidden), w2, name="/second")
    _, best = m("TopK", scores, [3], results=2)
    m.save(f"{name}.onnx", data, shares=m("Softmax", scores), best=best)

    scores = np.maximum(x.astype(float) @ w1.T + b1, 0) @ w2
    np.savez(f"{name}-in.npz", x=x)
    np.savez(f"{name}-out.npz", shares=softmax(scores), best=np.argsort(-scores)[:, :3])


def windows(x, size, stride, pad, fill):
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    every = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))
    return every[:, :, ::stride, ::stride]


def convolve(x, filters, stride, groups):
    parts = zip(np.split(windows(x, 3, stride, 1, 0), groups, 1), np.split(filters, groups))  # noqa: B905
    return np.concatenate([np.einsum("nchwij,fcij->nfhw", *part) for part in parts], 1)


def cnn():
    m, x = Model(opset=11), 20 * normal(3, 3, 19, 17)
    value, plain = m.input("pixels", "float32", ["batch", 3, "height", "width"]), x.astype(float)
    # The third has more than one block of K, and its windows are read where they lie.
    for filters, stride, groups in [(8, 1, 1), (72, 2, 1), (16, 1, 1), (16, 1, 16), (8, 1, 2)]:
        w, bias = normal(filters, plain.shape[1] // groups, 3, 3), normal(filters)
        value = m("Conv", value, w, bias, strides=[stride] * 2, pads=[1] * 4, group=groups)
        value = m("Relu", value)
        plain = np.maximum(convolve(plain, w, stride, groups) + bias[:, None, None], 0)
    gain, bias, mean, variance = normal(8), normal(8), normal(8), 1 + normal(8) ** 2
    value = m("BatchNormalization", value, gain, bias, mean, variance)
    plain = (
        (plain.transpose(0, 2, 3, 1) - mean) / np.sqrt(variance + 1e-5) * gain + bias
    ).transpose(0, 3, 1, 2)
    value = m("MaxPool", value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    plain = windows(plain, 3, 2, 1, -np.inf).max((4, 5))
    m.save("cnn.onnx", flat=m("Flatten", value), pooled=m("GlobalAveragePool", value))
    np.savez("cnn-in.npz", pixels=x)
    np.savez("cnn-out.npz", flat=plain.reshape(3, -1), pooled=plain.mean((2, 3), keepdims=True))


def encoder(rows=3):
    m, width, heads = Model(), 16, 2
    ids, mask = RANDOM.integers(0, VOCABULARY, (rows, 7)), np.ones((rows, 7), np.int64)
    mask[0, 4:] = 0
    table, places, w = 4 * normal(VOCABULARY, width), normal(128, width), normal(width, 3 * width)
    gain, bias = normal(width), normal(width)

    shape = m("Shape", m.input("ids", "int64", ["batch_size", "tokens"]))
    positions = m("Gather", places, m("Range", 0, m("Gather", shape, 1), 1))
    x = m("Add", m("Gather", table, "ids", name="/embed"), positions)
    apart = m("Concat", shape, [heads, -1], axis=0)
    q, k, v = (
        m("Reshape", part, apart) for part in m("Split", m("MatMul", x, w), axis=2, results=3)
    )
    q, v = (m("Transpose", part, perm=[0, 2, 1, 3]) for part in (q, v))
    kept = m("Cast", m.input("attention_mask", "int64", ["batch_size", "tokens"]), to=9)
    # As transformers does, it picks each item of the mask by its place.
    every = m("Reshape", m("Range", 0, m("ReduceProd", shape, keepdims=0), 1), shape)
    kept = m("Gather", m("Reshape", kept, [-1]), every)
    scores = m("MatMul", q, m("Transpose", k, perm=[0, 2, 3, 1]))
    scores = m("Where", m("Unsqueeze", kept, [1, 2]), scores, np.finfo("f").min)
    mixed = m("Transpose", m("MatMul", m("Softmax", scores), v), perm=[0, 2, 1, 3])
    x = m("LayerNormalization", m("Add", x, m("Reshape", mixed, [0, 0, -1])), gain, bias)
    m.save("encoder.onnx", hidden=m("Mul", x, m("Erf", x)))

    x = table[ids].astype(float) + places[:7]
    q, k, v = (part.reshape(rows, 7, heads, -1) for part in np.split(x @ w, 3, 2))
    scores = np.where(mask[:, None, None], np.einsum("bihd,bjhd->bhij", q, k), -np.inf)
    x += np.einsum("bhij,bjhd->bihd", softmax(scores), v).reshape(x.shape)
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias
    np.savez("encoder-in.npz", attention_mask=mask, ids=ids)
    np.savez("encoder-out.npz", hidden=x * np.vectorize(math.erf)(x))


def mixed():
    """Bytes go in, a layer works in halves, and a tail in f32 adds what a half could not hold."""
    m, pixels, w = (
        Model(),
        RANDOM.integers(0, 256, (3, 16), "uint8"),
        normal(16, 4, dtype="float16"),
    )
    halves = m("Cast", m.input("pixels", "uint8", ["N", 16]), to=10)
    scores = m("Cast", m("MatMul", halves, w), to=1)
    offset = m.input("offset", "float32", ["N", 4])
    is_positive = m("Greater", scores, np.float32(0))
    m.save("mixed.onnx", y=m("Add", scores, offset), is_positive=is_positive)
    scores, offset = (pixels @ w.astype(float)).astype("float16"), 1e5 + normal(3, 4)
    np.savez("mixed-in.npz", pixels=pixels, offset=offset)
    np.savez("mixed-out.npz", y=scores + offset)


def cached(depth=3):
    """One token attends to a cache of earlier ones and to itself."""
    m, x, past = Model(), normal(2, 1, 8), normal(2, depth, 8)
    token = m.input("x", "float32", ["batch_size", "sequence_length", 8])
    cache = m.input("past_key_values.0.key", "float32", ["batch_size", "past_sequence_length", 8])
    total = "past_sequence_length + sequence_length"
    mask = m("Unsqueeze", m.input("attention_mask", "float32", ["batch_size", total]), [1])
    keys = m("Concat", cache, token, axis=1)
    scores = m("Mul", m("MatMul", token, m("Transpose", keys, perm=[0, 2, 1])), mask)
    m.save("cached.onnx", y=m("MatMul", m("Softmax", scores), keys), **{"present.0.key": keys})
    keys = np.concatenate([past, x], 1)
    np.savez("cached-in.npz", x=x, **{"past_key_values.0.key": past})
    np.savez("cached-out.npz", y=softmax(x @ keys.swapaxes(1, 2)) @ keys, **{"present.0.key": keys})


def steps_first():
    m, x = Model(), normal(6, 40, 3)
    m.save("steps.onnx", y=m("CumSum", m.input("x", "float32", ["steps", "batch", 3]), 0))
    np.savez("steps-in.npz", x=x)
    np.savez("steps-out.npz", y=x.cumsum(0))


def quantised():
    m, x, w = Model(), normal(5, 64), RANDOM.integers(-127, 128, (64, 1000), "int8")
    real = m("DequantizeLinear", w, np.float32(0.01))
    m.save("quantised.onnx", y=m("MatMul", m.input("x", "float32", ["N", 64]), real))
    np.savez("quantised-in.npz", x=x)
    np.savez("quantised-out.npz", y=x @ (0.01 * w))


def requantised():
    """Deep enough that some number is near a tie, and each layer is rounded to codes anew."""
    m = Model()
    x = m.input("x", "float32", ["N", 256, 256])
    for _ in range(6):
        codes = m("QuantizeLinear", m("Tanh", x), np.float32(0.008), np.int8(0))
        x = m("MatMul", m("DequantizeLinear", codes, np.float32(0.008)), 2 * normal(256, 256))
    m.save("requantised.onnx", y=x)
