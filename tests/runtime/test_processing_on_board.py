"""The board's Python 3.6, NumPy and OpenCV must read, prepare and decode as the host's do."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.projects import RGB, as_stored, quarters, save
from tests.runtime.bundles import BOARD_PYTHON, needs_board_python
from tests.runtime.test_decode import HEADS, ONE_HOT, OUTPUT
from tests.runtime.test_preprocess import IMAGE

SCRIPT = """
import json, sys
import numpy as np
from edgekit.runtime.decode import Decoder
from edgekit.runtime.images import read_image
from edgekit.runtime.preprocess import Preprocessor

results = []
for image, arrays, processing in json.load(sys.stdin):
    preprocessor = Preprocessor(processing["image"])
    pixels, placement = preprocessor.fit(read_image(image))
    outputs = np.load(arrays)
    prediction = Decoder(processing)([outputs["arr_%d" % i] for i in range(len(outputs.files))], placement)
    results += [preprocessor.tensor(pixels), *prediction]
np.savez(sys.argv[1], *results)
"""


@needs_board_python
def test_host_and_board_agree(tmp_path):
    upright = RGB[quarters(32, 64)]
    images = [save(tmp_path / f"{turn}.jpg", as_stored(upright, turn), turn) for turn in range(2, 9)]
    images += [save(tmp_path / "turned.png", as_stored(upright, 6), 6)]
    images += [save(tmp_path / "turned.webp", as_stored(upright, 8), 8)]
    images += [save(tmp_path / "turned.tif", as_stored(upright, 6), 6)]
    images += [save(tmp_path / "deep.png", upright[..., 0].astype(np.uint16) * 257)]
    cases = [("detect", *head) for head in HEADS] + [("classify", {}, [[[1.0, 2.0]]])]
    cases += [("segment", {}, [ONE_HOT[:, ::2, ::2]]), ("depth", {}, [ONE_HOT[..., :1]])]
    jobs = []
    for index, (task, output, outputs) in enumerate(cases):
        np.savez(tmp_path / f"{index}.npz", *outputs)
        image = IMAGE | {
            "height": 64,
            "width": 64,
            "resize": "letterbox",
            "layout": ["nchw", "nhwc"][index % 2],
        }
        processing = {"task": task, "image": image, "output": OUTPUT | {"distances": "pixels"} | output}
        jobs.append([str(images[index % len(images)]), str(tmp_path / f"{index}.npz"), processing])
    for name, python in (("host", sys.executable), ("board", BOARD_PYTHON)):
        command = [python, "-B", "-c", SCRIPT, tmp_path / name]
        subprocess.run(command, input=json.dumps(jobs), text=True, check=True, cwd=Path(__file__).parents[2])
    host, board = np.load(tmp_path / "host.npz"), np.load(tmp_path / "board.npz")
    assert len(host.files) > 2 * len(cases)
    for key in host.files:
        np.testing.assert_allclose(board[key], host[key], atol=1e-4, err_msg=key)


@needs_board_python
@pytest.mark.parametrize(("processor", "core"), [("aarch64", "ARMV8"), ("x86_64", "None")])
def test_a_jetsons_blas_is_set_before_numpy_loads(processor, core, monkeypatch):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)
    script = (
        f"import os, sys; os.uname = lambda: os.uname_result([{processor!r}] * 5); import edgekit; "
        "print(os.environ.get('OPENBLAS_CORETYPE'), 'numpy' in sys.modules)"
    )
    said = subprocess.check_output([BOARD_PYTHON, "-Bc", script], text=True, cwd=Path(__file__).parents[2])
    assert said.split() == [core, "False"]
