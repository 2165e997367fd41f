"""Small networks in PyTorch. Each comes with an example input, and that input's free axes."""

import torch
from torch import nn
from torch.nn import functional

PICTURES = {0: "batch", 2: "height", 3: "width"}


def layer(before, after, stride=1, activation=nn.ReLU):
    return nn.Sequential(
        nn.Conv2d(before, after, 3, stride, 1), nn.BatchNorm2d(after), activation()
    )


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([layer(3, 16), layer(16, 32), layer(32, 64)])
        self.wider = nn.ConvTranspose2d(64, 32, 2, 2)
        self.up = nn.ModuleList([layer(64, 32), layer(48, 16)])
        self.last = nn.ConvTranspose2d(16, 2, 3, 2, 1, 1)

    def forward(self, x):
        fine = self.down[0](x)
        middle = self.down[1](functional.max_pool2d(fine, 2))
        coarse = self.down[2](functional.max_pool2d(middle, 2))
        x = self.up[0](torch.cat([middle, self.wider(coarse)], 1))
        x = functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
        return self.last(self.up[1](torch.cat([fine, x], 1)))


class Head(nn.Module):
    """Two scales of features, and boxes that are decoded in place on a grid."""

    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(layer(3, 16, 2, nn.SiLU), layer(16, 32, 2, nn.SiLU))
        self.coarse = nn.Sequential(layer(32, 32, 2, nn.SiLU), nn.MaxPool2d(5, 1, 2))
        self.boxes = nn.Conv2d(64, 3 * 9, 1)

    def forward(self, x):
        fine = self.fine(x)
        both = torch.cat([fine, functional.interpolate(self.coarse(fine), scale_factor=2.0)], 1)
        rows, _, height, width = both.shape
        y = self.boxes(both).view(rows, 3, 9, height, width).permute(0, 1, 3, 4, 2).sigmoid()
        grid = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        y[..., :2] = (y[..., :2] * 2 - 0.5 + torch.stack(grid[::-1], 2)) * 4
        y[..., 2:4] = (y[..., 2:4] * 2) ** 2 * torch.tensor([10.0, 13.0])
        return y.reshape(rows, -1, 9)


class Tagger(nn.Module):
    """Its input has the steps first, and the batch second."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(10, 24, num_layers=2, bidirectional=True)
        self.gru, self.tags = nn.GRU(48, 16), nn.Linear(16, 5)

    def forward(self, x):
        return self.tags(self.gru(self.lstm(x)[0])[0])


def unet():
    return UNet(), torch.randn(2, 3, 16, 16), PICTURES


def yolo_head():
    return Head(), torch.randn(2, 3, 32, 32), PICTURES


def lstm():
    return Tagger(), torch.randn(6, 2, 10), {0: "steps", 1: "batch"}
