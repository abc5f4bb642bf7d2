"""Models from PyTorch: timm's pretrained networks and torch.export files. Needs the `torch` extra."""

import difflib
import hashlib
import json
import logging
import os
import tempfile
import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

import onnx_ir as ir
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from edgekit.cache import cache_dir
from edgekit.runtime.bundle import sha256
from edgekit.runtime.errors import InputError

OPSET = 18
DEFORMABLE_OPSET = 19  # the first with DeformConv. It changes the meaning of nothing in opset 18.
_SETTINGS = ("mean", "std", "input_size", "crop_pct", "crop_mode", "interpolation")


def import_timm(name: str) -> ir.Model:
    """A pretrained timm network at batch 1, with its pre-processing in the metadata "timm.pretrained_cfg"."""
    recipe = json.dumps([name, _versions("timm", "torch", "onnxscript"), sha256(Path(__file__))])
    cached = cache_dir() / "timm" / f"{hashlib.sha256(recipe.encode()).hexdigest()}.onnx"
    if cached.exists():
        # Checking the weights does not import PyTorch, which takes longer than everything else here.
        model = ir.load(cached)
        if _hub_weights_hash(model.metadata_props["timm.hub_id"]) == model.metadata_props["timm.weights"]:
            return model

    model = _export_timm(name)
    if "timm.weights" in model.metadata_props:
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
            ir.save(model, Path(folder, cached.name))
            os.replace(Path(folder, cached.name), cached)
    return model


def import_exported(path: Path) -> ir.Model:
    """The program in a file written by `torch.export.save`."""
    _versions("torch", "onnxscript")
    from edgekit.graph.torch_archive import load_program

    return to_onnx(str(path), load_program(path))


def create_timm(name: str, pretrained: bool = True, **options: Any) -> Any:
    """A timm network in a form that exports, or an error that says what is wrong with its name."""
    import timm

    if not timm.is_model(name):
        raise InputError(
            f"timm has no model named {name!r}.{_nearest(name.split('.')[0], timm.list_models())}"
        )
    known = timm.list_pretrained(name.split(".")[0])
    if not known:
        raise InputError(
            f"timm has no pretrained weights for {name}. Export your own with torch.export.save."
        )
    if "." in name and name not in known:
        raise InputError(f"timm has no weights named {name!r}. It has {', '.join(known)}.")
    try:
        return timm.create_model(name, pretrained=pretrained, exportable=True, **options).eval()
    except OSError as error:
        raise _refused(name, error) from error


def _export_timm(name: str) -> ir.Model:
    import timm
    import timm.data
    import torch

    network = create_timm(name)
    config = vars(timm.get_pretrained_cfg(name))
    notes = {"timm.pretrained_cfg": json.dumps({key: config[key] for key in _SETTINGS})}
    if config["hf_hub_id"] and not config["hf_hub_filename"]:
        notes |= {"timm.hub_id": config["hf_hub_id"], "timm.weights": _hub_weights_hash(config["hf_hub_id"])}
    if subset := timm.data.imagenet_info.infer_imagenet_subset(network):
        info: Any = timm.data.imagenet_info.ImageNetInfo(subset)
        classes = [f"{key} {info.label_name_to_description(key)}" for key in info.label_names()]
        notes["timm.classes"] = "\n".join(classes)
    sample = torch.zeros(1, *config["input_size"])
    model = to_onnx(f"timm:{name}", network, args=(sample,), input_names=["input"], output_names=["logits"])
    model.metadata_props.update(notes)
    return model


def to_onnx(source: str, network: Any, **options: Any) -> ir.Model:
    import torch

    # The exporter's remarks about its own internals are nothing that a user can act on.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    for name in ("onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(network, opset_version=OPSET, dynamo=True, verbose=False, **options)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(
            f"PyTorch cannot convert {source} to ONNX: {cause} Export it to ONNX yourself."
        ) from error
    assert program is not None
    # The nodes' metadata holds stack traces, with paths from the exporting machine.
    model = ClearMetadataAndDocStringPass()(program.model).model
    _name_layers(model.graph)
    if any(node.op_type == "DeformConv" for node in model.graph):
        model.opset_imports[""] = DEFORMABLE_OPSET
    return model


def _name_layers(graph: ir.Graph) -> None:
    """Call a layer what PyTorch calls it ("layer1.0.conv1") instead of "node_Conv_12"."""
    for name, weight in graph.initializers.items():
        if name.endswith(".weight") and len(weight.consumers()) == 1:
            weight.consumers()[0].name = name.removesuffix(".weight")


def _hub_weights_hash(hub_id: str) -> str:
    """The hash of the weights that timm would load now. Offline, those are the last ones downloaded."""
    from huggingface_hub import hf_hub_download

    try:
        return sha256(Path(hf_hub_download(hub_id, "model.safetensors")))
    except OSError as error:
        raise _refused(hub_id, error) from error


def _refused(name: str, error: OSError) -> InputError:
    return InputError(
        f"The weights of {name} could not be downloaded: {str(error).strip().splitlines()[0]}\n"
        "Check the network and your access to the Hugging Face hub, or give a model file instead."
    )


def _nearest(name: str, known: list[str]) -> str:
    return "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, known, n=1))


def _versions(*packages: str) -> list[str]:
    try:
        return [metadata.version(package) for package in packages]
    except metadata.PackageNotFoundError as error:
        raise InputError(
            f"This model needs {error.name}, which is not installed. Install edgekit with its torch extra "
            '(pip install ".[torch]" in its folder), or give an ONNX file.'
        ) from error
