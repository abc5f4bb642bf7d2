"""Views as a decoder trains on them: a frozen backbone's features, beside each cell's targets."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgekit.data.boxes import Boxes
from edgekit.runtime.errors import InputError
from edgekit.zoo.fcos.decoder import Decoder
from edgekit.zoo.fcos.detector import Backbone
from edgekit.zoo.fcos.losses import losses
from edgekit.zoo.fcos.targets import assign


class Views(NamedTuple):
    """Each has the views on its first axis. The features are bfloat16, with their channels last."""

    c3: Tensor
    c4: Tensor
    c5: Tensor
    classes: Tensor
    distances: Tensor

    def take(self, rows: Tensor) -> Views:
        return Views(*(column[rows] for column in self))

    def to(self, device: torch.device) -> Views:
        return Views(*(column.to(device) for column in self))

    def loss(self, decoder: Decoder) -> Tensor:
        maps = [each.permute(0, 3, 1, 2) for each in self[:3]]
        if not torch.is_autocast_enabled(self.c3.device.type):
            maps = [each.float() for each in maps]
        return losses(decoder(maps), self.classes, self.distances).total()


def with_targets(drawn: Sequence[tuple[np.ndarray, Boxes]]) -> list[Tensor]:
    """A batch of pixels, classes and distances."""
    rows = [(pixels, *assign(truth, len(pixels))) for pixels, truth in drawn]
    return [torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True)]


@torch.no_grad()
def seen_by(backbone: Backbone, pixels: np.ndarray, truth: Boxes) -> Views:
    """One view, on the CPU. Alone, its features do not depend on what else is in a batch."""
    batch, *targets = with_targets([(pixels, truth)])
    maps = backbone.of_pixels(batch.to(next(backbone.parameters()).device))
    return Views(*(each.permute(0, 2, 3, 1).to("cpu", torch.bfloat16) for each in maps), *targets)


def joined(parts: Sequence[Views]) -> Views:
    return Views(*(torch.cat(column) for column in zip(*parts, strict=True)))


def require_room(view: Views, count: int) -> None:
    each = sum(column.nbytes for column in view)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if each * count > memory / 2:
        raise InputError(
            f"The features of {count} views take {each * count / 1e9:.1f} GB, over half of this machine's "
            f"memory. Set views to at most {memory // 2 // each}."
        )
