"""A run's one file: weights, optimiser state and settings, as safetensors, so that no pickle is read."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from edgekit.runtime.errors import InputError
from edgekit.runtime.files import write_whole
from edgekit.zoo.loop import Clock

NAME = "checkpoint.safetensors"
FORMAT = 1


@dataclass
class Run:
    network: str
    options: dict[str, Any]
    data: list[str]
    val: list[str]
    seed: int
    clock: Clock
    finished: bool = False
    scores: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    run: Run
    tensors: dict[str, Tensor]

    @property
    def weights(self) -> dict[str, Tensor]:
        return self._under("network/")

    def restore(self, optimiser: torch.optim.Optimizer) -> None:
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        for name, tensor in self._under("optimiser/").items():
            index, key = name.split("/")
            # A fused step walks a parameter and its state side by side, so both need one memory layout.
            like = parameters[int(index)]
            state[int(index)][key] = (
                torch.empty_like(like).copy_(tensor) if tensor.shape == like.shape else tensor
            )
        optimiser.load_state_dict(optimiser.state_dict() | {"state": dict(state)})

    def _under(self, prefix: str) -> dict[str, Tensor]:
        return {name[len(prefix) :]: value for name, value in self.tensors.items() if name.startswith(prefix)}


def save(folder: Path, run: Run, network: nn.Module, optimiser: torch.optim.Optimizer) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{key}": value for key, value in state.items()}
    plain = {
        name: value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, value in tensors.items()
    }
    notes = {"edgekit.zoo": json.dumps({"format": FORMAT, **asdict(run)})}
    write_whole(folder / NAME, safetensors.torch.save(plain, notes))


def read(place: Path) -> Checkpoint:
    """`place` is a run's folder, or the file in it."""
    path = place / NAME if place.is_dir() else place
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give the folder that `edgekit zoo train` wrote.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {})["edgekit.zoo"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if facts.pop("format") > FORMAT:
            raise InputError(f"{path} was written by a later edgekit. Upgrade edgekit to read it.")
        return Checkpoint(Run(**facts | {"clock": Clock(**facts["clock"])}), tensors)
    except safetensors.SafetensorError, KeyError, TypeError, ValueError:
        raise InputError(f"{path} is not a checkpoint of `edgekit zoo train`, or is damaged.") from None
