import functools
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

import edgekit
from edgekit.runtime import Model
from edgekit.runtime.engines.vitis import _quantize
from edgekit.runtime.errors import InputError
from edgekit.runtime.preprocess import Preprocessor
from tests.runtime.bundles import (
    BOARD_PYTHON,
    HEIGHT,
    WIDTH,
    needs_board_python,
    network,
    stripes,
    write_bundle,
)

PIXELS = f"uint8[1,{HEIGHT},{WIDTH},3] image"
CHANNELS_LAST = f"float[1,{HEIGHT},{WIDTH},3]"
BATCH_OF_TWO = f"float[2,3,{HEIGHT},{WIDTH}]"

FORMS = {
    "as the source": {},
    "pixels in, class map out": {
        "deployed": network(
            "rgb = Constant<value = int64[3] {2, 1, 0}>() f = Cast<to = 1>(image) "
            "g = Gather<axis = 3>(f, rgb) scores = ArgMax<axis = 3, keepdims = 0>(g)",
            f"int64[1,{HEIGHT},{WIDTH}] scores",
            PIXELS,
        ),
        "inputs": [{"name": "image", "feed": "pixels"}],
        "argmax": True,
    },
    "channels last, with a tail": {
        "deployed": network("raw = Identity(image)", f"{CHANNELS_LAST} raw", f"{CHANNELS_LAST} image"),
        "inputs": [{"name": "image", "feed": "tensor", "layout": "nhwc"}],
        "tail": [
            {"op": "Transpose", "inputs": ["raw"], "outputs": ["t"], "attributes": {"perm": [0, 3, 1, 2]}},
            {"op": "Tanh", "inputs": ["t"], "outputs": ["scores"], "attributes": {}},
        ],
    },
    "a fixed batch": {
        "source": network("scores = Tanh(image)", f"{BATCH_OF_TWO} scores", f"{BATCH_OF_TWO} image")
    },
}


@pytest.mark.parametrize("simulate", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_deployment_gives_the_true_mask_at_the_frames_size(tmp_path, form, simulate):
    frame, mask = stripes(1, HEIGHT * 2, WIDTH * 3)
    with Model(write_bundle(tmp_path, **FORMS[form]), simulate=simulate) as model:
        np.testing.assert_array_equal(model.predict(frame).mask, mask)


@pytest.mark.parametrize("frame", [None, np.zeros((4, 4, 3), np.float32), np.zeros((4, 4, 4), np.uint8)])
def test_what_is_no_frame_is_refused(tmp_path, frame):
    with pytest.raises(InputError, match="A frame is a uint8 array"):
        Model(write_bundle(tmp_path)).predict(frame)


def test_a_bundle_without_a_task_takes_tensors(tmp_path):
    model = Model(write_bundle(tmp_path, task=None))
    tensor = np.full((1, 3, HEIGHT, WIDTH), 0.5, np.float32)
    np.testing.assert_allclose(model.infer({"image": tensor})["scores"], np.tanh(tensor), rtol=1e-5)
    with pytest.raises(InputError, match="takes ready tensors"):
        model.predict(stripes()[0])
    with pytest.raises(InputError, match="does not take this input"):
        model.infer({"image": tensor[:, :2]})
    model.close()
    with pytest.raises(InputError, match="has been closed"):
        model.infer({"image": tensor})


def test_a_decoder_that_was_changed_does_not_run(tmp_path):
    write_bundle(tmp_path, decoder="def decode(outputs, size): return outputs[0]")
    (tmp_path / "décoder.py").write_text("raise SystemExit")
    with pytest.raises(InputError, match="has changed"):
        Model(tmp_path).predict(stripes()[0])


@needs_board_python
def test_python_36_imports_all_of_the_runtime_and_predicts(tmp_path):
    frame, mask = stripes(2, HEIGHT * 2, WIDTH * 2)
    cv2.imwrite(str(tmp_path / "frame.png"), frame)
    forms = [write_bundle(tmp_path / str(index), **form) for index, form in enumerate(FORMS.values())]
    program = """
import importlib, pkgutil, sys
assert sys.version_info[:2] == (3, 6), sys.version
import edgekit.runtime
assert "numpy" not in sys.modules
for module in pkgutil.walk_packages(edgekit.runtime.__path__, "edgekit.runtime."):
    importlib.import_module(module.name)

from pathlib import Path
from edgekit.runtime import Model, predictions, sources
for bundle in sys.argv[2:]:
    with Model(bundle) as model:
        list(predictions.predict_all(model, sources.Source(sys.argv[1]), Path(bundle, "out")))
"""
    root = Path(edgekit.__file__).parent.parent
    subprocess.run([BOARD_PYTHON, "-B", "-c", program, tmp_path / "frame.png", *forms], cwd=root, check=True)
    for folder in forms:
        np.testing.assert_array_equal(
            cv2.imread(str(folder / "out/frame.mask.png"), cv2.IMREAD_GRAYSCALE), mask
        )


@pytest.mark.parametrize("color", ["rgb", "bgr", "gray"])
def test_one_look_up_gives_the_integers_of_the_long_way(tmp_path, color):
    channels = 1 if color == "gray" else 3
    image = Model(write_bundle(tmp_path)).bundle.manifest["processing"]["image"]
    image |= {"color": color, "channels": channels, "mean": [90, 128, 140][:channels], "std": [50, 60, 70]}
    image["std"] = image["std"][:channels]
    preprocessor, quantize = Preprocessor(image), functools.partial(_quantize, 64.0)
    pixels = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, channels), np.uint8)
    tensor = preprocessor.tensor(pixels)
    expected = np.floor(tensor.transpose(0, 2, 3, 1) * 64 + 0.5).clip(-128, 127).astype(np.int8)
    np.testing.assert_array_equal(preprocessor.followed_by(quantize)(pixels), expected, strict=True)
    np.testing.assert_array_equal(preprocessor.pixels_of(tensor)[0], pixels)
