import tomllib
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest

from edgekit import InputError
from edgekit.example import MODEL, config_text, write_example

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_example(tmp_path_factory.mktemp("example")).parent


def test_the_model_segments_its_validation_images(project):
    config = tomllib.loads((project / "edgekit.toml").read_text())
    session = onnxruntime.InferenceSession(project / config["model"])
    confusion = np.zeros((6, 6))
    for path in (project / config["data"]["val"]).iterdir():
        image = (cv2.imread(path) - config["input"]["mean"]) / config["input"]["std"]
        scores = session.run(None, {"image": image.transpose(2, 0, 1)[None].astype(np.float32)})[0]
        truth = cv2.imread(project / config["data"]["labels"] / f"{path.stem}.png", cv2.IMREAD_UNCHANGED)
        np.add.at(confusion, (truth, scores[0].argmax(0)), 1)
    iou = confusion.diagonal() / (confusion.sum(0) + confusion.sum(1) - confusion.diagonal())
    assert iou.mean() > 0.85
    assert MODEL.stat().st_size < 1_500_000


def test_the_repository_holds_the_same_example(project):
    assert (ROOT / "edgekit.toml").read_text() == config_text("edgekit/example/pavement.onnx")
    for path in (project / "calib_data").rglob("*.*"):
        # Another CPU or JPEG library may round a few pixels differently.
        committed = cv2.imread(ROOT / path.relative_to(project))
        assert cv2.absdiff(committed, cv2.imread(path)).mean() < (1 if path.suffix == ".jpg" else 0.01)


def test_an_interrupted_run_is_completed(project):
    (project / "edgekit.toml").unlink()
    assert write_example(project).read_text() == config_text("pavement.onnx")


def test_a_users_file_is_kept_and_nothing_is_written(tmp_path):
    (tmp_path / "edgekit.toml").write_text("mine")
    with pytest.raises(InputError, match=r"edgekit\.toml exists"):
        write_example(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
