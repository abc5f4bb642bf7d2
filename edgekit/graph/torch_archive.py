"""Loading a torch.export file without running code from it.

`torch.export.load` unpickles several members, loads shared libraries, and evaluates strings as Python. So it
never sees the user's file: it gets a new archive that holds only the graph and plain tensors, checked here.
"""

import io
import json
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import torch

from edgekit.graph.limits import require_model_bytes
from edgekit.runtime.errors import InputError

_PAYLOADS = {
    "data/weights/model_weights_config.json": r"weight_\d+",
    "data/constants/model_constants_config.json": r"tensor_\d+",
}
_GRAPH = "models/model.json"
_SAMPLES = "data/sample_inputs/model.pt"

_OPERATOR = (
    r"torch\.ops\.(?!aten\.(from_file|save)\b)(aten|prims|torchvision)\.\w+\.\w+"
    r"|torch\.ops\.higher_order\.(cond|wrap_with_set_grad_enabled|wrap_with_autocast)"
    r"|torch\.sym_[a-z]+|math\.(ceil|floor|trunc)"
    r"|_operator\.(getitem|add|sub|mul|floordiv|truediv|mod|pow|neg|pos|eq|ne|lt|le|gt|ge|and_|or_)"
)
# A shape, as in "Mul(Integer(2), Symbol('s0', integer=True))". Only symbols and numbers are quoted.
_SHAPE = (
    r"(?:Symbol\('[a-z]+\d+'|Float\('[-+.e\d]+'|[A-Z][A-Za-z]*\(|[a-z]+=|True|False|true|false|oo|[-\d, )])*+"
)
_NAME = r"[\w.\-]*"
# The fields that PyTorch resolves, evaluates or writes into generated code, and what each may hold.
_FIELDS = {
    "target": _OPERATOR,
    "as_operator": _OPERATOR,
    "expr_str": _SHAPE,
    **dict.fromkeys(("in_spec", "out_spec"), r"(?s)(?!.*(__enum__|defaultdict|\\u00[0-7])).*"),
    **dict.fromkeys(("name", "as_name", "fqn", "forward_arg_names", "user_input_name"), _NAME),
    **dict.fromkeys(("parameter_name", "buffer_name", "tensor_constant_name"), _NAME),
}


def load_program(path: Path) -> torch.export.ExportedProgram:
    try:
        with zipfile.ZipFile(path) as archive:
            require_model_bytes(sum(entry.file_size for entry in archive.infolist()), "unpacked, it")
            members = _checked_members(archive)
        clean = io.BytesIO()
        with zipfile.ZipFile(clean, "w") as archive:
            for name, content in members.items():
                archive.writestr(f"model/{name}", content)
        clean.seek(0)
        return torch.export.load(clean)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (zipfile.BadZipFile, LookupError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a torch.export file that PyTorch {torch.__version__} reads ({error}). "
            "Write it with torch.export.save(torch.export.export(model.eval(), inputs), path)."
        ) from error


def _checked_members(archive: zipfile.ZipFile) -> dict[str, bytes]:
    root = archive.namelist()[0].split("/")[0]

    def read(name: str) -> bytes:
        return archive.read(f"{root}/{name}")

    program = json.loads(read(_GRAPH), object_hook=_check_fields)
    program["guards_code"] = []  # Python source that only re-checks input shapes
    members = {
        name: read(name) for name in ("archive_format", "archive_version", ".data/version", "byteorder")
    }
    members |= {_GRAPH: json.dumps(program).encode(), _SAMPLES: _plain_samples(read(_SAMPLES))}
    for listing, plain_name in _PAYLOADS.items():
        payloads = json.loads(read(listing), object_hook=_check_fields)
        members[listing] = json.dumps(payloads).encode()
        for name, payload in payloads["config"].items():
            if payload["use_pickle"] or not re.fullmatch(plain_name, payload["path_name"]):
                raise _runs_code(f"the pickled object {name!r}")
            member = f"{listing.rpartition('/')[0]}/{payload['path_name']}"
            members[member] = read(member)
    _refuse_training_mode(program["graph_module"]["graph"]["nodes"])
    return members


def _check_fields(fields: dict[str, Any]) -> dict[str, Any]:
    for key in fields.keys() & _FIELDS.keys():
        for value in fields[key] if isinstance(fields[key], list) else [fields[key]]:
            if isinstance(value, str) and not re.fullmatch(_FIELDS[key], value):
                raise _runs_code(f"the {key} {value[:80]!r}")
    return fields


def _plain_samples(content: bytes) -> bytes:
    """The sample inputs, saved again. PyTorch would fall back to full unpickling where this raises."""
    if not content:
        return content
    try:
        samples = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise _runs_code("a pickled object among its sample inputs") from error
    saved = io.BytesIO()
    torch.save(samples, saved)
    return saved.getvalue()


def _refuse_training_mode(nodes: list[dict[str, Any]]) -> None:
    for node in nodes:
        arguments = {entry["name"]: entry["arg"] for entry in node["inputs"]}
        updates = arguments.get("training") == {"as_bool": True} and "as_tensor" in arguments.get(
            "running_mean", {}
        )
        drops = arguments.get("train") == {"as_bool": True} and arguments.get("p") != {"as_float": 0.0}
        if updates or drops:
            raise InputError(f"{node['target']} is in training mode. Call model.eval() and export again.")


def _runs_code(what: str) -> InputError:
    return InputError(
        f"it holds {what}, and loading that could run code. If you trust the file, "
        "convert it with torch.onnx.export and give edgekit the ONNX file."
    )
