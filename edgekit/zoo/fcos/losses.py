"""FCOS's three losses: focal for classes, generalised IoU for boxes, cross-entropy for centre-ness."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from edgekit.zoo.fcos.decoder import Level
from edgekit.zoo.fcos.targets import IGNORED

_ALPHA = 0.25  # the focal loss's weight for an object; its exponent is 2


class Losses(NamedTuple):
    classes: Tensor
    boxes: Tensor
    centreness: Tensor

    def total(self) -> Tensor:
        return self.classes + self.boxes + self.centreness


def losses(levels: Sequence[Level], classes: Tensor, distances: Tensor) -> Losses:
    """Each loss for each cell that holds an object. The targets are a batch of `targets.Targets`."""
    found = Level(*(_cells(maps) for maps in zip(*levels, strict=True)))
    positive = classes >= 0
    count = positive.sum().clamp(min=1)
    wanted = distances[positive]
    near, far = torch.minimum(wanted[:, :2], wanted[:, 2:]), torch.maximum(wanted[:, :2], wanted[:, 2:])
    centreness = (near / far).prod(dim=1).sqrt()
    misfit = 1 - _generalised_iou(found.distances[positive], wanted)
    off_centre = functional.binary_cross_entropy_with_logits(
        found.centreness[positive][:, 0], centreness, reduction="sum"
    )
    return Losses(
        _focal(found.classes, classes) / count,
        (misfit * centreness).sum() / centreness.sum().clamp(min=1e-6),
        off_centre / count,
    )


def _cells(maps: Sequence[Tensor]) -> Tensor:
    return torch.cat([each.permute(0, 2, 3, 1).flatten(1, 2) for each in maps], dim=1).float()


def _focal(logits: Tensor, classes: Tensor) -> Tensor:
    """Every score is first taken as background, and the few that are not are then put right."""

    def wrongness(logits: Tensor) -> Tensor:
        return logits.sigmoid().square() * functional.softplus(logits)

    images, cells = torch.nonzero(classes >= 0, as_tuple=True)
    own = logits[images, cells, classes[images, cells].long()]
    background = (wrongness(logits).sum(dim=2) * (classes != IGNORED)).sum() - wrongness(own).sum()
    return (1 - _ALPHA) * background + _ALPHA * wrongness(-own).sum()


def _generalised_iou(first: Tensor, second: Tensor) -> Tensor:
    def area(distances: Tensor) -> Tensor:
        return (distances[:, :2] + distances[:, 2:]).prod(dim=1)

    shared, hull = area(torch.minimum(first, second)), area(torch.maximum(first, second))
    union = area(first) + area(second) - shared
    return shared / union - (hull - union) / hull
