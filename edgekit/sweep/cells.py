"""The cells that a [matrix] table stands for."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from edgekit.config import CONFIG_NAME, Config, Matrix, load_config
from edgekit.runtime.errors import InputError
from edgekit.target import Target, load_target


@dataclass(frozen=True)
class Cell:
    name: str
    config: Config  # everything that its compile needs
    target: Target
    refusal: str = ""  # why the target cannot take this precision


def cells_of(config: Config) -> list[Cell]:
    """An axis that is left out has the one value that `edgekit compile` would use."""
    axes = config.matrix
    if not axes.model_fields_set:
        raise InputError(
            f"There is no [matrix] table. Add one to {CONFIG_NAME}, with any of the lists "
            "models, targets, precisions and prune."
        )
    cells: dict[str, Cell] = {}
    for stem, project in _projects(config).items():
        own = project.compile
        targets, precisions = axes.targets or [own.target or "cpu"], [*axes.precisions] or (own.precision,)
        for profile, wanted, cut in product(targets, precisions, axes.prune or [own.prune or 0.0]):
            target, refusal = load_target(profile, project.target), ""
            try:
                precision = target.choose_precision(wanted)
            except InputError as error:
                precision, refusal = wanted or target.precisions[0], str(error)
            name = f"{stem}-{target.name}-{precision}" + (f"-prune-{cut}" if cut else "")
            name = re.sub(r"[^\w.+-]", "-", name)
            settings = own.model_copy(
                update={"target": profile, "precision": precision, "prune": cut, "output": None}
            )
            cell = Cell(name, project.model_copy(update={"compile": settings}), target, refusal)
            if cells.setdefault(name, cell).target != target:
                raise InputError(f"Two of [matrix] targets are named {target.name}. Rename one.")
    return list(cells.values())


def _projects(config: Config) -> dict[str, Config]:
    """Each model's settings, under a name for its bundles."""
    entries = list(dict.fromkeys(config.matrix.models or filter(None, [config.model])))
    if not entries:
        raise InputError(f"No model is given. Set `model` or [matrix] models in {CONFIG_NAME}.")
    uses = Counter(map(_stem, entries))
    projects = {
        _stem(entry) if uses[_stem(entry)] == 1 else f"{Path(entry).parent.name}-{Path(entry).name}": entry
        for entry in entries
    }
    if len(projects) < len(entries):
        raise InputError("Two of [matrix] models share their file's and their folder's name. Rename one.")
    return {name: _project(entry, config) for name, entry in projects.items()}


def _stem(entry: str) -> str:
    path = Path(entry)
    if entry.startswith("timm:"):
        return entry.removeprefix("timm:")
    return path.parent.name if path.name == CONFIG_NAME else path.stem


def _project(entry: str, config: Config) -> Config:
    """A model file takes this file's task and data. A TOML file brings its own; this [compile] wins."""
    if not entry.lower().endswith(".toml"):
        return config.model_copy(update={"model": entry, "matrix": Matrix()})
    own = load_config(Path(entry))
    if not own.model:
        raise InputError(f"{entry} is among [matrix] models, but sets no `model`.")
    settings = own.compile.model_copy(update=config.compile.model_dump(exclude_none=True))
    return own.model_copy(
        update={"compile": settings, "target": own.target | config.target, "matrix": Matrix()}
    )
