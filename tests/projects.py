"""Tiny projects on disk, with models whose right answers can be seen: a class is the strongest colour."""

import json

import numpy as np
import onnx
from PIL import ExifTags, Image

from edgekit.project import open_project

RGB = np.array([(220, 30, 20), (30, 210, 40), (40, 20, 230)], np.uint8)  # of classes 0, 1 and 2
IMAGE = "float[1,3,8,12] image"
PLAIN = {"color": "rgb", "mean": 0, "std": 255}
MODELS = {
    "classify": ("float[1,3] out", "out = ReduceMean<axes=[2,3], keepdims=0>(image)"),
    "regress": ("float[1,3] out", "out = ReduceMean<axes=[2,3], keepdims=0>(image)"),
    "segment": ("float[1,3,8,12] out", "out = Identity(image)"),
    "depth": ("float[1,1,8,12] out", "out = ReduceMean<axes=[1]>(image)"),
    # Whatever the image: a box of class 1 over its top left quarter.
    "detect": (
        "float[1,1,4] boxes, float[1,1,3] scores",
        "b = Constant<value=float[1,1,4]{0,0,6,4}>() s = Constant<value=float[1,1,3]{0,0.9,0}>() "
        "m = ReduceMax<keepdims=0>(image) z = Sub(m, m) boxes = Add(b, z) scores = Add(s, z)",
    ),
}


def write_model(path, outputs, body, inputs=IMAGE, **metadata):
    header = '<ir_version: 7, opset_import: ["" : 13]>'
    model = onnx.parser.parse_model(f"{header} net ({inputs}) => ({outputs}) {{ {body} }}")
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def write_config(folder, **settings):
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items() if isinstance(value, str)]
    for name, table in settings.items():
        if isinstance(table, dict):
            lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    (folder / "edgekit.toml").write_text("\n".join(lines))
    return folder / "edgekit.toml"


def write_project(folder, task, model=None, input=PLAIN, output=None, **data):
    write_model(folder / "model.onnx", *(model or MODELS[task]))
    output = ({"decoder": "boxes"} if task == "detect" else {}) | (output or {})
    return write_config(folder, model="model.onnx", task=task, input=input, output=output, data=data)


def project(folder, task, **settings):
    return open_project(config=write_project(folder, task, **settings))


def save(path, pixels, orientation=None):
    """`pixels` are RGB or grey, as they are stored; `orientation` is the EXIF tag."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation or 1
    image.save(path, quality=100, subsampling=0, **({"exif": exif} if orientation else {}))
    return path


def solid(class_id, height=8, width=12):
    return np.tile(RGB[class_id], (height, width, 1))


def quarters(height=16, width=24):
    """A mask that no turn or flip maps onto itself."""
    return np.array([[1, 0], [2, 2]], np.uint8).repeat(height // 2, 0).repeat(width // 2, 1)


def as_stored(upright, orientation):
    """What a camera stores, for a viewer to show `upright`."""
    turn = Image.Transpose
    undo = [turn.FLIP_LEFT_RIGHT, turn.ROTATE_180, turn.FLIP_TOP_BOTTOM, turn.TRANSPOSE]
    undo += [turn.ROTATE_90, turn.TRANSVERSE, turn.ROTATE_270]
    return np.asarray(Image.fromarray(upright).transpose(undo[orientation - 2]))
