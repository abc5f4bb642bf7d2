"""The tactile paving and zebra crossing segmenter: a G-Ghost encoder in a DeepLabv3+ frame."""

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from edgekit.zoo.segment.paving_blocks import (
    CascadedAspp,
    CoordinateAttention,
    EnergyAttention,
    GhostStage,
    conv,
    separable,
)
from edgekit.zoo.segment.segmenter import Network, Segmenter, SegmenterOptions


class PavingOptions(SegmenterOptions):
    size: tuple[int, int] = (192, 256)
    batch: int = Field(default=8, ge=2)
    rate: float = Field(default=4e-3, gt=0)
    balance: float = Field(default=1.2, gt=1)
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.75, 1.7)
    squeeze: float = Field(default=0.5, ge=0)
    rotation: float = Field(default=12, ge=0, le=180)
    shear: float = Field(default=0.4, ge=0)
    jitter: float = Field(default=0.4, ge=0, lt=1)
    hue: float = Field(default=0.04, ge=0, le=0.5)
    darken: float = Field(default=0.1, ge=0, lt=1)
    noise: float = Field(default=6, ge=0)
    width: int = Field(default=128, ge=64, multiple_of=32)  # of the last stage
    # The paper's ablations.
    mix: bool = True
    coordinate_attention: bool = True
    aspp: bool = True
    parallel: bool = True  # false: the ASPP reads the attention's output
    energy_attention: bool = True


class PavingNet(Network):
    def __init__(self, classes: int, options: PavingOptions) -> None:
        super().__init__()
        width, context = options.width, options.width // 2
        self.first, self.second = conv(3, 16, 3, 2), separable(16, 32, stride=2)
        self.stages = nn.Sequential(
            GhostStage(32, context, 1, options.mix), GhostStage(context, width, 3, options.mix)
        )
        self.head = conv(width, context)
        enhancers = [CoordinateAttention] * options.coordinate_attention + [CascadedAspp] * options.aspp
        modules = [enhancer(context) for enhancer in enhancers]
        self.enhancers = nn.ModuleList(modules if options.parallel and modules else [nn.Sequential(*modules)])
        self.enhanced = conv(len(self.enhancers) * context, 32)
        self.detail = conv(16 + 32, 16)
        self.decoder = nn.Sequential(
            separable(48, 32),
            EnergyAttention() if options.energy_attention else nn.Identity(),
            separable(32, 32),
            separable(32, 32),
        )
        self.classify = nn.Conv2d(32, classes, 1)

    def coarse(self, image: Tensor) -> Tensor:
        at2 = self.first(image)
        at4 = self.second(at2)
        x = self.head(self.stages(at4))
        x = self.enhanced(torch.cat([enhancer(x) for enhancer in self.enhancers], 1))
        detail = self.detail(torch.cat([functional.max_pool2d(at2, 2), at4], 1))
        scores: Tensor = self.classify(self.decoder(torch.cat([_fourfold(x), detail], 1)))
        return scores

    def forward(self, image: Tensor) -> Tensor:
        return _fourfold(self.coarse(image))


def _fourfold(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=4.0, mode="bilinear")


class PavingRecipe(Segmenter[PavingOptions]):
    option_type = PavingOptions
    steps = 6000
    label_stride = 4

    def network(self, pretrained: bool) -> nn.Module:
        return PavingNet(len(self.classes), self.options)


RECIPE = PavingRecipe
