"""The whole network: one of timm's EfficientNets under a decoder."""

import logging
import re
from typing import Any, Self

import torch
from torch import Tensor, nn

from edgekit.graph.torch_import import create_timm
from edgekit.runtime.errors import InputError
from edgekit.zoo.fcos.architecture import Architecture
from edgekit.zoo.fcos.decoder import Decoder


class Backbone(nn.Module):
    """C3, C4 and C5. BatchNorm keeps ImageNet's statistics, since a detector's batches are small."""

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        logging.getLogger("timm").setLevel(logging.ERROR)  # it would list the classifier's unused weights
        self.body: Any = create_timm(name, pretrained, features_only=True, out_indices=(2, 3, 4))
        self.channels: list[int] = self.body.feature_info.channels()
        self.mean, self.std = pixel_statistics(name)
        self.eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.body(images))

    def of_pixels(self, pixels: Tensor) -> list[Tensor]:
        """For uint8 BGR of [images, rows, columns, 3]."""
        mean, std = (torch.tensor(values, device=pixels.device) for values in (self.mean, self.std))
        return self.forward(((pixels.flip(3) - mean) / std).permute(0, 3, 1, 2))


class Detector(nn.Module):
    def __init__(
        self, backbone: Backbone, architecture: Architecture, widths: tuple[int, int], classes: int
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.decoder = Decoder(architecture, backbone.channels, widths, classes)

    def forward(self, image: Tensor) -> list[Tensor]:
        """For each level: class probabilities, centre-ness as a probability, and distances in strides."""
        levels = self.decoder(self.backbone(image))
        return [
            each
            for level in levels
            for each in (level.classes.sigmoid(), level.centreness.sigmoid(), level.distances)
        ]


def pixel_statistics(name: str) -> tuple[list[float], list[float]]:
    """The mean and deviation of RGB on the 0-255 scale that the backbone's weights were trained with."""
    import timm

    settings = vars(timm.get_pretrained_cfg(name))
    mean, std = ([round(255 * value, 3) for value in settings[key]] for key in ("mean", "std"))
    return mean, std


def backbone_name(given: str) -> str:
    """timm's name for `b0` to `b7`, or any of its EfficientNets as it is."""
    name = given.strip().lower().removeprefix("timm:")
    if re.fullmatch("b[0-7]", name):
        # timm has weights for the two largest only in their TensorFlow form.
        return f"efficientnet_{name}" if name < "b6" else f"tf_efficientnet_{name}"
    if "efficientnet" not in name:
        raise InputError(f"The backbone should be b0 to b7, or one of timm's EfficientNets, not {given!r}.")
    return name
