"""The parts of the paving segmenter."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_ENERGY_FLOOR = 1e-4


def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, relu: bool = True) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), *[nn.ReLU(inplace=True)] * relu)


def separable(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    spatial = nn.Conv2d(inputs, inputs, 3, stride, dilation, dilation, groups=inputs, bias=False)
    return nn.Sequential(spatial, *conv(inputs, outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.branch = nn.Sequential(conv(inputs, outputs, 3, stride), conv(outputs, outputs, 3, relu=False))
        self.skip = nn.Identity() if stride == 1 else conv(inputs, outputs, 1, stride, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu_(self.branch(x) + self.skip(x))


class GhostStage(nn.Module):
    """A full-width block; then half the channels from more blocks, and half from one cheap convolution.

    Mix adds to the cheap half what the blocks found: their outputs, pooled and passed through a linear layer.
    """

    def __init__(self, inputs: int, outputs: int, blocks: int, mix: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.full = Block(inputs, outputs, stride=2)
        self.narrow = conv(outputs, half)
        self.blocks = nn.ModuleList(Block(half, half) for _ in range(blocks))
        self.cheap = conv(outputs, half, relu=False)
        self.mix = nn.Conv2d(blocks * half, half, 1) if mix else None

    def forward(self, x: Tensor) -> Tensor:
        full = self.full(x)
        x, found = self.narrow(full), []
        for block in self.blocks:
            x = block(x)
            found.append(x)
        cheap = self.cheap(full)
        if self.mix is not None:
            cheap = cheap + self.mix(functional.adaptive_avg_pool2d(torch.cat(found, 1), 1))
        return torch.cat([x, functional.relu(cheap)], 1)


class CoordinateAttention(nn.Module):
    """A gate for each row and each column, from their means, through depthwise separable convolutions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = max(16, width // 4)
        self.reduce = conv(width, narrow)
        self.rows, self.columns = (
            nn.Sequential(
                nn.Conv2d(narrow, narrow, kernel, padding=pad, groups=narrow), nn.Conv2d(narrow, width, 1)
            )
            for kernel, pad in (((3, 1), (1, 0)), ((1, 3), (0, 1)))
        )

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        rows, columns = functional.avg_pool2d(x, (1, width)), functional.avg_pool2d(x, (height, 1))
        if self.training:  # one set of batch statistics for both
            both = self.reduce(torch.cat([rows, columns.transpose(2, 3)], 2))
            rows, columns = both[:, :, :height], both[:, :, height:].transpose(2, 3)
        else:  # the same, with no transposes, which accelerators lack
            rows, columns = self.reduce(rows), self.reduce(columns)
        gated: Tensor = x * self.rows(rows).sigmoid() * self.columns(columns).sigmoid()
        return gated


class CascadedAspp(nn.Module):
    """Dilations 1 and 6 read the input; 12 and 18 each read it with the narrower ones' outputs added."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.dilated = nn.ModuleList(separable(width, width, dilation=rate) for rate in (1, 6, 12, 18))
        self.pooled = nn.Conv2d(width, width, 1)
        self.fuse = conv(4 * width, width, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        at1, at6 = self.dilated[0](x), self.dilated[1](x)
        fused = x + at1 + at6
        at12 = self.dilated[2](fused)
        at18 = self.dilated[3](fused + at12)
        # A constant map's share of a 1x1 convolution is a constant, so the pooled branch is added after it.
        pooled = self.pooled(functional.adaptive_avg_pool2d(x, 1))
        return functional.relu(self.fuse(torch.cat([at1, at6, at12, at18], 1)) + pooled)


class EnergyAttention(nn.Module):
    """The 3-D weights: a value counts for more the further it lies from its channel's mean. No parameters."""

    def forward(self, x: Tensor) -> Tensor:
        apart = x - functional.adaptive_avg_pool2d(x, 1)
        squares = apart * apart
        variance = functional.adaptive_avg_pool2d(squares, 1)
        return x * torch.sigmoid(squares / (4 * variance + 4 * _ENERGY_FLOOR) + 0.5)
