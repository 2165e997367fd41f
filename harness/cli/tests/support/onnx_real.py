"""Fetches or exports real models, and holds each engine's answers against ONNX Runtime's.

    onnx_real.py BENCH FOLDER [--engines NAMES] [--device gpu] [--only PATTERN]

FOLDER keeps the files for the next time. Each figure is the largest difference in any output, as a
share of that output's largest magnitude. The U-Net, the head and the LSTM have random weights.

In a quantised model a number near a tie may get either code, which moves the answer by a few
percent; ONNX Runtime differs from itself in that way. A misreading would spoil every input, so such
a model gets several short ones. Their median is held to the tolerance, and their worst is shown.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime

TOLERANCE = 1e-4
ROWS = 2
TOKENS = 12
DEPTH = 7
QUANTISED_TOKENS = 2
QUANTISED_DRAWS = 7


def downloaded(repository, file):
    from huggingface_hub import hf_hub_download

    return lambda path: shutil.copy(hf_hub_download(repository, file), path)


def by_optimum(repository, task, file="model.onnx"):
    def make(path):
        folder = path.parent / repository.split("/")[1]
        if not (folder / file).exists():
            from optimum.exporters.onnx import main_export

            main_export(repository, folder, task=task, do_validation=False)
        path.symlink_to(Path(folder.name, file))

    return make


def quantised(static):
    def make(path):
        from onnxruntime import quantization

        source = made(path.parent, "minilm")
        if not static:
            return quantization.quantize_dynamic(source, path, per_channel=True, reduce_range=True)
        batches = (inputs_for(onnxruntime.InferenceSession(source), seed) for seed in range(9, 13))
        reader = type("Reader", (), {"get_next": lambda _: next(batches, None)})()
        products = {"op_types_to_quantize": ["MatMul"], "reduce_range": True}
        return quantization.quantize_static(source, path, reader, **products)

    return make


def optimised(path):
    from onnxruntime.transformers.optimizer import optimize_model

    source = str(made(path.parent, "minilm"))
    optimize_model(source, "bert", num_heads=12, hidden_size=384).save_model_to_file(str(path))


def by_torch(build, dynamo):
    def make(path):
        import torch

        torch.manual_seed(1)
        model, inputs, axes = build()
        dynamic = {"dynamic_shapes": tuple(axes.values())} if dynamo else {"dynamic_axes": axes}
        given = tuple(inputs.values())
        torch.onnx.export(
            model.eval(), given, path, input_names=list(inputs), dynamo=dynamo, **dynamic
        )

    return make


def t5():
    import torch
    from transformers import T5ForConditionalGeneration

    class Whole(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.t5 = T5ForConditionalGeneration.from_pretrained("google-t5/t5-small")

        def forward(self, ids, mask, answer):
            return self.t5(ids, mask, answer, use_cache=False).logits

    ids, answer = torch.randint(100, (2, 9)), torch.randint(100, (2, 5))
    asked = {0: "batch", 1: "sequence_length"}
    axes = {"input_ids": asked, "attention_mask": asked, "answer": {0: "batch", 1: "written"}}
    return Whole(), dict(zip(axes, (ids, torch.ones_like(ids), answer), strict=True)), axes


def dinov2():
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small", return_dict=False)
    axes = {0: "batch", 2: "height", 3: "width"}
    return model, {"pixel_values": torch.randn(2, 3, 56, 56)}, {"pixel_values": axes}


def small(name):
    def build():
        import onnx_networks

        model, example, axes = getattr(onnx_networks, name)()
        return model, {"x": example}, {"x": axes}

    return build


def classifier(path):
    from skl2onnx import to_onnx
    from sklearn import datasets, neural_network, pipeline, preprocessing

    pictures, digits = datasets.load_digits(return_X_y=True)
    steps = [preprocessing.StandardScaler(), neural_network.MLPClassifier(random_state=1)]
    fitted = pipeline.make_pipeline(*steps).fit(pictures, digits)
    path.write_bytes(to_onnx(fitted, pictures[:1].astype("f4")).SerializeToString())


WITH_PAST = "text-generation-with-past"
T5 = ("google-t5/t5-small", "text2text-generation-with-past")
MODELS = {
    "minilm": downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-optimised": optimised,
    "minilm-dynamic-int8": quantised(static=False),
    "minilm-static-int8": quantised(static=True),
    "dinov2": by_torch(dinov2, dynamo=False),
    "t5-torchscript": by_torch(t5, dynamo=False),
    "t5-dynamo": by_torch(t5, dynamo=True),
    "t5-encoder": by_optimum(*T5, "encoder_model.onnx"),
    "t5-decoder-cache": by_optimum(*T5, "decoder_with_past_model.onnx"),
    "t5-decoder-merged": by_optimum(*T5, "decoder_model_merged.onnx"),
    "distilgpt2-cache": by_optimum("distilbert/distilgpt2", WITH_PAST),
    "smollm2-cache": by_optimum("HuggingFaceTB/SmolLM2-135M-Instruct", WITH_PAST),
    "wav2vec2": by_optimum("facebook/wav2vec2-base-960h", "automatic-speech-recognition"),
    "unet": by_torch(small("unet"), dynamo=False),
    "yolo-head": by_torch(small("yolo_head"), dynamo=False),
    "lstm": by_torch(small("lstm"), dynamo=False),
    "mlp-classifier": classifier,
}


def made(folder, name):
    path = folder / f"{name}.onnx"
    if not path.exists():
        MODELS[name](path)
    return path


def inputs_for(session, seed, tokens=TOKENS):
    random = np.random.default_rng(seed)
    names = [port.name for port in session.get_inputs()]
    new = 1 if any(name.startswith("past") for name in names) else tokens

    def length(port, axis, dimension):
        if isinstance(dimension, int) or axis == 0:
            return dimension if isinstance(dimension, int) else ROWS
        if port.name == "input_values":
            return 8000
        known = {"\\+": DEPTH + new, "past|encoder": DEPTH, "channel": 3, "height|width": 112}
        return next((n for pattern, n in known.items() if re.search(pattern, dimension)), new)

    def array(port):
        shape = [length(port, *pair) for pair in enumerate(port.shape)]
        if "float" in port.type:
            return random.standard_normal(shape).astype("f4")
        if "bool" in port.type:
            return np.ones(shape, bool)
        if "mask" in port.name:
            return (np.arange(shape[1]) < shape[1] - np.arange(ROWS)[:, None]).astype("i8")
        return random.integers(0, 2 if "type" in port.name else 500, shape)

    inputs = {port.name: array(port) for port in session.get_inputs()}
    return after_prompt(session, inputs, random) if "past_key_values.0.key" in inputs else inputs


def after_prompt(session, inputs, random):
    """With the cache that a prompt leaves. A random one makes SmolLM2 too sensitive for f32."""
    pasts = [name for name in inputs if name.startswith("past")]
    prompt = {name: inputs[name][:, :, :0] for name in pasts}
    prompt["input_ids"] = random.integers(0, 500, (ROWS, DEPTH))
    prompt["attention_mask"] = np.ones((ROWS, DEPTH), "i8")
    prompt["position_ids"] = np.tile(np.arange(DEPTH), (ROWS, 1))
    caches = session.run([name.replace("past_key_values", "present") for name in pasts], prompt)
    return inputs | dict(zip(pasts, caches, strict=True), position_ids=np.full((ROWS, 1), DEPTH))


def answers(path, inputs, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 3
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_outputs()]
    # A classifier gives each row's shares as a map.
    found = [
        np.array([list(row.values()) for row in out]) if isinstance(out, list) else out
        for out in session.run(None, inputs)
    ]
    return {name: out for name, out in zip(names, found, strict=True) if out.size}


def difference(expected, found):
    shares = [np.abs(found[k] - out).max() / np.abs(out).max() for k, out in expected.items()]
    return max(shares)


def differences(args, path, inputs):
    """ONNX Runtime's own with its optimisations, and each engine's."""
    levels = onnxruntime.GraphOptimizationLevel
    expected = answers(path, inputs, levels.ORT_DISABLE_ALL)
    yield difference(expected, answers(path, inputs, levels.ORT_ENABLE_ALL))
    np.savez(args.folder / "in.npz", **inputs)
    for engine in args.engines.split(","):
        command = [args.bench, "eval", path.name, "--engine", engine, "--device", args.device]
        command += ["--inputs", "in.npz", "--output", "out.npz", "--timeout", "900"]
        subprocess.run(command, cwd=args.folder, capture_output=True, text=True, check=True)
        yield difference(expected, np.load(args.folder / "out.npz"))


def compare(args, name):
    """Its row of the table, and whether every engine agrees."""
    path = made(args.folder, name)
    session = onnxruntime.InferenceSession(path)
    draws, tokens = (QUANTISED_DRAWS, QUANTISED_TOKENS) if "int8" in name else (1, TOKENS)
    try:
        found = [[*differences(args, path, inputs_for(session, n, tokens))] for n in range(draws)]
    except subprocess.CalledProcessError as failure:
        return [name, failure.stderr.strip()], False
    usual, worst = np.median(found, 0), np.max(found, 0)
    cells = [f"{a:.1e}" + f" ({b:.1e})" * (draws > 1) for a, b in zip(usual, worst, strict=True)]
    return [name, *cells], bool((usual[1:] <= TOLERANCE).all())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=os.path.abspath)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--engines", default="evaluator,blas,opencl")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", default="")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    onnxruntime.set_default_logger_severity(3)
    print(f"model | ONNX Runtime {onnxruntime.__version__}, optimised | {args.engines}")
    failures = 0
    for name in filter(re.compile(args.only).search, MODELS):
        cells, agrees = compare(args, name)
        print(" | ".join(cells if agrees else [*cells, "DIFFERS"]), flush=True)
        failures += not agrees
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
