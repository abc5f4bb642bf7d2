"""From the backbone's C3, C4 and C5 to P3, P4 and P5."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgekit.zoo.fcos.architecture import BLOCKS, FEATURES, Block
from edgekit.zoo.fcos.operations import operation, pointwise


class PlainPyramid(nn.Module):
    """The top-down feature pyramid."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(_lateral(count, width) for count in channels)
        self.smooth = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in channels)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        maps = [lateral(each) for lateral, each in zip(self.lateral, features, strict=True)]
        for level in (1, 0):
            maps[level] = maps[level] + functional.interpolate(maps[level + 1], scale_factor=2.0)
        return [smooth(each) for smooth, each in zip(self.smooth, maps, strict=True)]


class SearchedPyramid(nn.Module):
    """Seven blocks, of which the last three write P3, P4 and P5. The others work at their finer input's size.

    A block that no other reads is added to all three outputs.
    """

    def __init__(self, blocks: Sequence[Block], channels: Sequence[int], width: int) -> None:
        super().__init__()
        read = {index for block in blocks for index in block.inputs}
        self.lateral = nn.ModuleDict(
            {str(index): _lateral(count, width) for index, count in enumerate(channels) if index in read}
        )
        self.blocks = nn.ModuleList(_Merger(block, width) for block in blocks)
        self.inputs = [block.inputs for block in blocks]
        self.levels = list(range(FEATURES))  # of each map: 0 for a stride of 8
        for first, second in self.inputs[:-FEATURES]:
            self.levels.append(min(self.levels[first], self.levels[second]))
        self.levels += range(FEATURES)
        self.unread = [index for index in range(FEATURES, BLOCKS) if index not in read]

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        maps = {int(index): lateral(features[int(index)]) for index, lateral in self.lateral.items()}
        for own, (block, inputs) in enumerate(zip(self.blocks, self.inputs, strict=True), FEATURES):
            maps[own] = block([maps[i] for i in inputs], [self.levels[i] - self.levels[own] for i in inputs])
        outputs = [maps[BLOCKS + level] for level in range(FEATURES)]
        for index in self.unread:
            outputs = [
                each + _resized(maps[index], self.levels[index] - level) for level, each in enumerate(outputs)
            ]
        return outputs


class _Merger(nn.Module):
    def __init__(self, block: Block, width: int) -> None:
        super().__init__()
        self.ops = nn.ModuleList(operation(name, width) for name in block.ops)
        self.mix = pointwise(2 * width, width) if block.merge == "concat" else None

    def forward(self, maps: Sequence[Tensor], doublings: Sequence[int]) -> Tensor:
        first, second = (_resized(op(x), n) for op, x, n in zip(self.ops, maps, doublings, strict=True))
        merged: Tensor = first + second if self.mix is None else self.mix(torch.cat([first, second], dim=1))
        return merged


def _lateral(inputs: int, width: int) -> nn.Module:
    """An EfficientNet's maps are signed and of any scale: they are normalised, and not rectified."""
    return nn.Sequential(nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width))


def _resized(features: Tensor, doublings: int) -> Tensor:
    resized: Tensor = features
    if doublings > 0:
        resized = functional.interpolate(features, scale_factor=2.0**doublings, mode="bilinear")
    elif doublings < 0:
        resized = functional.max_pool2d(features, 2**-doublings)
    return resized
