"""The paper's eight layers of 60, behind a fixed change of variables."""

import torch
from torch import Tensor, nn

from edgekit.assist.ttc.readings import FRAMES, HORIZON, PERIOD


class SimpleTTC(nn.Module):
    """[n, 3, 5] readings, oldest first and with D in reaches, to [n, 1] seconds from 0 to the horizon."""

    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        hidden = [nn.Linear(width if index else FRAMES * 5, width) for index in range(layers)]
        for layer in hidden:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        self.hidden = nn.Sequential(*(part for layer in hidden for part in (layer, nn.ReLU())))
        self.last = nn.Linear(width, 1)

    def forward(self, frames: Tensor) -> Tensor:
        return self.unbounded(frames).clamp(0.0, HORIZON)

    def unbounded(self, frames: Tensor) -> Tensor:
        seconds: Tensor = self.last(self.hidden(_variables(frames))) + HORIZON / 2
        return seconds


def _variables(frames: Tensor) -> Tensor:
    """Each value, its rate and its rate's rate: the same 15 numbers, at a scale that a layer can learn from.

    The readings of one track differ by a hundredth of their size, and that difference is the signal.
    """
    first, second, now = frames[:, 0], frames[:, 1], frames[:, 2]
    place, size = now[:, :2], now[:, 2:].clamp(min=1e-3)
    gap = (size[:, 2:] - 1).clamp(min=0.02)
    unit = torch.cat([torch.full_like(place, 0.2), size[:, :2], gap], dim=1)
    rate = (now - first) / (unit * (2 * PERIOD))
    bend = ((now - second) - (second - first)) / (unit * PERIOD**2)
    changes = torch.cat([rate, bend], dim=1)
    level = torch.cat([size[:, :2] * 10, gap / 3], dim=1).log()
    return torch.cat([(place - 0.5) * 4, level, 3 * changes / (changes.abs() + 0.4)], dim=1)
