"""One cell's compile, as a program for `edgekit.jobs`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import edgekit
from edgekit.bundle import write_manifest
from edgekit.config import Config, validate
from edgekit.jobs import serve
from edgekit.pipeline import compile
from edgekit.runtime.errors import ToolError


def compile_cell(request: dict[str, Any], find: Callable[[str], Path], output: Path) -> None:
    def found(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: found(inner) for key, inner in value.items()}
        # A decoder is written "file.py:function".
        sent = isinstance(value, str) and {value, value.rpartition(":")[0]} & set(request["paths"])
        return str(find(value)) if sent else value

    if request["edgekit"] != edgekit.__version__:
        raise ToolError(f"This worker has edgekit {edgekit.__version__}. Install {request['edgekit']} on it.")
    config = validate(Config, found(request["config"]), "the matrix")
    manifest = compile(config=config, output=output, prepare_only=request["prepare_only"]).manifest
    # `eval` and `bench` will look for the model and the data where the caller keeps them.
    if (root := find("/")) != Path("/"):
        manifest = json.loads(json.dumps(manifest).replace(json.dumps(str(root))[1:-1], ""))
    write_manifest(output, manifest | {"matrix_key": request["key"]})


if __name__ == "__main__":
    serve(compile_cell)
