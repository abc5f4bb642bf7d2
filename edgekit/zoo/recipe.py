"""What a network tells the training loop and the exporter about itself."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from numpy.random import Generator
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from torch import Tensor, nn

RENDERED = "rendered"  # in the place of a path: scenes from edgekit's own renderer
_WARM_UP = 0.03


class Options(BaseModel):
    """What `--set KEY=VALUE` changes. They are stored with the weights, and alone rebuild the network."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)

    batch: PositiveInt = 12
    rate: float = Field(default=2e-3, gt=0)  # the highest learning rate
    weight_decay: float = Field(default=0.05, ge=0)


class Lesson[OptionsT: Options](ABC):
    """What the loop alone needs."""

    half_precision: ClassVar[bool] = True  # train in bfloat16 where the processor is quick at it

    def __init__(self, options: OptionsT) -> None:
        self.options = options

    @abstractmethod
    def batch(self, rng: Generator, progress: float) -> Sequence[Tensor]:
        """One step's samples, on the CPU, from no randomness but `rng`. It runs on a worker thread."""

    @abstractmethod
    def loss(self, network: Any, batch: Sequence[Tensor]) -> Tensor: ...

    def optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        """Its state must be tensors. Each group's `lr` is the highest that `schedule` gives it."""
        learned = [parameter for parameter in network.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in learned if p.ndim > 1], "weight_decay": self.options.weight_decay},
            {"params": [p for p in learned if p.ndim <= 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, self.options.rate, fused=True)

    def schedule(self, progress: float) -> float:
        """The learning rate's share of its highest, as `progress` goes from 0 to 1."""
        return min(0.05 + progress / _WARM_UP, 1.0, 1.5 * (1 - progress))


class Recipe[OptionsT: Options](Lesson[OptionsT]):
    option_type: ClassVar[type[Options]] = Options
    steps: ClassVar[int]  # of a training with neither --steps nor --minutes
    input_names: ClassVar[Sequence[str]] = ("image",)

    @abstractmethod
    def load(self, data: Sequence[str], val: Sequence[str]) -> None:
        """Open the data to train and to score on. Puts what they decide, such as classes, into `options`."""

    @abstractmethod
    def network(self, pretrained: bool) -> nn.Module:
        """Needs no data. `pretrained` is false where stored weights are about to be loaded."""

    def settle(self, network: Any) -> None:
        """Last changes to a trained network, from the training data alone."""

    @abstractmethod
    def score(self, network: Any) -> dict[str, Any]:
        """Figures on the held-out data, as JSON; none if there are no such data. Runs on the CPU."""

    @abstractmethod
    def sample(self) -> Sequence[Tensor]:
        """Inputs of the exported model's shapes, in their usual range. Needs no data."""

    @abstractmethod
    def output_names(self) -> Sequence[str]: ...

    @abstractmethod
    def config(self, data: Sequence[str], val: Sequence[str], folder: Path) -> dict[str, Any]:
        """The exported edgekit.toml's keys, but for `model`, with files as `Path`. `load` has not run.

        It may write samples into `folder`, where the file will lie.
        """
