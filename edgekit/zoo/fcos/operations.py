"""The operations that a decoder is made of."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgekit.zoo.fcos.architecture import HeadOp, Norm

SEPARABLE = {"separable3": (3, 1), "separable3-dilation3": (3, 3), "separable5-dilation6": (5, 6)}


class Depthwise(nn.Conv2d):
    def __init__(self, width: int, kernel: int, dilation: int) -> None:
        padding = kernel // 2 * dilation
        super().__init__(width, width, kernel, padding=padding, dilation=dilation, groups=width, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        step = self.dilation[0]
        if step == 1 or not self.training or not input.is_cpu:
            return super().forward(input)
        # PyTorch has no fast CPU gradient for a dilated depthwise layer. Each of the step x step interleaved
        # grids is an image on which the same layer has no dilation.
        count, width, height, length = input.shape
        rows, columns = -(-height // step), -(-length // step)
        padded = functional.pad(input, (0, columns * step - length, 0, rows * step - height))
        grids = padded.reshape(count, width, rows, step, columns, step).permute(0, 3, 5, 2, 4, 1)
        images = grids.reshape(-1, rows, columns, width).permute(0, 3, 1, 2)
        done = functional.conv2d(images, self.weight, padding=self.kernel_size[0] // 2, groups=width)
        woven = done.reshape(count, step, step, width, rows, columns).permute(0, 4, 1, 5, 2, 3)
        whole = woven.reshape(count, rows * step, columns * step, width)
        return whole[:, :height, :length].contiguous().permute(0, 3, 1, 2)


class Deformable(nn.Conv2d):
    """A 3x3 convolution whose taps each move by an offset that is predicted for every pixel."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1, bias=False)
        self.offsets = nn.Conv2d(width, 18, 3, padding=1)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def forward(self, input: Tensor) -> Tensor:
        offsets = self.offsets(input)
        if torch.onnx.is_in_onnx_export():
            return torch.onnx.ops.symbolic(
                "DeformConv",
                (input, self.weight, offsets),
                {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]},
                dtype=input.dtype,
                shape=input.shape,
            )
        # It takes a second to import, and most decoders do without.
        from torchvision.ops import deform_conv2d  # type: ignore[import-untyped]

        with torch.autocast(input.device.type, enabled=False):
            moved: Tensor = deform_conv2d(input.float(), offsets.float(), self.weight, padding=(1, 1))
        return moved.to(offsets.dtype)


class Layer(nn.Module):
    """An operation with its normalisation and ReLU, whose weights serve `levels` levels of the pyramid.

    BatchNorm keeps statistics for each level, so that it folds into a convolution and costs a board nothing.
    """

    def __init__(self, convolution: nn.Module, width: int, norm: Norm = "batch", levels: int = 1) -> None:
        super().__init__()
        self.convolution = convolution
        self.norms = nn.ModuleList(
            [nn.BatchNorm2d(width) for _ in range(levels)]
            if norm == "batch"
            else [nn.GroupNorm(math.gcd(width // 4, 32), width)]
        )

    def forward(self, features: Tensor, level: int = 0) -> Tensor:
        return functional.relu(self.norms[level % len(self.norms)](self.convolution(features)))


class Skip(nn.Module):
    def forward(self, features: Tensor, level: int = 0) -> Tensor:
        return features


def operation(name: HeadOp, width: int, norm: Norm = "batch", levels: int = 1) -> nn.Module:
    return Skip() if name == "skip" else Layer(_convolution(name, width), width, norm, levels)


def pointwise(inputs: int, width: int) -> Layer:
    return Layer(nn.Conv2d(inputs, width, 1, bias=False), width)


def _convolution(name: str, width: int) -> nn.Module:
    if name in SEPARABLE:
        return nn.Sequential(Depthwise(width, *SEPARABLE[name]), nn.Conv2d(width, width, 1, bias=False))
    if name == "deformable3":
        return Deformable(width)
    kernel = 3 if name == "conv3" else 1
    return nn.Conv2d(width, width, kernel, padding=kernel // 2, bias=False)
