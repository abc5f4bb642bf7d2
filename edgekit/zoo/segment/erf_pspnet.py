"""ERF-PSPNet: ERFNet's encoder under a pyramid pooling decoder. Layer numbers are the paper's Table 1."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from edgekit.zoo.segment.segmenter import Network, Segmenter, SegmenterOptions

_DILATIONS = (2, 4, 8, 16, 2, 4, 8, 2)
_POOLS = (1, 2, 4, 8)
_LAST_RATE = 0.02  # of the first


class ErfOptions(SegmenterOptions):
    # The paper's 5e-5 follows ImageNet training. From random weights it would take days.
    rate: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=2e-4, ge=0)
    balance: float = Field(default=1.001, gt=1)
    rotation: float = Field(default=20, ge=0, le=180)
    hue: float = Field(default=0.2, ge=0, le=0.5)
    dropout: float = Field(default=0.3, ge=0, lt=1)  # in the encoder; the decoder has a third of it


class DownSampler(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs - inputs, 3, 2, 1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        filtered = self.conv(x)
        both = torch.cat([filtered, functional.max_pool2d(x, 2).to(filtered.dtype)], 1)
        return functional.relu_(self.norm(both))


class NonBottleneck1D(nn.Module):
    """Two 3x3 convolutions around a skip, each as a 3x1 and a 1x3. The second pair is dilated."""

    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        last = nn.BatchNorm2d(width)
        nn.init.constant_(last.weight, 0.15)  # near the identity, a deep net learns as fast as a shallow one
        self.branch = nn.Sequential(
            *_factorised(width, 1),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            *_factorised(width, dilation),
            last,
            nn.Dropout2d(dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu_(self.branch(x) + x)


def _factorised(width: int, dilation: int) -> list[nn.Module]:
    return [
        nn.Conv2d(width, width, (3, 1), padding=(dilation, 0), dilation=(dilation, 1)),
        nn.ReLU(inplace=True),
        nn.Conv2d(width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation), bias=False),
    ]


class PyramidLevel(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, pool: int) -> None:
        pooling = nn.AvgPool2d(pool, ceil_mode=True) if pool > 1 else nn.Identity()
        conv = nn.Conv2d(inputs, outputs, 1, bias=False)
        super().__init__(pooling, conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class ErfPspNet(Network):
    """Layers 1 to 19. Layer 0, which halves the camera's frame, is edgekit's pre-processing."""

    def __init__(self, classes: int, dropout: float) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            DownSampler(3, 16),
            DownSampler(16, 64),
            *(NonBottleneck1D(64, 1, dropout / 10) for _ in range(5)),  # as in ERFNet
            DownSampler(64, 128),
            *(NonBottleneck1D(128, dilation, dropout) for dilation in _DILATIONS),
        )
        self.pyramid = nn.ModuleList(PyramidLevel(128, 32, pool) for pool in _POOLS)
        self.dropout = nn.Dropout2d(dropout / 3)
        self.classify = nn.Conv2d(256, classes, 3, padding=1)

    def coarse(self, image: Tensor) -> Tensor:
        x = self.encoder(image)
        first, *pooled = (level(x) for level in self.pyramid)
        enlarged = [functional.interpolate(level, x.shape[2:], mode="bilinear") for level in pooled]
        scores: Tensor = self.classify(self.dropout(torch.cat([x, first, *enlarged], 1)))
        return scores

    def forward(self, image: Tensor) -> Tensor:
        return functional.interpolate(self.coarse(image), scale_factor=16.0, mode="bilinear")


class ErfRecipe(Segmenter[ErfOptions]):
    option_type = ErfOptions
    steps = 10_000

    def network(self, pretrained: bool) -> nn.Module:
        return ErfPspNet(len(self.classes), self.options.dropout)

    def optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        decay = self.options.weight_decay
        return torch.optim.Adam(network.parameters(), self.options.rate, weight_decay=decay, fused=True)

    def schedule(self, progress: float) -> float:
        """The paper's exponential decay, put off to the last third: an early one wastes a short run."""
        return float(min(super().schedule(min(progress, 0.1)), _LAST_RATE ** (3 * progress - 2)))


RECIPE = ErfRecipe
