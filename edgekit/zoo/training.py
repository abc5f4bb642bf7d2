"""`edgekit.zoo.train`: start or resume a run, and score what it gives."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from edgekit.config import validate
from edgekit.project import StrPath
from edgekit.runtime.errors import Exit, InputError
from edgekit.runtime.files import require_writable
from edgekit.zoo import catalogue, checkpoint
from edgekit.zoo.checkpoint import Checkpoint, Run
from edgekit.zoo.loop import Clock, best_device, fit
from edgekit.zoo.recipe import RENDERED, Recipe

log = logging.getLogger(__name__)

Places = StrPath | Sequence[StrPath]


@dataclass(frozen=True)
class Trained:
    folder: Path
    run: Run
    device: str

    exit_code = Exit.DONE

    def to_json(self) -> dict[str, Any]:
        return {"folder": str(self.folder), "device": self.device, **asdict(self.run)}


def train(
    name: str,
    data: Places,
    *,
    val: Places = (),
    output: StrPath | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    init: StrPath | None = None,
    options: Mapping[str, Any] | None = None,
) -> Trained:
    """Train the network `name` into the folder `output`, or go on with the run that lies there."""
    name = catalogue.find(name).name
    folder = Path(output or Path("runs", name))
    _check_request(folder, steps, minutes, seed)
    recipe = make_recipe(name, options or {})
    places, held_out = absolute_places(data), absolute_places(val)
    recipe.load(places, held_out)
    clock = Clock(steps or (None if minutes else recipe.steps), minutes)
    run = Run(name, recipe.options.model_dump(mode="json"), places, held_out, seed, clock)

    stored = checkpoint.read(folder) if (folder / checkpoint.NAME).exists() else None
    torch.manual_seed(seed)
    network = recipe.network(pretrained=not (stored or init))
    if stored:
        _resume(run, stored, network, folder)
    elif init:
        _start_from(network, checkpoint.read(Path(init)), init)
    device = best_device()
    _to_device(network, device)
    optimiser = recipe.optimiser(network)
    if stored:
        stored.restore(optimiser)

    if not run.finished:
        fit(recipe, network, optimiser, clock, seed, lambda: checkpoint.save(folder, run, network, optimiser))
        checkpoint.save(folder, run, network, optimiser)
        with torch.no_grad():
            recipe.settle(network.cpu())
    with torch.no_grad():
        run.finished, run.scores = True, recipe.score(network.cpu().eval())
    checkpoint.save(folder, run, network, optimiser)
    return Trained(folder, run, str(device))


def make_recipe(name: str, options: Mapping[str, Any]) -> Recipe[Any]:
    recipe = catalogue.recipe_class(name)
    return recipe(validate(recipe.option_type, options, f"Options of {name}", folder=Path.cwd()))


def _check_request(folder: Path, steps: int | None, minutes: float | None, seed: int) -> None:
    if steps is not None and steps < 1:
        raise InputError(f"--steps should be at least 1, not {steps}.")
    if minutes is not None and not 0 < minutes < float("inf"):
        raise InputError(f"--minutes should be above 0, not {minutes}.")
    check_run_folder(folder, seed)


def check_run_folder(folder: Path, seed: int) -> None:
    if not 0 <= seed < 2**31:
        raise InputError(f"--seed should be from 0 to {2**31 - 1}, not {seed}.")
    require_writable(folder)


def absolute_places(places: Places) -> list[str]:
    """So that a run can be resumed and exported from any folder. `NAMES=PATH` keeps its names."""
    listed = [places] if isinstance(places, str | os.PathLike) else places
    return [_absolute(os.fspath(place)) for place in listed]


def _absolute(place: str) -> str:
    names, sign, path = ("", "", place) if Path(place).exists() or "=" not in place else place.partition("=")
    if path.lower() == RENDERED and not Path(path).exists():
        return RENDERED
    return f"{names}{sign}{os.path.abspath(os.path.expanduser(path))}"


def _resume(run: Run, stored: Checkpoint, network: nn.Module, folder: Path) -> None:
    old = stored.run
    before, now = ({"network": r.network, "data": r.data, "seed": r.seed, **r.options} for r in (old, run))
    if changed := next((key for key in now if before.get(key) != now[key]), None):
        raise InputError(
            f"{folder} holds a run with {changed} = {before.get(changed)}, not {now[changed]}. Repeat its "
            "settings to go on with it, or give -o a new folder (--init starts from its weights)."
        )
    network.load_state_dict(stored.weights)
    run.clock.step, run.clock.seconds, run.clock.loss = old.clock.step, old.clock.seconds, old.clock.loss
    run.finished = old.finished and run.clock.progress() >= 1
    log.info("%s has come to step %d%s.", folder, old.clock.step, "" if run.finished else "; going on")


def _start_from(network: nn.Module, stored: Checkpoint, place: StrPath) -> None:
    """Layers of another shape, such as the last one for other classes, start afresh."""
    own = network.state_dict()
    fitting = {name: w for name, w in stored.weights.items() if name in own and own[name].shape == w.shape}
    if 2 * len(fitting) < len(own):
        raise InputError(
            f"Only {len(fitting)} of this network's {len(own)} tensors fit those in {place}, a run of "
            f"{stored.run.network}. Give --init a run of the same network and widths."
        )
    network.load_state_dict(fitting, strict=False)


def _to_device(network: Any, device: torch.device) -> None:
    network.to(device, memory_format=torch.channels_last)
