"""A project that compiles for every target in a fraction of a second. A class is the strongest colour."""

import json

import numpy as np

import edgekit
from edgekit.bundle import write_manifest
from tests.graphs import Net
from tests.projects import save

CLASSES = ["<script>alert(1)</script>", "green | `x`", "blue"]
CONFIG = f"""\
model = "tiny.onnx"
task = "segment"
input = {{color = "rgb", mean = 128, std = 64, resize = "stretch"}}
output.classes = {json.dumps(CLASSES)}
data = {{calib = "data/images", val = "data/images"}}
"""


def write_segmenter(path, seed=0):
    net = Net((1, 3, 16, 24), seed=seed)
    mix = net.rng.normal(size=(16, 3))
    both_signs = np.concatenate([mix, -mix])  # relu(x) - relu(-x) is x
    hidden = net.Relu(net.Conv(net.x, both_signs[..., None, None], np.zeros(32), name="<b>first</b>"))
    return net.save(path, net.Conv(hidden, 2 * np.linalg.pinv(both_signs)[..., None, None], np.zeros(3)))


def write_tiny(folder, more="compile.max_drop = 50"):
    random = np.random.default_rng(0)
    for index in range(6):
        pixels = random.integers(0, 256, (16, 24, 3), np.uint8)
        save(folder / f"data/images/{index}.png", pixels)
        save(folder / f"data/labels/{index}.png", pixels.argmax(2).astype(np.uint8))
    write_segmenter(folder / "tiny.onnx")
    (folder / "edgekit.toml").write_text(CONFIG + more)
    return folder / "edgekit.toml"


def compile_tiny(folder, **options):
    return edgekit.compile(config=write_tiny(folder), output=folder / "bundle", **options).bundle


def edit_manifest(bundle, change):
    manifest = json.loads((bundle / "manifest.json").read_text())
    change(manifest)
    write_manifest(bundle, manifest)
