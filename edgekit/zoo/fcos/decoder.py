"""Everything after the backbone: the pyramid, P6 and P7, and the head that predicts on each level."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgekit.zoo.fcos.architecture import STRIDES, Architecture, HeadOp, Norm
from edgekit.zoo.fcos.operations import Layer, Skip, operation
from edgekit.zoo.fcos.pyramid import PlainPyramid, SearchedPyramid

_PLAIN_TOWER: tuple[HeadOp, ...] = ("conv3",) * 4
_PRIOR = 0.01  # every class's score at the start, so that the background does not swamp the first steps
_DROPOUT = 0.1  # of the backbone's channels: cached features get no other fresh noise
_FIRST_DISTANCE = 2.0  # in strides


class Level(NamedTuple):
    """Maps of [images, channels, rows, columns]."""

    classes: Tensor  # logits
    centreness: Tensor  # one logit
    distances: Tensor  # to the left, top, right and bottom edge, in strides


class Decoder(nn.Module):
    def __init__(
        self, architecture: Architecture, channels: Sequence[int], widths: tuple[int, int], classes: int
    ) -> None:
        super().__init__()
        width, blocks = widths[0], architecture.pyramid
        self.pyramid = SearchedPyramid(blocks, channels, width) if blocks else PlainPyramid(channels, width)
        self.p6, self.p7 = (nn.Conv2d(width, width, 3, stride=2, padding=1) for _ in range(2))
        self.head = Head(architecture, widths, classes)

    def forward(self, features: Sequence[Tensor]) -> list[Level]:
        maps = self.pyramid([functional.dropout2d(each, _DROPOUT, self.training) for each in features])
        maps.append(self.p6(maps[-1]))
        maps.append(self.p7(functional.relu(maps[-1])))
        return [self.head(each, level) for level, each in enumerate(maps)]


class Head(nn.Module):
    """Plain FCOS has a tower for the classes and one for the boxes. A searched head has one for both."""

    def __init__(self, architecture: Architecture, widths: tuple[int, int], classes: int) -> None:
        super().__init__()
        (narrow, width), norm = widths, architecture.norm
        self.widen: nn.Module = Skip()
        if narrow != width:
            self.widen = Layer(nn.Conv2d(narrow, width, 1, bias=False), width, norm, len(STRIDES))
        towers = [architecture.head] if architecture.head else [_PLAIN_TOWER] * 2
        self.towers = nn.ModuleList(_Tower(ops, architecture.shared_from, width, norm) for ops in towers)
        self.classes = _predictor(width, classes, math.log(_PRIOR / (1 - _PRIOR)))
        self.centreness = _predictor(width, 1, 0.0)
        self.distances = _predictor(width, 4, _FIRST_DISTANCE)
        self.scales = nn.Parameter(torch.ones(len(STRIDES)))

    def forward(self, features: Tensor, level: int) -> Level:
        widened = self.widen(features, level)
        tops = [tower(widened, level) for tower in self.towers]
        distances = functional.relu(self.distances(tops[-1]) * self.scales[level])
        return Level(self.classes(tops[0]), self.centreness(tops[-1]), distances)


class _Tower(nn.Module):
    def __init__(self, ops: Sequence[HeadOp], shared_from: int, width: int, norm: Norm) -> None:
        super().__init__()
        self.own = nn.ModuleList(
            nn.Sequential(*(operation(name, width, norm) for name in ops[:shared_from])) for _ in STRIDES
        )
        self.shared = nn.ModuleList(operation(name, width, norm, len(STRIDES)) for name in ops[shared_from:])

    def forward(self, features: Tensor, level: int) -> Tensor:
        top: Tensor = self.own[level](features)
        for layer in self.shared:
            top = layer(top, level)
        return top


def _predictor(width: int, outputs: int, bias: float) -> nn.Conv2d:
    layer = nn.Conv2d(width, outputs, 3, padding=1)
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.constant_(layer.bias, bias)
    return layer
