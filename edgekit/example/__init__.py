"""The example project: a small pavement segmenter, with rendered images to calibrate and score it on."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2

from edgekit.data.scenes import CLASSES, render_seed
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import write_whole

MODEL = Path(__file__).with_name("pavement.onnx")
TRAINING_SEEDS = range(1_000_000, 1_002_000)
TEST_SEEDS = range(10_000, 10_200)
CALIBRATION_SEEDS = range(64)
VALIDATION_SEEDS = range(1000, 1048)
_SIZE = (192, 256)

_CONFIG = """\
# A segmenter trained on rendered pavement scenes. The images are synthetic too.
model = "{model}"
task = "segment"

[input]
color = "bgr"
mean = [127.5, 127.5, 127.5]
std = [64.0, 64.0, 64.0]
resize = "stretch"

[output]
classes = [{classes}]

[data]
calib = "calib_data/images"
val = "calib_data/val/images"
labels = "calib_data/val/labels"
"""


def write_example(folder: Path) -> Path:
    """Write the project into `folder` and return its edgekit.toml. A file that is already there is kept."""
    files = {
        MODEL.name: MODEL.read_bytes(),
        **dict(_images(_SIZE)),
        "edgekit.toml": config_text(MODEL.name).encode(),
    }
    missing = {folder / name: content for name, content in files.items()}
    for path, content in list(missing.items()):
        if path.is_file() and path.read_bytes() == content:
            del missing[path]
        elif os.path.lexists(path):
            raise InputError(
                f"{path} exists and is not the example's. Write the example into an empty folder."
            )
    for path, content in missing.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder / "edgekit.toml"


def config_text(model: str) -> str:
    return _CONFIG.format(model=model, classes=", ".join(f'"{name}"' for name in CLASSES))


def write_images(folder: Path, size: tuple[int, int]) -> dict[str, Path]:
    """Write the example's scenes at `size`, and return their [data] keys."""
    for name, content in _images(size):
        write_whole(folder / name, content)
    data = folder / "calib_data"
    return {"calib": data / "images", "val": data / "val/images", "labels": data / "val/labels"}


def _images(size: tuple[int, int]) -> Iterator[tuple[str, bytes]]:
    quality = [cv2.IMWRITE_JPEG_QUALITY, 90]
    for folder, seeds in (("calib_data", CALIBRATION_SEEDS), ("calib_data/val", VALIDATION_SEEDS)):
        for seed in seeds:
            frame = render_seed(seed, size)
            yield f"{folder}/images/{seed:04}.jpg", cv2.imencode(".jpg", frame.image, quality)[1].tobytes()
            if seeds is VALIDATION_SEEDS:
                yield f"{folder}/labels/{seed:04}.png", cv2.imencode(".png", frame.mask)[1].tobytes()
