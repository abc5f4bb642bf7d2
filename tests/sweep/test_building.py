import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest

import edgekit
from edgekit.cli import main
from edgekit.config import load_config
from edgekit.sweep.cells import cells_of
from edgekit.sweep.inputs import Inputs
from tests.projects import save, solid
from tests.test_jobs import wait_until
from tests.tiny import write_segmenter, write_tiny

TWELVE = """
compile.max_drop = "none"
[matrix]
models = ["tiny.onnx", "other/split.onnx"]
targets = ["cpu", "atlas310", "zcu102"]
precisions = ["int8", "w4a8"]
"""


def write_twelve(folder):
    (folder / "other").mkdir(parents=True)
    model = onnx.load(write_segmenter(folder / "other/split.onnx", seed=1))
    onnx.save(
        model, folder / "other/split.onnx", save_as_external_data=True, location="w.bin", size_threshold=0
    )
    return write_tiny(folder, TWELVE)


def manifests(folder):
    return {path.parent.name: json.loads(path.read_text()) for path in folder.glob("[!.]*/manifest.json")}


def states(result):
    return [cell.state for cell in result.cells]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Twelve cells, built here by a run that was killed and one that resumed it."""
    folder = tmp_path_factory.mktemp("local")
    config, output = write_twelve(folder), folder / "out"
    command = [sys.executable, "-m", "edgekit", "matrix", "--config", config, "-o", output]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as first:
        wait_until(lambda: manifests(output))
        first.kill()
    return config, output, edgekit.matrix(config, output=output, bench=0, prepare_only=True)


def test_a_killed_run_is_resumed_and_an_unchanged_one_builds_nothing(local):
    config, output, resumed = local
    assert set(states(resumed)) == {"built", "reused"} and len(resumed.cells) == 12 and resumed.exit_code == 0
    again = edgekit.matrix(config, output=output, bench=0)
    assert states(again) == ["reused"] * 12 and again.exit_code == 3


def test_a_cluster_that_loses_a_worker_gives_the_same_files(local, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project, output = tmp_path / "project", tmp_path / "out"
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback)
    with ThreadPoolExecutor(1) as thread, cluster:
        options = {"output": output, "scheduler": cluster.scheduler_address, "bench": 0, "prepare_only": True}
        running = thread.submit(edgekit.matrix, write_twelve(project), **options)
        wait_until(lambda: running.done() or manifests(output))
        project.rename(tmp_path / "gone")  # workers must not need the caller's disk
        busy = next(worker for worker in cluster.scheduler.workers.values() if worker.processing)
        os.kill(cluster.workers[busy.name].pid, signal.SIGKILL)
        assert states(running.result(300)) == ["built"] * 12
    here, there = manifests(local[1]), manifests(output)
    assert {name: m["files"] for name, m in there.items()} == {name: m["files"] for name, m in here.items()}
    assert there["tiny-cpu-int8"]["source"]["path"] == str(project / "tiny.onnx")
    assert all(edgekit.verify(output / name).passed for name in there)


def test_a_failed_cell_costs_only_itself_and_the_table_ends_the_output(tmp_path, capsys):
    axes = (
        'compile.max_drop = 50\nmatrix = {models = ["bad.onnx", "tiny.onnx"], precisions = ["int8", "fp16"]}'
    )
    (tmp_path / "bad.onnx").write_text("no model")
    command = [
        "matrix",
        "--config",
        str(write_tiny(tmp_path, axes)),
        "-o",
        f"{tmp_path}/out",
        "--bench",
        "0.05",
    ]
    assert main(command) == 1
    lines = capsys.readouterr().out.splitlines()
    assert "bad-cpu-int8 failed" in lines[0] and "is not an ONNX model" in lines[0]
    assert "cpu cannot take fp16" in lines[1]
    assert lines[-2].split()[:2] == ["tiny-cpu-int8", "Passed"] and lines[-2].endswith("yes")

    (tmp_path / "out/tiny-cpu-int8/simulated.onnx").write_text("damaged")
    main([*command, "--json"])
    cells = json.loads(capsys.readouterr().out)["cells"]
    assert [cell["state"] for cell in cells] == ["failed", "skipped", "built", "skipped"]
    assert cells[2]["latency_ms"]["origin"] == "measured"


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: (folder / "other/w.bin").write_bytes(b"other weights"),
        lambda folder: save(folder / "data/images/0.png", solid(0)),
        lambda folder: (folder / "data/labels/0.png").unlink(),
        lambda folder: write_tiny(folder, TWELVE.replace('"none"', "2")),
    ],
)
def test_any_changed_input_makes_a_cell_due(change, tmp_path):
    def key():
        return Inputs().key(cells_of(load_config(tmp_path))[-1])

    write_twelve(tmp_path)
    before = key()
    assert key() == before
    change(tmp_path)
    assert key() != before


def test_other_projects_bring_their_own_settings_and_cuts_get_their_own_names(tmp_path):
    write_tiny(tmp_path / "a", 'compile = {effort = "fast", max_drop = 3}')
    (tmp_path / "edgekit.toml").write_text(
        "compile.max_drop = 2\n"
        'matrix = {models = ["a/edgekit.toml", "b/m.onnx", "c/m.onnx"], prune = [0, 0.3]}'
    )
    cells = cells_of(load_config(tmp_path))
    assert [cell.name for cell in cells[:3]] == ["a-cpu-int8", "a-cpu-int8-prune-0.3", "b-m.onnx-cpu-int8"]
    own = cells[1].config
    assert (own.task, own.compile.effort, own.compile.max_drop, own.compile.prune) == (
        "segment",
        "fast",
        2,
        0.3,
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", r"no \[matrix\] table"),
        ('matrix.targets = ["atlas"]', "Did you mean 'atlas310'"),
        ('matrix.precision = ["int8"]', "Did you mean"),
        ('matrix.precisions = ["fp16"]', "No cell of the matrix can be built"),
    ],
)
def test_a_bad_table_writes_nothing(table, message, tmp_path):
    with pytest.raises(edgekit.InputError, match=message):
        edgekit.matrix(write_tiny(tmp_path, table), output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
