"""`edgekit.zoo.export`: a run as an ONNX model and its edgekit.toml, checked against PyTorch."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor, nn

from edgekit.backends.opset import lower_opset
from edgekit.backends.storage import save
from edgekit.config import CONFIG_NAME
from edgekit.graph.load import OLDEST_OPSET, fix_shapes
from edgekit.graph.session import Session
from edgekit.graph.torch_import import to_onnx
from edgekit.project import StrPath
from edgekit.runtime.errors import Exit, InputError, ToolError
from edgekit.zoo import catalogue, checkpoint
from edgekit.zoo.training import make_recipe

TOLERANCE = 1e-4  # of the largest output, or absolute where outputs stay under 1
_SMALL = 256  # weights with fewer values stay in float32


@dataclass(frozen=True)
class Exported:
    model: Path
    config: Path
    difference: float  # the largest, between ONNX Runtime and PyTorch
    board: str

    exit_code = Exit.DONE

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"model": str(self.model), "config": str(self.config)}


def export(run: StrPath, *, output: StrPath | None = None, half: bool = False) -> Exported:
    """Write the run's model and edgekit.toml into `output`, by default the run's own folder.

    `run` is a run's folder, or the name of a network that was trained into runs/NAME. With `half`, the file
    stores its weights in float16 and still computes in float32.
    """
    place = Path(run) if Path(run).exists() or not Path("runs", run).exists() else Path("runs", run)
    stored = checkpoint.read(place)
    folder = Path(output or (place if place.is_dir() else place.parent))
    recipe = make_recipe(stored.run.network, stored.run.options)
    network = recipe.network(pretrained=False).eval()
    network.load_state_dict(stored.weights)

    torch.manual_seed(0)
    sample, name = tuple(recipe.sample()), f"{stored.run.network}.onnx"
    names = {"input_names": list(recipe.input_names), "output_names": list(recipe.output_names())}
    model = _for_old_runtimes(to_onnx(name, network, args=sample, **names))
    difference = _compare(model, network, sample)
    if half:
        _store_in_half(model.graph)
    with tempfile.TemporaryDirectory() as temporary:
        staged = Path(temporary)
        settings = {"model": name, **recipe.config(stored.run.data, stored.run.val, staged)}
        (staged / CONFIG_NAME).write_text(_toml(settings, staged, folder), encoding="utf-8")
        save(model, staged / name)
        _move_in(staged, folder, replaced=name if output is None else None)
    return Exported(folder / name, folder / CONFIG_NAME, difference, catalogue.find(stored.run.network).board)


def _for_old_runtimes(model: ir.Model) -> ir.Model:
    """A board's own ONNX Runtime may be years older than PyTorch's exporter."""
    model = fix_shapes(model, {})
    older = model.clone()
    return model if lower_opset(older, OLDEST_OPSET) else older


def _compare(model: ir.Model, network: nn.Module, sample: Sequence[Tensor]) -> float:
    with torch.no_grad():
        outputs = network(*sample)
    wanted = [tensor.numpy() for tensor in ([outputs] if isinstance(outputs, Tensor) else outputs)]
    got = Session(model)({str(i.name): x.numpy() for i, x in zip(model.graph.inputs, sample, strict=True)})
    difference = float(np.max([np.abs(a - b).max() for a, b in zip(wanted, got, strict=True)]))
    if not difference <= TOLERANCE * max(1.0, *(np.abs(array).max() for array in wanted)):
        raise ToolError(f"The ONNX model differs from PyTorch's by {difference:.2g}, so it was not written.")
    return difference


def _store_in_half(graph: ir.Graph) -> None:
    for name, value in list(graph.initializers.items()):
        array = value.const_value.numpy() if value.const_value is not None else np.zeros(0)
        if array.dtype != np.float32 or array.size < _SMALL or np.abs(array).max() > np.finfo(np.float16).max:
            continue
        stored = ir.val(f"{name}.half", const_value=ir.tensor(array.astype(np.float16), name=f"{name}.half"))
        cast = ir.node("Cast", [stored], {"to": ir.DataType.FLOAT})
        value.replace_all_uses_with(cast.outputs[0])
        del graph.initializers[name]
        cast.outputs[0].name = name
        graph.register_initializer(stored)
        graph.insert_before(graph[0], cast)


def _toml(settings: Mapping[str, Any], staged: Path, folder: Path) -> str:
    def relative(path: Path) -> str:
        start = staged if path.is_relative_to(staged) else folder.resolve()
        return Path(os.path.relpath(path, start)).as_posix()

    def lines(table: Mapping[str, Any]) -> list[str]:
        plain = {key: value for key, value in table.items() if not isinstance(value, Mapping | None)}
        return [f"{key} = {json.dumps(v, ensure_ascii=False, default=relative)}" for key, v in plain.items()]

    text = ["# Paths are relative to this file.", *lines(settings)]
    for name, table in settings.items():
        if isinstance(table, Mapping):
            text += ["", f"[{name}]", *lines(table)]
    return "\n".join(text) + "\n"


def _move_in(staged: Path, folder: Path, replaced: str | None) -> None:
    """Only a run's own model is ever replaced: the other files may hold the user's edits."""
    moves = {file: folder / file.relative_to(staged) for file in staged.rglob("*") if file.is_file()}
    for file, place in moves.items():
        if os.path.lexists(place) and place.name != replaced and place.read_bytes() != file.read_bytes():
            raise InputError(f"{place} exists and differs from the export's. Give -o a new folder.")
    for file, place in moves.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, place)
