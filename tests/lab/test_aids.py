"""`bench --aid`."""

import csv
import json

import pytest

import edgekit
from edgekit.cli import main
from edgekit.lab import examine
from tests.assist.scenes import red_detector, write_recording
from tests.runtime import sysfs


def test_an_aid_is_timed_by_stage_with_power_over_ssh(boards, tmp_path, capsys):
    board, bundle = boards(), red_detector(tmp_path / "bundle")
    sysfs.tx1(board.root)
    options = ["--aid=obstacles", "--device", board.address, "--duration=0.2", "--period=0.02", "--rate=20"]
    assert main(["bench", str(bundle), "--input", str(write_recording(tmp_path / "walk")), *options]) == 0

    (path,) = (bundle / "results/aid-obstacles").glob("*.json")
    run = json.loads(path.read_text())
    stages = {stage: times["mean"] for stage, times in run["stages_ms"].items()}
    assert {"safety", "detect network", "tracking", "sound"} <= stages.keys()
    assert 0.5 * run["latency_ms"]["mean"] < sum(stages.values()) <= run["latency_ms"]["mean"]
    assert run["power"]["joules_per_frame"] == pytest.approx(6.15 / run["fps"])
    assert [gate["name"] for gate in run["gates"]] == ["agreement", "answered"] and run["pipelined"] is None
    with open(run["files"]["frames"], newline="") as file:
        tracking = [float(row["tracking_ms"]) for row in csv.DictReader(file) if row["phase"] == "single"]
    assert sum(tracking) / run["frames"] == pytest.approx(stages["tracking"], rel=0.01)
    assert "obstacles on ssh://tx1" in capsys.readouterr().out and not board.leftovers()


def test_an_aid_that_cannot_tell_misses_its_gate_and_needs_no_bundle(tmp_path):
    images = write_recording(tmp_path / "walk") / "images"
    result = edgekit.bench(aid="dual-field", input=images, duration=0.05, sensor="none")
    ((gate,),) = (run["gates"] for run in result.runs)
    assert result.exit_code == 4 and "no depth" in gate["detail"]
    assert list(tmp_path.glob("results/aid-dual-field/*.json"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aid": "obstacles"}, "--input"),
        ({"aid": "obstacles", "max_drop": 1}, "measure a model"),
        ({"aid": "obstacles", "input": "walk", "settings": {"dangr": 1}}, "Did you mean danger"),
        ({"settings": {"danger": 1}}, "belong to an aid"),
    ],
)
def test_wrong_options_are_refused(tmp_path, options, message):
    write_recording(tmp_path / "walk", 1)
    with pytest.raises(edgekit.InputError, match=message):
        edgekit.bench(red_detector(tmp_path / "bundle"), **options)
    assert not (tmp_path / "bundle/results").exists()


def test_a_jetsons_own_numpy_is_too_old_for_an_aid(boards, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/sitecustomize.py").write_text("import cv2, numpy; numpy.__version__ = '1.13.3'")
    board = boards(setup=f"export PYTHONPATH={tmp_path}/old")
    (check,) = (check for check in examine(board.address).checks if check.name == "aids")
    assert not check.ok and "numpy==1.19.4" in check.remedy
    result = edgekit.bench(aid="dual-field", input=write_recording(tmp_path / "w", 1), device=board.address)
    assert result.exit_code == 1 and "NumPy 1.19, and the board has 1.13.3" in result.runs[0]["error"]
