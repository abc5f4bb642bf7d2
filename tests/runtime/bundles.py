"""Small bundles made by hand, whose right answers can be seen: a pixel's class is its strongest colour."""

import hashlib
import json
import os

import cv2
import numpy as np
import onnx
import onnxruntime as ort
import pytest

HEIGHT, WIDTH = 16, 24
CLASSES = ["red", "green", "blue"]
BGR = np.array([(20, 30, 220), (40, 210, 30), (230, 20, 40)], np.uint8)  # of each class

BOARD_PYTHON = os.environ.get("EDGEKIT_BOARD_PYTHON")
needs_board_python = pytest.mark.skipif(
    not BOARD_PYTHON,
    reason="EDGEKIT_BOARD_PYTHON does not name a Python 3.6 with NumPy, OpenCV and onnxruntime",
)


def stripes(seed=0, height=HEIGHT, width=WIDTH):
    """A frame of four upright stripes, and its mask."""
    ids = np.random.default_rng(seed).permutation([0, 1, 2, seed % 3]).astype(np.uint8)
    mask = np.tile(ids.repeat(width // 4), (height, 1))
    return BGR[mask], mask


def write_labelled_set(folder, count=4):
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True)
    for seed in range(count):
        frame, mask = stripes(seed, HEIGHT * 2, WIDTH * 2)
        cv2.imwrite(str(folder / f"images/{seed}.png"), frame)
        cv2.imwrite(str(folder / f"labels/{seed}.png"), mask)
    return folder


def network(body, outputs=None, inputs=None):
    inputs = inputs or f"float[1,3,{HEIGHT},{WIDTH}] image"
    outputs = outputs or f"float[1,3,{HEIGHT},{WIDTH}] scores"
    header = '<ir_version: 7, opset_import: ["" : 13]>'
    return onnx.parser.parse_model(f"{header} net ({inputs}) => ({outputs}) {{ {body} }}")


def ports(values):
    return [
        {
            "name": value.name,
            "shape": [axis.dim_value for axis in value.type.tensor_type.shape.dim],
            "dtype": onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name,
        }
        for value in values
    ]


def write_bundle(folder, *, source=None, deployed=None, task="segment", decoder=None, target=None, **deploy):
    """`decoder` is the text of a file with a function `decode`; `deploy` overrides that table."""
    source = source or network("scores = Tanh(image)")
    deployed = deployed or source
    (folder / "deploy").mkdir(parents=True)
    onnx.save(source, folder / "simulated.onnx")
    onnx.save(deployed, folder / "deploy/model.onnx")
    signature = {"inputs": ports(source.graph.input), "outputs": ports(source.graph.output)}
    batch = signature["inputs"][0]["shape"][0]
    frame = stripes()[0]
    tensor = ((frame[..., ::-1].transpose(2, 0, 1) - np.float32(128)) / 64)[None].repeat(batch, 0)
    simulated = ort.InferenceSession(source.SerializeToString()).run(None, {"image": tensor})
    deploy = {
        "model": "deploy/model.onnx",
        "binary": "deploy/model.onnx",
        "inputs": [{"name": "image", "feed": "tensor"}],
        "outputs": ports(deployed.graph.output),
        "tail": [],
        "argmax": False,
        **deploy,
    }
    probe = {
        f"output/{out['name']}": array for out, array in zip(signature["outputs"], simulated, strict=True)
    }
    probe["input/image"] = frame[None] if deploy["inputs"][0]["feed"] == "pixels" else tensor
    np.savez(folder / "probe.npz", **probe)
    if decoder:
        (folder / "décoder.py").write_text(decoder)
    image = {
        "input": "image",
        "layout": "nchw",
        "batch": batch,
        "channels": 3,
        "height": HEIGHT,
        "width": WIDTH,
    }
    image |= {"dtype": "float32", "color": "rgb", "mean": [128] * 3, "std": [64] * 3, "resize": "stretch"}
    image |= {"pad_value": 114, "pad_at": "center", "crop_fraction": 1.0, "antialias": False}
    output = {"decoder": decoder and "décoder.py:decode", "index": 0, "classes": CLASSES, "class_count": 3}
    output |= {"score": 0.25, "eval_score": 0.01, "iou": None, "distances": "pixels", "depth": None}
    manifest = {
        "format": 1,
        "edgekit": "0",
        "status": "compiled",
        "target": target or {"name": "cpu", "backend": "onnxruntime", "vendor": {}, "power": {}},
        "source": {"path": str(folder / "simulated.onnx"), "sha256": digest(folder / "simulated.onnx")},
        "signature": signature,
        "processing": {"task": task, "image": image if task else None, "output": output},
        "settings": {"precision": "fp32"},
        "data": {},
        "deploy": deploy,
    }
    return seal(folder, manifest)


def seal(folder, manifest=None, **changes):
    """Write the manifest again, with the hashes of the files that are there now."""
    manifest = (manifest or json.loads((folder / "manifest.json").read_text())) | changes
    files = [path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("manifest.")]
    manifest["files"] = {path.relative_to(folder).as_posix(): digest(path) for path in files}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()
