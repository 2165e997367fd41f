"""Five well-known networks as a PyTorch user would run them, to hold `bench MODEL.onnx` against.
Their weights are random, so nothing is downloaded. It needs torchvision and transformers.

    python3 networks.py export DIR [NAME ...]
    python3 networks.py time [NAME ...]

`export` writes NAME.onnx. `time` needs a CUDA card. It replays each network as
one graph, from pinned host memory to pinned host memory, in true f32 and in f16. It tries both
layouts of pictures, and prints the faster.
"""

import argparse
import itertools
import statistics
import time
from importlib import import_module
from pathlib import Path

import torch
from torch import Tensor, nn

NAMES = ("resnet18", "mobilenet_v2", "efficientnet_b0", "vit_b_16", "minilm")
PRECISIONS = {"f32": torch.float32, "f16": torch.float16}
BATCHES = (1, 32)
TOKENS = 128
VOCABULARY = 30522
WARM_CALLS = 5
TIMED_CALLS = 40


class MiniLm(nn.Module):
    """The encoder of all-MiniLM-L6-v2, which gives each text's mean state."""

    def __init__(self, attention: str) -> None:
        super().__init__()
        transformers = import_module("transformers")
        config = transformers.BertConfig(
            vocab_size=VOCABULARY,
            hidden_size=384,
            num_hidden_layers=6,
            intermediate_size=1536,
            attn_implementation=attention,
        )
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, ids: Tensor) -> Tensor:
        states: Tensor = self.bert.encoder(self.bert.embeddings(ids)).last_hidden_state
        return states.mean(1)


def example(name: str, batch: int, dtype: torch.dtype) -> Tensor:
    if name == "minilm":
        return torch.randint(VOCABULARY, (batch, TOKENS))
    return (2 * torch.rand(batch, 3, 224, 224) - 1).to(dtype)


def network(name: str) -> nn.Module:
    torch.manual_seed(1)
    if name == "minilm":
        return MiniLm("sdpa").eval()
    model: nn.Module = import_module("torchvision.models").get_model(name)
    # Fresh batch norms would let activations vanish, and ViT's head starts as zeros.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
            nn.init.normal_(layer.bias, 1.0, 0.1)
        elif isinstance(layer, nn.Linear):
            layer.reset_parameters()
    with torch.no_grad():
        model(example(name, 2, torch.float32))
    return model.eval()


def export(name: str, folder: Path) -> None:
    path = folder / f"{name}.onnx"
    torch.onnx.export(
        network(name),
        (example(name, 2, torch.float32),),
        path,
        input_names=["x"],
        dynamic_axes={"x": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


def replayed_time(model: nn.Module, given: Tensor, layout: torch.memory_format) -> float:
    host = given.pin_memory()

    def forward() -> Tensor:
        on_card = host.to("cuda", non_blocking=True)
        result: Tensor = model(on_card.contiguous(memory_format=layout))
        return result

    # A graph can only be captured on a stream of its own.
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        result = forward().cpu().pin_memory()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        result.copy_(forward(), non_blocking=True)
    times = []
    for _ in range(WARM_CALLS + TIMED_CALLS):
        host.copy_(given)
        start = time.perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_CALLS:])


@torch.no_grad()
def time_network(name: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    layouts = [torch.contiguous_format] + [torch.channels_last] * (name != "minilm")
    model = network(name).cuda()
    for (precision, dtype), batch in itertools.product(PRECISIONS.items(), BATCHES):
        times = []
        for layout in layouts:
            model.to(dtype).to(memory_format=layout)  # type: ignore[call-overload]
            times.append(replayed_time(model, example(name, batch, dtype), layout))
        print(f"{name}, {precision}, batch {batch}: {1e6 * min(times):.0f} us", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    exporting = verbs.add_parser("export")
    exporting.add_argument("folder", type=Path)
    for verb in (exporting, verbs.add_parser("time")):
        verb.add_argument("names", nargs="*", default=NAMES)
    args = parser.parse_args()
    for name in args.names:
        if args.verb == "export":
            export(name, args.folder)
        else:
            time_network(name)


if __name__ == "__main__":
    main()
