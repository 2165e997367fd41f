"""An MLP, a CNN and a transformer encoder, as each of PyTorch's exporters writes them."""

import numpy as np
import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(90, 32), nn.Embedding(128, 32)
        self.split, self.norm = nn.Linear(32, 96), nn.LayerNorm(32)
        self.wide = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32))

    def forward(self, ids, mask):
        rows, length = ids.shape
        x = self.tokens(ids) + self.places(torch.arange(length))
        q, k, v = self.split(x).view(rows, length, 3, 4, 8).permute(2, 0, 3, 1, 4)
        scores = (q @ k.transpose(2, 3) / 8**0.5).masked_fill(mask[:, None, None] == 0, -torch.inf)
        x = self.norm(x + (scores.softmax(-1) @ v).transpose(1, 2).reshape(rows, length, 32))
        return ((x + self.wide(x)) * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def models():
    torch.manual_seed(1)
    mlp = [nn.Linear(12, 40), nn.BatchNorm1d(40), nn.SiLU(), nn.Linear(40, 5), nn.LogSoftmax(1)]
    cnn = [nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU6(), nn.MaxPool2d(3, 2, 1)]
    cnn += [nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.Conv2d(16, 8, 3, padding=1, groups=2)]
    cnn += [nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4)]
    mask = (torch.arange(9) < torch.tensor([[9], [4], [6]])).long()
    yield "mlp", nn.Sequential(*mlp), {"x": torch.randn(3, 12)}
    yield "cnn", nn.Sequential(*cnn), {"x": torch.randn(3, 3, 22, 22)}
    yield "encoder", Encoder(), {"ids": torch.randint(90, (3, 9)), "mask": mask}


for kind, model, inputs in models():
    model.eval()
    arguments, names = tuple(inputs.values()), {"input_names": list(inputs), "output_names": ["y"]}
    axes = {0: "batch", 1: "tokens"} if kind == "encoder" else {0: "batch"}
    for opset in (11, 17):
        old = {"dynamic_axes": dict.fromkeys(inputs, axes), "opset_version": opset}
        torch.onnx.export(model, arguments, f"{kind}-{opset}.onnx", dynamo=False, **names, **old)
    shapes = (axes,) * len(inputs)
    torch.onnx.export(model, arguments, f"{kind}-new.onnx", dynamic_shapes=shapes, **names)
    np.savez(f"{kind}-in.npz", **{name: tensor.numpy() for name, tensor in inputs.items()})
    np.savez(f"{kind}-out.npz", y=model(*arguments).detach().numpy())
