"""RLFN (Kong et al. 2022) in PyTorch, for timing: the yardstick of small super-resolution."""

import torch
from torch import nn
from torch.nn import functional

_FEATURES, _ATTENTION, _BLOCKS = 52, 16, 6


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = [
            layer
            for _ in range(3)
            for layer in (nn.Conv2d(_FEATURES, _FEATURES, 3, padding=1), nn.LeakyReLU(0.05, True))
        ]
        self.body, self.mix = nn.Sequential(*layers), nn.Conv2d(_FEATURES, _FEATURES, 1)
        self.narrow = nn.Conv2d(_FEATURES, _ATTENTION, 1)
        self.widen = nn.Conv2d(_ATTENTION, _FEATURES, 1)
        self.near = nn.Conv2d(_ATTENTION, _ATTENTION, 1)
        self.far = nn.Sequential(
            nn.Conv2d(_ATTENTION, _ATTENTION, 3, stride=2),
            nn.MaxPool2d(7, stride=3),
            nn.Conv2d(_ATTENTION, _ATTENTION, 3, padding=1),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.mix(x + self.body(x))
        narrow = self.narrow(x)
        far = functional.interpolate(self.far(narrow), x.shape[2:], mode="bilinear")
        return x * torch.sigmoid(self.widen(far + self.near(narrow)))


class Rlfn(nn.Module):
    """Its 543,740 parameters are left random, which takes the same time as trained ones."""

    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Conv2d(3, _FEATURES, 3, padding=1)
        blocks = [_Block() for _ in range(_BLOCKS)]
        self.body = nn.Sequential(*blocks, nn.Conv2d(_FEATURES, _FEATURES, 3, padding=1))
        self.tail = nn.Sequential(nn.Conv2d(_FEATURES, 48, 3, padding=1), nn.PixelShuffle(4))

    def forward(self, small: torch.Tensor) -> torch.Tensor:
        x = self.head(small)
        return self.tail(x + self.body(x))
