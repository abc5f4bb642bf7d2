import json

import numpy as np
import pytest

from edgekit.project import open_project
from edgekit.runtime.errors import InputError
from tests.projects import MODELS, PLAIN, project, save, solid, write_config, write_model, write_project

OPEN = ("float[N,3,H,W] out", "out = Relu(image)", "float[N,3,H,W] image")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_open_axes_are_refused_by_name_until_a_size_is_given(tmp_path):
    with pytest.raises(InputError, match=r"Input 'image' has the open shape"):
        project(tmp_path, "segment", model=OPEN)
    sized = project(tmp_path, "segment", model=OPEN, input=PLAIN | {"size": [6, 10]})
    assert sized.signature.inputs[0].shape == (1, 3, 6, 10)
    assert (sized.processing["image"]["height"], sized.processing["image"]["width"]) == (6, 10)


def test_shapes_go_by_the_inputs_real_name(tmp_path):
    write_model(tmp_path / "m.onnx", *OPEN)
    (tmp_path / "edgekit.toml").write_text("[input.shapes]\ninput = [1, 3, 4, 6]")
    with pytest.raises(InputError, match=r"no input 'input'.*'image'"):
        open_project("m.onnx")
    (tmp_path / "edgekit.toml").write_text("[input.shapes]\nimage = [1, 3, 4, 6]")
    assert open_project("m.onnx").signature.inputs[0].shape == (1, 3, 4, 6)


def test_a_size_that_the_model_cannot_take_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"cannot take \[1, 3, 9, 9\]"):
        project(tmp_path, "segment", input=PLAIN | {"size": 9})


def test_ready_tensors_need_no_settings_and_fix_open_axes(tmp_path):
    np.save("x.npy", np.ones((5, 3, 4, 6)))
    opened = open_project(write_model(tmp_path / "m.onnx", *OPEN), calib="x.npy")
    assert opened.signature.inputs[0].shape == (1, 3, 4, 6)
    assert (opened.processing["task"], opened.processing["image"], opened.val) == (None, None, None)
    assert opened.ready_tensors and len(opened.calib) == 5


def test_normalisation_is_never_guessed(tmp_path):
    opened = project(tmp_path, "classify", input={"color": "rgb"}, calib="images")
    assert opened.signature.inputs[0].name == "image"  # enough for `check`
    with pytest.raises(InputError, match=r"Images need \[input\] mean, std"):
        _ = opened.processing


def test_a_found_file_is_not_applied_to_another_model(tmp_path, caplog):
    write_project(tmp_path, "classify", calib="images")
    write_model(tmp_path / "other.onnx", *MODELS["segment"])
    other = open_project("other.onnx")
    assert (other.config.task, other.config.input.mean, other.calib) == (None, None, None)
    assert "--config edgekit.toml" in caplog.text
    assert open_project("./model.onnx").config.task == "classify"
    assert open_project("other.onnx", "edgekit.toml").config.task == "classify"


def test_other_images_bring_their_own_labels(tmp_path):
    for split, label in (("val", 0), ("test", 2)):
        save(tmp_path / f"images/{split}/a.png", solid(label))
        save(tmp_path / f"labels/{split}/a.png", np.full((8, 12), label, np.uint8))
    write_project(tmp_path, "segment", val="images/val", labels="labels/val")
    assert next(open_project(val="images/test").val.truths()).min() == 2


def test_unlabelled_validation_images_stay_available(tmp_path):
    save(tmp_path / "val/a.png", solid(0))
    opened = project(tmp_path, "segment", val="val")
    assert opened.val is None and len(opened.unlabelled_val) == 1


def test_timm_settings_come_from_the_model_unless_overridden(tmp_path):
    stated = {"mean": [0.5, 0.4, 0.2], "std": [0.2] * 3, "crop_pct": 0.875, "crop_mode": "center"}
    metadata = {"timm.pretrained_cfg": json.dumps(stated), "timm.classes": "n01 a, b\nn02 c\nn03 d"}
    write_model(tmp_path / "m.onnx", *MODELS["classify"], **metadata)
    processing = open_project("m.onnx").processing
    assert (processing["task"], processing["output"]["classes"]) == ("classify", ["n01 a", "n02 c", "n03 d"])
    wanted = {
        "color": "rgb",
        "mean": [127.5, 102, 51],
        "std": [51] * 3,
        "resize": "crop",
        "crop_fraction": 0.875,
    }
    assert processing["image"].items() >= wanted.items()
    write_config(tmp_path, input={"resize": "stretch"})
    assert open_project("m.onnx").processing["image"].items() >= (wanted | {"resize": "stretch"}).items()


def test_ultralytics_settings_come_from_the_model(tmp_path):
    body = "s = Constant<value=int64[3]{1,6,-1}>() out = Reshape(image, s)"
    metadata = {"names": "{0: 'cone', 1: 'kerb'}", "stride": "32", "task": "detect", "imgsz": "[32, 64]"}
    write_model(tmp_path / "m.onnx", "float[1,6,A] out", body, OPEN[2], **metadata)
    processing = open_project("m.onnx").processing
    assert (
        processing["image"].items()
        >= {"height": 32, "width": 64, "resize": "letterbox", "std": [255] * 3}.items()
    )
    assert processing["output"].items() >= {"decoder": "yolov8", "classes": ["cone", "kerb"]}.items()


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("classify", {"output": {"classes": ["a", "b"]}}, "has 2 classes, but the model predicts 3"),
        ("classify", {"output": {"name": "logits"}}, r"no output 'logits'.*\['out'\]"),
        ("classify", {"model": MODELS["segment"]}, "A classifier gives a score for each class"),
        ("segment", {"model": MODELS["classify"]}, "The task needs a map"),
        ("segment", {"input": PLAIN | {"mean": [9, 9]}}, "mean has 2 values, for 3 channels"),
        ("segment", {"input": PLAIN | {"color": "gray"}}, "has 3 channels"),
        ("segment", {"input": PLAIN | {"resize": "crop"}}, "no prediction"),
        ("detect", {"output": {"decoder": "yolox"}}, r"yolox decoder reads.*\[1, 1, 4\], \[1, 1, 3\]"),
        ("detect", {"output": {"decoder": "mine.py"}}, r"mine\.py does not exist"),
    ],
)
def test_settings_that_do_not_fit_the_model_are_refused(tmp_path, task, settings, message):
    with pytest.raises(InputError, match=message):
        _ = project(tmp_path, task, **settings).processing


def test_a_users_decoder_is_named_as_it_will_lie_in_the_bundle(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/mine.py").write_text("def pick(outputs, size):\n    return outputs[0][:, :2]")
    opened = project(tmp_path, "classify", output={"decoder": "code/mine.py:pick"})
    assert opened.files == {"mine.py": tmp_path / "code/mine.py"}
    assert opened.processing["output"].items() >= {"decoder": "mine.py:pick", "class_count": 2}.items()
