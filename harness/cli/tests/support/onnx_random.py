"""Random graphs, on `bench eval` and on ONNX Runtime. A node's own test cases give it plain inputs;
here it meets whatever other nodes have transposed, expanded, folded or joined.

    onnx_random.py BENCH FIRST_SEED COUNT [ENGINES]
"""

import random
import subprocess
import sys

import numpy as np
import onnxruntime
from onnx_writer import Model

NODES = 24
LARGEST = 20_000


def run(m, inputs, **outputs):
    m.save("random.onnx", **outputs)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession("random.onnx", options).run(None, inputs)


def step(m, r, x, shape, others):
    """Adds a node or a few. ONNX Runtime decides whether they make sense."""

    def normal(*shape):
        return np.random.default_rng(r.randrange(2**32)).uniform(-1, 1, shape).astype("f")

    def each(*choices):
        return [r.choice(choices) for _ in shape[2:]]

    def regrouped():
        left, extents = int(np.prod(shape)), []
        for _ in range(r.randint(1, 4)):
            extents.append(r.choice([n for n in range(1, 13) if left % n == 0]))
            left //= extents[-1]
        return [*extents, -1]

    def convolution():
        groups = r.choice([n for n in range(1, shape[1] + 1) if shape[1] % n == 0])
        filters = normal(groups * r.randint(1, 3), shape[1] // groups, *each(1, 2, 3))
        return m("Conv", x, filters, group=groups, dilations=each(1, 1, 2), **sweep)

    rank, other = len(shape), r.choice(others)
    axis, keep = r.randrange(rank), r.randrange(2)
    length, axes = shape[axis], r.sample(range(rank), r.randint(1, rank))
    thin = [r.choice([1, n]) for n in shape][r.randrange(rank) :]
    ids = np.array([r.randrange(-length, length) for _ in range(4)])
    sweep = {"strides": each(1, 2), "pads": each(0, 1) + each(0, 1)}
    # ONNX Runtime lets a pool's window be larger than its input, and ONNX does not.
    padded = np.reshape(sweep["pads"], (2, -1)).sum(0) + shape[2:]
    window = [int(n) for n in np.minimum(each(2, 3), padded)]
    pool = {"kernel_shape": window, "ceil_mode": keep, **sweep}
    ends = [[r.randint(-length - 1, length + 1)] for _ in range(2)]
    pads = [r.randrange(2) for _ in range(2 * rank)]
    choices = [
        lambda: m("Transpose", x, perm=r.sample(range(rank), rank)),
        lambda: m("Transpose", x, perm=r.sample(range(rank), rank)),
        lambda: m("Reshape", x, regrouped()),
        lambda: m("Flatten", x, axis=axis),
        lambda: m("Unsqueeze", x, [axis]),
        lambda: m("Expand", x, [r.choice([1, 3]) if n == 1 else n for n in [1] * keep + shape]),
        lambda: m("Expand", normal(*thin), m("Shape", x)),
        lambda: m("Tile", x, [r.choice([1, 1, 2]) for _ in shape]),
        lambda: m("Slice", x, *ends, [axis], [r.choice([1, 2, -1, -2])]),
        lambda: m("Split", x, axis=axis, num_outputs=2, results=2)[keep],
        lambda: m("Concat", x, r.choice([other, m("Neg", x)]), axis=axis),
        lambda: m("Gather", x, r.choice([ids, ids[0], ids.reshape(2, 2)]), axis=axis),
        lambda: m("Pad", x, pads, mode=r.choice(["constant", "edge"])),
        lambda: m(r.choice(["Add", "Sub", "Mul", "Max"]), x, r.choice([other, normal(*thin)])),
        lambda: m("Where", normal(*thin) > 0, x, r.choice([other, np.float32(0.5)])),
        lambda: m(r.choice(["Relu", "Erf", "Tanh", "Gelu", "HardSwish"]), x),
        lambda: m(r.choice(["ReduceSum", "ReduceMean", "ReduceMax"]), x, axes, keepdims=keep),
        lambda: m(r.choice(["Softmax", "LogSoftmax"]), x, axis=axis),
        lambda: m("LayerNormalization", x, normal(*shape[axis:]), axis=axis, epsilon=0.1),
        lambda: m("TopK", x, [r.randint(1, length)], axis=axis, largest=keep, results=2)[0],
        lambda: m("CumSum", x, axis, reverse=keep),
        lambda: m("MatMul", x, r.choice([other, normal(shape[-1], r.randint(1, 20))])),
        lambda: m("MatMul", normal(r.randint(1, 9), shape[max(rank - 2, 0)]), x),
        lambda: convolution() if rank > 2 else x,
        lambda: m("MaxPool", x, **pool) if rank > 2 else x,
        lambda: m("AveragePool", x, count_include_pad=r.randrange(2), **pool) if rank > 2 else x,
    ]
    return r.choice(choices)()


def check(bench, seed, engines):
    r, m = random.Random(seed), Model(opset=20)
    shape = [r.choice([1, 2, 3, 4, 6, 16]) for _ in range(r.randint(2, 4))]
    inputs = {"x": np.random.default_rng(seed).uniform(-1, 1, shape).astype("f")}
    shapes = {m.input("x", "float32", ["batch", *shape[1:]]): shape}
    while len(shapes) <= NODES:
        x = r.choice([name for name in shapes if shapes[name]][-3:])
        before = len(m.nodes)
        name = step(m, r, x, shapes[x], list(shapes))
        try:
            [array] = run(m, inputs, y=name)
        except Exception:
            array = np.zeros(0)
        if 0 < array.size <= LARGEST and array.ndim <= 6 and np.abs(array).max() < 30:
            shapes[name] = list(array.shape)
        else:
            del m.nodes[before:]
    # What is no output may be fused away.
    outputs = {f"y{nth}": name for nth, name in enumerate(shapes) if nth % 4 == 0}
    expected = dict(zip(outputs, run(m, inputs, **outputs), strict=True))
    np.savez("in.npz", **inputs)
    for engine in engines:
        flags = ["--engine", engine, "--inputs", "in.npz", "--output", "out.npz"]
        done = subprocess.run(
            [bench, "eval", "random.onnx", *flags], capture_output=True, text=True
        )
        # An output that cancels to rounding errors is saved, though no check can confirm it.
        is_saved = done.returncode == 0 or "cannot be checked" in done.stderr
        assert is_saved, f"seed {seed} on {engine}: {done.stderr}"
        for name, found in np.load("out.npz").items():
            wanted, where = expected[name], f"seed {seed} on {engine}: {name}"
            assert found.shape == wanted.shape, where
            assert np.abs(found - wanted).max() <= 1e-4 * max(1, np.abs(wanted).max()), where


if __name__ == "__main__":
    bench, first, count, *engines = sys.argv[1:]
    for seed in range(int(first), int(first) + int(count)):
        check(bench, seed, engines or ["evaluator", "blas", "opencl"])
