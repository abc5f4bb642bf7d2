import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import edgekit
from edgekit.cli import main
from tests.projects import save, solid, write_project
from tests.runtime.bundles import network, seal, write_bundle, write_labelled_set
from tests.tiny import write_tiny

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_a_models_score_is_printed(tmp_path, capsys):
    for index, (shown, label) in enumerate([(0, 0), (1, 1), (2, 2), (0, 2)]):
        save(tmp_path / f"val/{label}/{index}.png", solid(shown))
    write_project(tmp_path, "classify")
    assert main(["eval", "--val", "val", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result.items() >= {"metric": "top-1", "value": 75, "images": 4, "origin": "measured"}.items()
    assert result["details"] == {"top-5": 100, "per_class": {"0": 100, "1": 100, "2": 50}}
    assert main(["eval", "model.onnx", "--val", "val"]) == 0
    assert "75.00" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give --val"),
        (["--val", "val"], "No labels were found"),
        (["--val", "gone"], "gone does not exist"),
    ],
)
def test_missing_data_is_bad_input(tmp_path, capsys, arguments, message):
    save(tmp_path / "val/a.png", solid(0))
    write_project(tmp_path, "classify")
    assert main(["eval", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_batch_baked_into_a_reshape_scores_each_image_once(tmp_path):
    body = "p = GlobalAveragePool(image) s = Constant<value=int64[2]{4,3}>() out = Reshape(p, s)"
    for index, (shown, label) in enumerate([(0, 0), (1, 0), (1, 1), (2, 2), (2, 2)]):
        save(tmp_path / f"val/{label}/{index}.png", solid(shown))
    write_project(tmp_path, "classify", model=("float[4,3] out", body, "float[N,3,8,12] image"), val="val")
    assert edgekit.eval().scores.per_image.tolist() == [100, 0, 100, 100, 100]


def test_a_lone_logit_between_0_and_1_is_the_positive_class(tmp_path):
    body = (
        "p = ReduceMean<axes=[2,3], keepdims=0>(image) w = Constant<value=float[3,1]{-0.4,0.4,0}>() "
        "out = MatMul(p, w)"
    )
    for label in (0, 1):
        save(tmp_path / f"val/{label}/a.png", solid(label))
    write_project(tmp_path, "classify", model=("float[1,1] out", body), val="val")
    assert edgekit.eval().scores.value == 100


def test_ready_tensors_are_scored_against_an_array_of_labels(tmp_path):
    np.save("x.npy", np.stack([solid(c).transpose(2, 0, 1) for c in (0, 1, 2, 2)]).astype(np.float32))
    np.save("y.npy", [0, 1, 2, 0])
    write_project(tmp_path, "classify", input={})
    assert edgekit.eval(val="x.npy", labels="y.npy").scores.value == 75


def test_a_cpu_bundle_is_scored_by_what_it_deploys(tmp_path, capsys):
    bundle = write_bundle(tmp_path / "b", deployed=network("scores = Neg(image)"))
    seal(bundle, data={"val": str(write_labelled_set(tmp_path / "val")), "labels": None})
    result = edgekit.eval(bundle).to_json()
    assert (result["origin"], result["value"], result["float"]["value"]) == ("measured", 0, 100)
    assert result["drop"] == {"value": 100, "low": 100, "high": 100, "unit": "points", "origin": "measured"}
    assert main(["eval", "b"]) == 0
    assert "Drop: 100.00 points of mIoU" in capsys.readouterr().out


def test_a_boards_bundle_is_simulated(tmp_path):
    target = {"name": "atlas310", "backend": "ascend"}
    bundle = write_bundle(tmp_path / "b", deployed=network("scores = Neg(image)"), target=target)
    result = edgekit.eval(bundle, val=write_labelled_set(tmp_path / "val"))
    assert (result.origin, result.scores.value, result.drop.value) == ("simulated", 100, 0)


def test_the_drop_is_not_measured_against_a_changed_or_missing_source(tmp_path):
    bundle, val = write_bundle(tmp_path / "b"), write_labelled_set(tmp_path / "val")
    source = json.loads((bundle / "manifest.json").read_text())["source"]
    seal(bundle, source=source | {"path": str(tmp_path / "m.onnx")})
    assert "is not there" in edgekit.eval(bundle, val=val).no_drop_reason
    onnx.save(network("scores = Neg(image)"), "m.onnx")
    result = edgekit.eval(bundle, val=val).to_json()
    assert (result["value"], result["float"], result["drop"]["value"]) == (100, None, None)
    assert "has changed" in result["drop"]["reason"]


def test_changed_external_weights_are_noticed(tmp_path):
    body = "p = GlobalAveragePool(image) f = Flatten(p) out = MatMul(f, w)"
    write_project(tmp_path, "classify", model=("float[1,3] out", body), calib="val", val="val")
    model = onnx.load("model.onnx")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(3, dtype=np.float32), "w"))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    for label in range(3):
        save(tmp_path / f"val/{label}/a.png", solid(label))
    bundle = edgekit.compile(precision="fp32").bundle
    assert edgekit.eval(bundle).drop.value == 0
    Path("weights").write_bytes(np.ones(9, np.float32).tobytes())
    assert "weights of" in edgekit.eval(bundle).no_drop_reason


@pytest.mark.skipif(not (ROOT.parent / "shared/data").is_dir(), reason="../shared/data is absent")
@pytest.mark.parametrize(
    ("name", "expected"), [("espnet", 59.05), ("yolox_nano", 27.9), ("picodet_s", 28.7), ("fastestdet", 15.6)]
)
def test_real_models_score_as_they_do_with_independent_code(name, expected):
    result = edgekit.eval(config=ROOT / f"benchmarks/configs/{name}.toml")
    assert result.scores.value == pytest.approx(expected, abs=0.1)


def test_the_float_model_is_scored_once_until_its_labels_mean_something_else(tmp_path, monkeypatch):
    config = write_tiny(tmp_path)
    bundle = edgekit.compile(config=config, precision="fp32").bundle
    with monkeypatch.context() as patch:
        patch.delattr("edgekit.metrics.scoring.Session")
        scores = edgekit.eval(bundle).float_scores
    assert scores.value == edgekit.eval(config=config).scores.value
    config.write_text(config.read_text().replace("data = {", "data = {ignore = 1, "))
    assert len(edgekit.eval(config=config).scores.details["per_class"]) < len(scores.details["per_class"])
