"""The files that a compile reads: they are hashed to tell whether it must run, and sent to where it runs."""

import hashlib
import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import get_args

import onnx
from google.protobuf.message import DecodeError

from edgekit.cache import code_digest
from edgekit.config import Config, Task
from edgekit.data.layout import TABLE_SUFFIXES, find_images, find_labels
from edgekit.data.processing import decoder_file
from edgekit.graph.load import model_digest, read_model
from edgekit.jobs import files_under
from edgekit.runtime.files import sha256
from edgekit.sweep.cells import Cell


class Inputs:
    """Reads each file once, however many cells share it."""

    def __init__(self) -> None:
        self._digest = cache(_digest)
        self._model_files = cache(_model_files)

    def paths(self, config: Config) -> tuple[Path, ...]:
        """Those that exist. Compile names a missing one in its own words."""
        data, profile = config.data, config.compile.target or ""
        named = [data.calib, data.val, data.labels, config.output.classes, decoder_file(config)]
        named += [
            *self._model_files(config.model),
            Path(profile) if profile.lower().endswith(".toml") else None,
        ]
        if data.val and data.val.suffix.lower() in (".json", *TABLE_SUFFIXES) and data.val.is_file():
            named.append(find_images(data.val))
        elif data.val and not data.labels:
            tasks = (
                [config.task] if config.task else get_args(get_args(Task)[0])
            )  # the model may state its task
            named += [find_labels(data.val, task) for task in tasks]
        return tuple(sorted({path for path in named if isinstance(path, Path) and path.exists()}))

    def key(self, cell: Cell) -> str:
        """A hash of everything that decides what the cell's bundle holds."""
        sources = [*self.paths(cell.config), *filter(_is_timm, [cell.config.model or ""])]
        settings = [part.model_dump(mode="json") for part in (cell.config, cell.target)]
        return _hash([code_digest(), settings, [self._digest(source) for source in sources]])


def _is_timm(model: str) -> bool:
    return model.startswith("timm:")


def _model_files(model: str) -> list[Path]:
    """The model and its external weights. A location outside the model's folder is never read."""
    if _is_timm(model):
        return []
    path, weights = Path(model), set()
    with suppress(OSError, DecodeError):
        for tensor in onnx.load(path, format="protobuf", load_external_data=False).graph.initializer:
            weights |= {
                path.parent / entry.value for entry in tensor.external_data if entry.key == "location"
            }
    return [path, *(file for file in weights if path.parent.resolve() in file.resolve().parents)]


def _digest(source: Path | str) -> str:
    if isinstance(source, str):
        return model_digest(read_model(source))
    return _hash([(str(file), sha256(file)) for file in files_under(source)])


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
