"""`bench` on this machine."""

import csv
import json
import sys
from pathlib import Path

import pytest

import edgekit
from edgekit.cli import main
from edgekit.lab import results
from tests.runtime import sysfs
from tests.runtime.bundles import network, write_bundle, write_labelled_set

QUICK = {"duration": 0.1, "streams": 1}


def table(run, name):
    with open(run["files"][name], newline="") as file:
        return list(csv.DictReader(file))


def gates(run):
    return {gate["name"]: gate["passed"] for gate in run["gates"]}


def test_a_whole_run_is_printed_and_its_files_bear_it_out(bundle, tmp_path, capsys):
    root, val = sysfs.tx1(tmp_path / "root"), write_labelled_set(tmp_path / "val")
    meter = f"{sys.executable} -c 'import time\nwhile True: print(9); time.sleep(0.02)'"
    options = ["--device", f"local?sysroot={root}", "--val", str(val), "--meter", meter, "--period", "0.02"]
    options += ["--duration=0.15", "--repeat=2", "--rate=20", "--streams=2"]
    options += ["--min-fps=1", "--max-watts=8", "--max-drop=0"]

    assert main(["bench", str(bundle), *options]) == 4

    (path,) = (bundle / "results").glob("*.json")
    run = json.loads(path.read_text())
    assert [name for name, passed in gates(run).items() if not passed] == ["max-watts"]
    assert len(run["gates"]) == 5
    assert (run["power"]["mean_w"], run["board_power"]["mean_w"]) == pytest.approx((9, 6.15))
    assert run["power"]["joules_per_frame"] == pytest.approx(9 / run["fps"])
    assert [run["accuracy"][key] for key in ("float", "simulated", "board")] == [100, 100, 100]
    assert (len(run["fps_repeats"]["values"]), run["camera"]["offered"]) == (2, 6)
    frames = table(run, "frames")
    latencies = [float(row["latency_ms"]) for row in frames if row["phase"] == "single"]
    assert len(latencies) == run["frames"]
    assert sum(latencies) / len(latencies) == pytest.approx(run["latency_ms"]["mean"], rel=0.01)
    assert {row["stream"] for row in frames if row["phase"] == "pipelined"} == {"0", "1"}
    for name in ("power", "meter"):
        assert {"idle", "single", "camera"} <= {row["phase"] for row in table(run, name)}
    assert table(run, "conditions")[0]["celsius/GPU"] == "47.0"
    printed = capsys.readouterr().out
    for text in ("(jetson_tx1)", "VDD_GPU", "max-watts FAILED: 9.00 W", "never changed", "mIoU, 4 samples"):
        assert text in printed


def test_a_gate_that_cannot_be_measured_is_missed(tmp_path):
    result = edgekit.bench(write_bundle(tmp_path / "b", task=None), sensor="none", max_watts=99, **QUICK)
    (run,) = result.runs
    assert run["fps"] > 0 and run["power"] == {"origin": "not measured", "reason": "--sensor none was given"}
    assert (result.exit_code, gates(run)) == (4, {"agreement": True, "max-watts": False})


def test_a_model_that_runs_and_returns_nothing_useful_fails_against_the_simulation(tmp_path):
    bundle = write_bundle(tmp_path / "b", deployed=network("scores = Sub(image, image)"))
    result = edgekit.bench(bundle, val=write_labelled_set(tmp_path / "val"), sensor="none", **QUICK)
    (run,) = result.runs
    assert (result.exit_code, gates(run)) == (4, {"agreement": False, "accuracy-agreement": False})
    assert run["accuracy"]["drop"] > 80


@pytest.mark.parametrize("backend", ["ascend", "tensorrt", "vitis"])
def test_a_boards_bundle_is_refused_away_from_its_board(tmp_path, backend):
    bundle = write_bundle(tmp_path / "b", target={"name": "a-board", "backend": backend})
    with pytest.raises(edgekit.InputError, match="is for a-board, and local is not that board"):
        edgekit.bench(bundle)
    assert not (bundle / "results").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"duration": 0}, "--duration must be above 0"),
        ({"period": float("nan")}, "--period must be at least"),
        ({"max_drop": 1}, "no data to score on"),
        ({"input": "nothing.mp4"}, "does not exist"),
        ({"device": ["ssh://a", "ssh://b"], "meter": "echo 1"}, "one --meter for each of the 2 devices"),
        ({"output": f"{__file__}/results"}, "is not a writable folder"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(bundle, options, message):
    with pytest.raises(edgekit.InputError, match=message):
        edgekit.bench(bundle, **options)
    assert not (bundle / "results").exists()


def test_with_this_machines_disk_full_the_figures_are_still_given(bundle, monkeypatch):
    monkeypatch.setattr(results, "write_whole", lambda path, content: Path("/dev/full").write_bytes(content))
    result = edgekit.bench(bundle, sensor="none", **QUICK)
    (run,) = result.runs
    assert result.exit_code == 1 and "No space left" in run["error"]
    assert run["fps"] > 0 and run["files"] == {}
