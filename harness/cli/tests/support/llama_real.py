"""Prepares what `make test-llama` holds Overtake against: SmolLM2-135M with its answers by
transformers, and files that llama.cpp's quantiser wrote, with their weights by the gguf package.

    python llama_real.py FOLDER LLAMA_QUANTIZE
"""

import subprocess
import sys
from pathlib import Path

import gguf
import llamas
import numpy as np
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "A graphics card is faster than a processor when"
FORMATS = ("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_K_M", "Q6_K")


@torch.no_grad()
def answers(folder):
    path = snapshot_download(
        MODEL, local_dir=folder / "smollm2", allow_patterns=["*.json", "model.safetensors"]
    )
    model = AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32)
    tokens = AutoTokenizer.from_pretrained(path)(PROMPT, return_tensors="pt").input_ids
    np.save(folder / "prompt.npy", tokens.numpy())
    np.save(folder / "logits.npy", model(tokens).logits[:, -1].numpy())
    for _ in range(32):
        next_token = model(tokens, use_cache=False).logits[:, -1:].argmax(-1)
        tokens = torch.cat([tokens, next_token], 1)
    np.save(folder / "greedy.npy", tokens[:, -32:].numpy())


def quantised(folder, quantiser):
    """SmolLM2's rows are no multiple of 256, so these files are of a small random model."""
    random = np.random.default_rng(1)
    shapes = llamas.shapes(llamas.CONFIG)
    weights = {name: random.standard_t(4, shape) / 16 for name, shape in shapes.items()}
    llamas.save_gguf(folder / "source.gguf", llamas.stored(weights, ["f32"]))
    for name in FORMATS:
        file = folder / f"{name}.gguf"
        command = [quantiser, folder / "source.gguf", file, name]
        subprocess.run(command, check=True, capture_output=True)
        tensors = gguf.GGUFReader(file).tensors
        arrays = {t.name: gguf.quants.dequantize(t.data, t.tensor_type) for t in tensors}
        np.savez(folder / f"{name}.npz", **arrays)


if __name__ == "__main__":
    answers(Path(sys.argv[1]))
    quantised(Path(sys.argv[1]), sys.argv[2])
