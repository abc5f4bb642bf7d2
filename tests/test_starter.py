import json
import re

import numpy as np
import onnx
import pytest

import edgekit
from edgekit.cli import main
from edgekit.config import load_config
from tests.projects import MODELS, save, solid, write_model


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_filling_in_the_blanks_gives_a_working_project(tmp_path, capsys):
    write_model(tmp_path / 'my "net".onnx', *MODELS["segment"])
    save(tmp_path / "val/images/a.png", solid(1))
    save(tmp_path / "val/labels/a.png", np.ones((8, 12), np.uint8))
    assert main(["init", "--json"]) == 0
    blanks = ["[input] color", "[input] mean", "[input] std", "[data] calib"]
    assert json.loads(capsys.readouterr().out) == {"config": "edgekit.toml", "to_fill": blanks}
    assert load_config().input.mean is None
    path = tmp_path / "edgekit.toml"
    path.write_text(re.sub(r"(?m)^# (color|mean|std|val|labels) =", r"\1 =", path.read_text()))
    assert edgekit.eval().scores.value == 100


def test_an_existing_file_is_kept(tmp_path, capsys):
    (tmp_path / "edgekit.toml").write_text("# mine")
    assert main(["init", str(write_model(tmp_path / "m.onnx", *MODELS["segment"]))]) == 2
    assert "exists already" in capsys.readouterr().err
    assert (tmp_path / "edgekit.toml").read_text() == "# mine"


def test_a_bad_model_writes_nothing(tmp_path):
    assert main(["init", "missing.onnx"]) == 2
    assert not list(tmp_path.iterdir())


def test_an_open_size_is_left_to_fill(tmp_path):
    write_model(tmp_path / "m.onnx", "float[N,3,H,W] out", "out = Relu(image)", "float[N,3,H,W] image")
    assert "[input] size" in edgekit.init("m.onnx").to_fill


def test_stated_settings_are_written_out(tmp_path):
    write_model(tmp_path / "m.onnx", *MODELS["classify"], names="{0: 'a', 1: 'b', 2: 'ç'}", stride="1")
    assert edgekit.init("m.onnx", folder="sub").to_fill == ["[data] calib"]
    config = load_config(tmp_path / "sub")
    assert (config.model, config.input.std) == (str(tmp_path / "m.onnx"), [255])
    assert config.output.classes == ["a", "b", "ç"]


def head(shape, centre=0.5, last=0.5):
    values = np.full(shape, 0.5, np.float32)
    values[..., :2], values[..., -1] = centre, last
    return values


@pytest.mark.parametrize(
    ("outputs", "decoder"),
    [
        ([head((1, 84, 7))], "yolox"),
        ([head((1, 252, 7), centre=60)], "yolov5"),
        ([head((1, 84, 6), centre=60).transpose(0, 2, 1)], "yolov8"),
        ([head((1, 85, 34), last=-3)], "gfl"),
        ([head((1, cells, width)) for width in (2, 32) for cells in (64, 16, 4)], "gfl"),
        ([head((1, width, side, side)) for width in (2, 4, 1) for side in (8, 4, 2)], "fcos"),
        ([head((1, 300, 6))], "boxes"),
        ([head((1, 85, 4, 4))], None),
    ],
)
def test_the_box_format_is_told_from_the_outputs(tmp_path, outputs, decoder):
    ports = ", ".join(f"float{list(array.shape)} o{i}" for i, array in enumerate(outputs))
    body = "m = ReduceMax<keepdims=0>(image) " + " ".join(f"o{i} = Add(c{i}, m)" for i in range(len(outputs)))
    model = onnx.load(write_model(tmp_path / "m.onnx", ports, body, "float[1,3,64,64] image"))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, f"c{i}") for i, a in enumerate(outputs))
    onnx.save(model, "m.onnx")
    config = load_config(edgekit.init("m.onnx").config)
    assert (config.task, config.output.decoder) == (decoder and "detect", decoder)


def test_a_map_of_one_channel_is_not_offered_as_a_classifier(tmp_path):
    write_model(
        tmp_path / "m.onnx", "float[1,1,8,8] out", "out = ReduceMax<axes=[1]>(image)", "float[1,3,8,8] image"
    )
    started = edgekit.init("m.onnx")
    assert "task" in started.to_fill and '# task = "segment"' in started.config.read_text()
