"""AIPP and the `atc` call, through `edgekit compile` and a stand-in compiler."""

import json
import os
import subprocess

import cv2
import numpy as np
import onnx
import pytest

import edgekit
from edgekit.backends.ascend import aipp, atc
from edgekit.cli import main
from edgekit.runtime.errors import ToolError
from tests.backends.ascend import atc_standin, chip
from tests.backends.plans import NO_IMAGE, every_layer, planned
from tests.graphs import Net, run

MEAN, STD = np.float32([120.5, 110.25, 100]), np.float32([58, 57, 60])


@pytest.fixture
def project(tmp_path, monkeypatch):
    net = Net((1, 3, 8, 12))
    net.save(tmp_path / "m.onnx", net.conv(net.Relu(net.conv(net.x, 3, 32)), 32, 4))
    (tmp_path / "images").mkdir()
    for index in range(8):
        cv2.imwrite(str(tmp_path / f"images/{index}.png"), net.rng.integers(0, 256, (8, 12, 3), np.uint8))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    def configure(color="rgb", task="regress", more=""):
        settings = f'[input]\ncolor = "{color}"\nmean = {MEAN.tolist()}\nstd = {STD.tolist()}\n'
        text = f'model = "m.onnx"\ntask = "{task}"\n{settings}[data]\ncalib = "images"\n{more}'
        (tmp_path / "edgekit.toml").write_text(text)
        return tmp_path

    return configure


@pytest.mark.parametrize("color", ["rgb", "bgr"])
def test_a_prepared_bundle_is_finished_where_atc_is_and_takes_bgr_pixels(project, color, capsys):
    folder = project(color, "segment")
    assert main(["compile", "--target", "atlas310", "--effort", "fast", "-o", "my bundle"]) == 3
    assert "edgekit compile" in capsys.readouterr().out
    atc_standin.install(folder / "bin")
    assert main(["compile", "my bundle"]) == 0
    manifest = json.loads((folder / "my bundle/manifest.json").read_text())
    assert manifest["status"] == "compiled" and manifest["deploy"]["argmax"]
    pixels = cv2.imread("images/0.png")[None]
    tensor = ((pixels[..., :: -1 if color == "rgb" else 1] - MEAN) / STD).transpose(0, 3, 1, 2)
    (classes,) = chip.OfflineModel(folder / "my bundle" / manifest["deploy"]["binary"]).run([pixels])
    (scores,) = run(folder / "my bundle/simulated.onnx", {"x": tensor})
    assert len(np.unique(classes)) > 1 and (classes == scores.argmax(axis=1)).mean() > 0.98


def test_a_container_set_after_preparing_finishes_the_bundle(project):
    folder = project(task="segment")
    assert edgekit.compile(target="atlas310", precision="fp16", output="b").exit_code == 3
    (folder / "bin").mkdir()
    (folder / "bin/docker").write_text(
        '#!/bin/sh\nwhile [ "$1" != cann:8 ]; do shift; done; shift; exec "$@"\n'
    )
    (folder / "bin/docker").chmod(0o755)
    setup = f"PATH={atc_standin.install(folder / 'image')}"
    project(task="segment", more=f'[target]\ncontainer = "cann:8"\ncontainer_setup = "{setup}"\n')
    assert edgekit.compile("b").status == "compiled"


def test_a_wrong_chip_fails_with_the_setting_to_change(project):
    folder = project(task="segment", more='[target]\nsoc_version = "Ascend311"\n')
    atc_standin.install(folder / "bin")
    with pytest.raises(ToolError, match=r"`soc_version` under \[target\].*E10001: Value \[Ascend311\]"):
        edgekit.compile(target="atlas310", precision="fp16", output="b")
    assert json.loads((folder / "b/manifest.json").read_text())["status"] == "prepared"
    assert "ATC run failed" in (folder / "b/deploy/compile.log").read_text()


@pytest.mark.parametrize(
    ("change", "why"),
    [({"layout": "nhwc"}, "planes"), ({"mean": [-1] * 3}, "mean"), ({"std": [2e4] * 3}, "std")],
)
def test_the_host_normalises_where_aipp_cannot(change, why):
    image = {"layout": "nchw", "channels": 3, "dtype": "float32", "mean": [0] * 3, "std": [255] * 3}
    assert aipp.obstacle(image) is None
    assert why in aipp.obstacle(image | change)


def test_input_shapes_are_spelled_for_atc():
    def flags(**shapes):
        inputs = [{"name": name, "shape": shape, "feed": "tensor"} for name, shape in shapes.items()]
        return [flag for flag in atc.command({"inputs": inputs}, "Ascend310").argv if "input" in flag]

    assert flags(**{"in:0": [1, 3, 4, 4], "b": [1, 2]}) == [
        "--input_format=ND",
        "--input_shape=in:0:1,3,4,4;b:1,2",
    ]
    assert flags(**{"a;b": [1, 3, 4, 4]}) == ["--input_format=NCHW"]


@pytest.fixture
def build(tmp_path):
    backend, plan = planned(every_layer(), "atlas310", "int8")
    deploy = backend.lower(plan, NO_IMAGE, tmp_path).deploy
    return lambda runner=None: backend.build(tmp_path, deploy, runner=runner)


def test_atcs_report_names_the_node(build, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{atc_standin.install(tmp_path / 'bin')}:{os.environ['PATH']}")
    model = onnx.load(tmp_path / "deploy/model.onnx")
    next(node for node in model.graph.node if node.name == "up").op_type = "Novel"
    onnx.save(model, tmp_path / "deploy/model.onnx")
    with pytest.raises(
        ToolError, match=r"Novel 'up': The type is not supported.\n  Novel 'up': .* no parser"
    ):
        build()


@pytest.mark.parametrize(
    ("code", "log", "message"),
    [
        (
            255,
            "EZ3002: Optype [Gemm] of Ops kernel is unsupported.\n\tOp [classifier] failed",
            "Gemm 'classifier': .* no kernel",
        ),
        (
            255,
            "E19010: No parser for optype [ai.onnx::11::ConvTranspose].",
            "ConvTranspose 'up': .* no parser",
        ),
        (
            255,
            "E40021: [PID: 7] 2024-01-02-03:04:05.678.901 Failed to compile Op [stem].",
            r"Conv 'stem': .*\(E40021: Failed",
        ),
        (255, "Segmentation fault", "exit code 255.\n  Segmentation fault"),
        (0, "....ATC run failed, see the log", "reported a failure"),
    ],
)
def test_atcs_log_is_put_into_words(build, tmp_path, code, log, message):
    def runner(argv, folder):
        (folder / "model.om").write_text("half")
        return subprocess.CompletedProcess(argv, code, log)

    with pytest.raises(ToolError, match=message):
        build(runner)
    assert not (tmp_path / "deploy/model.om").exists()
