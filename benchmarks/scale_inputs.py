"""Inputs far larger than those that edgekit was tuned on. Each is a project folder, made once."""

import shutil

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.common import HERE, WORK, linked, spread

ROOT = HERE.parent
DATA = ROOT.parent / "shared" / "data"
IMAGENET = 'color = "rgb"\nmean = [123.675, 116.28, 103.53]\nstd = [58.395, 57.12, 57.375]'


def folder_of(name):
    folder = WORK / "scale" / name
    if not (folder / "edgekit.toml").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "edgekit.toml").write_text(f'model = "model.onnx"\n{MAKERS[name](folder)}\n')
    return folder


def _named_alike(folder, source, count):
    """Links that keep the images' names and class folders, which their labels go by."""
    for file in spread(source, count):
        link = folder / file.relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.symlink_to(file.resolve())


def _export(folder, kind, name, size, outputs):
    """With PyTorch's default exporter, as a user would."""
    if (folder / "model.onnx").exists():
        return
    import torch
    import transformers

    class Outputs(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = getattr(transformers, kind).from_pretrained(name)

        def forward(self, pixels):
            results = self.model(pixel_values=pixels)
            return tuple(results[output] for output in outputs)

    torch.onnx.export(Outputs().eval(), torch.rand(1, 3, *size), folder / "model.onnx", output_names=outputs)


def _vit(folder):
    _export(folder, "ViTForImageClassification", "google/vit-base-patch16-224", (224, 224), ["logits"])
    linked(folder / "calib", spread(DATA / "imagenet_like/calib", 16))
    return 'task = "classify"\n[input]\ncolor = "rgb"\nmean = 127.5\nstd = 127.5\n[data]\ncalib = "calib"'


def _dinov2(folder):
    _export(
        folder, "Dinov2Model", "facebook/dinov2-small", (224, 224), ["last_hidden_state", "pooler_output"]
    )
    linked(folder / "calib", spread(DATA / "imagenet_like/calib", 16))
    return f'[input]\n{IMAGENET}\n[data]\ncalib = "calib"'


def _detr(folder):
    _export(folder, "DetrForObjectDetection", "facebook/detr-resnet-50", (480, 640), ["logits", "pred_boxes"])
    linked(folder / "calib", spread(DATA / "coco128/images", 8))
    shutil.copy(HERE / "configs" / "detr.py", folder)
    return f'task = "detect"\n[input]\n{IMAGENET}\n[output]\ndecoder = "detr.py"\n[data]\ncalib = "calib"'


def _segmenter(folder, height, width):
    """ESPNet, whose layers take any size."""
    model = onnx.load(DATA / "models/espnet_camvid.onnx")
    for value in [*model.graph.input, *model.graph.output]:
        *_, rows, columns = value.type.tensor_type.shape.dim
        rows.dim_value, columns.dim_value = height, width
    onnx.save(model, folder / "model.onnx")
    linked(folder / "calib", spread(DATA / "camvid/images/train", 8))
    for kind in ("images", "labels"):
        _named_alike(folder / "val" / kind, DATA / "camvid" / kind / "test", 4)
    return (
        'task = "segment"\n[input]\ncolor = "bgr"\nmean = [110.33, 108.41, 105.03]\n'
        'std = [18393.15, 18535.95, 17824.5]\n[data]\ncalib = "calib"\nval = "val"\nignore = 11'
    )


def _deep(folder, count):
    """Residual blocks of five nodes on a small map, so that the graph's size is all that costs time."""
    random, nodes, weights = np.random.default_rng(0), [], []

    def node(op_type, *inputs, **attributes):
        nodes.append(helper.make_node(op_type, inputs, [name := f"n{len(nodes)}"], name, **attributes))
        return name

    def conv(source, inputs, gain):
        weight = random.normal(0, gain / np.sqrt(9 * inputs), (32, inputs, 3, 3)).astype(np.float32)
        weights.append(numpy_helper.from_array(weight, f"w{len(nodes)}"))
        return node("Conv", source, weights[-1].name, pads=[1] * 4)

    value = node("Relu", conv("x", 3, 1))
    while len(nodes) < count - 3:
        value = node("Relu", node("Add", value, conv(node("Relu", conv(value, 32, 1.4)), 32, 10 / count)))
    ends = [(name, [1, channels, 8, 8]) for name, channels in (("x", 3), (conv(value, 32, 1), 32))]
    source, result = (helper.make_tensor_value_info(name, 1, shape) for name, shape in ends)
    graph = helper.make_graph(nodes, "deep", [source], [result], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "calib.npy", random.normal(size=(16, 3, 8, 8)).astype(np.float32))
    return '[data]\ncalib = "calib.npy"'


def _images(folder, count):
    """The example project, with its images repeated."""
    shutil.copy(ROOT / "edgekit/example/pavement.onnx", folder / "model.onnx")
    for kind in ("images", "labels"):
        linked(folder / "val" / kind, spread(ROOT / "calib_data/val" / kind, count))
    return (
        'task = "segment"\n[input]\ncolor = "bgr"\nmean = 127.5\nstd = 64\n'
        '[data]\ncalib = "val/images"\nval = "val"'
    )


MAKERS = {
    "vit": _vit,
    "dinov2": _dinov2,
    "detr": _detr,
    "pixels-320x640": lambda folder: _segmenter(folder, 320, 640),
    "pixels-1024x2048": lambda folder: _segmenter(folder, 1024, 2048),
    "nodes-500": lambda folder: _deep(folder, 500),
    "nodes-5000": lambda folder: _deep(folder, 5000),
    "images-500": lambda folder: _images(folder, 500),
    "images-5000": lambda folder: _images(folder, 5000),
}
