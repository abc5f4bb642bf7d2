import json
import os
import shutil

import numpy as np
import onnx
import pytest

import edgekit
from edgekit.cli import main
from edgekit.target import profile_paths
from tests.backends.ascend import atc_standin
from tests.graphs import Net
from tests.yolov8 import yolov8


@pytest.fixture(autouse=True)
def _no_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gated():
    net = Net(opset=20)
    y = net.conv(net.x, 3, 32, name="stem")
    y = net.Mul(y, net.Sigmoid(y, name="silu"))
    y = net.Mul(y, net.HardSigmoid(net.conv(net.GlobalAveragePool(y), 32, 32, 1), alpha=1 / 6), name="excite")
    return net.save("m.onnx", net.Softmax(net.conv(y, 32, 4, name="head"), axis=1, name="softmax"))


def test_the_dpu_shows_approximations_the_tail_and_what_is_unconfirmed(capsys):
    result = edgekit.check(gated(), target="zcu102")
    nodes = {node.name: node for node in result.nodes}
    assert [nodes[name].status for name in ("stem", "silu", "softmax")] == ["native", "approximated", "host"]
    assert nodes["excite"].unconfirmed and nodes["softmax"].estimated_ms is None
    per_node = sum(node.estimated_ms or 0 for node in result.nodes)
    assert result.estimated_ms == pytest.approx(per_node + result.target.cost.frame_ms)
    assert main(["check", "m.onnx", "--target", "zcu102", "--nodes"]) == 0
    assert "Unconfirmed: Mul 'excite'" in capsys.readouterr().out


def test_a_thin_layer_is_float_on_the_atlas():
    result = edgekit.check(gated(), target="atlas310")
    assert [node.integer for node in result.nodes if node.name in ("stem", "head")] == [False, True]
    assert "under 17 input channels" in result.notes[0]


def test_a_rewritten_node_keeps_the_cost_of_its_parts():
    net = Net(opset=20)
    (node,) = edgekit.check(net.save("m.onnx", net.Gelu(net.x)), target="jetson-tx1").nodes
    assert (node.op, node.status, node.rules) == ("Gelu", "rewritten", ["Gelu spelled out"])
    assert node.estimated_ms > 0


@pytest.mark.parametrize("target", ["atlas310", "jetson-tx1", "zcu102"])
def test_check_names_the_node_that_compile_refuses(target, capsys):
    net = Net(opset=17)
    y = net.GridSample(net.conv(net.x, 3, 8), np.zeros((1, 16, 16, 2)), name="[warp]")
    net.save("m.onnx", net.conv(y, 8, 8))
    assert main(["check", "m.onnx", "--target", target, "--json"]) == 2
    result = json.loads(capsys.readouterr().out)
    assert [finding["node"] for finding in result["refused"]] == ["[warp]"] and result["refused"][0]["remedy"]
    assert result["latency_ms"]["origin"] == "not measured" and not result["runs"]
    np.save("calib.npy", np.ones((4, 3, 16, 16), np.float32))
    assert main(["compile", "m.onnx", "--target", target, "--calib", "calib.npy"]) == 2
    assert "GridSample '[warp]'" in capsys.readouterr().err


@pytest.mark.parametrize("target", profile_paths())
def test_every_target_takes_a_yolov8_graph(target):
    onnx.save(yolov8(32, 8, depths=(1, 1, 1, 1)), "m.onnx")
    result = edgekit.check("m.onnx", target=target)
    assert result.exit_code == 0 and result.to_json()["latency_ms"]["value"] > 0
    assert "added" not in {node.op for node in result.nodes}


def test_a_new_board_is_one_file(tmp_path):
    text = profile_paths()["atlas310"].read_text().replace("max_kernel = 255", "max_kernel = 2")
    (tmp_path / "small.toml").write_text(text)
    result = edgekit.check(gated(), target="small.toml")
    assert (result.target.name, [finding.node for finding in result.refused]) == ("small", ["stem", "head"])


def test_targets_lists_every_profile(capsys):
    assert main(["targets", "--json"]) == 0
    listed = {
        entry["name"]: entry["precisions"][0] for entry in json.loads(capsys.readouterr().out)["targets"]
    }
    assert listed.keys() == {"cpu", "atlas310", "jetson-tx1", "jetson-orin", "zcu102", "kv260"}
    assert listed["jetson-tx1"] == "fp16"
    assert main(["targets"]) == 0 and "kv260" in capsys.readouterr().out


@pytest.mark.skipif(bool(shutil.which("vai_c_xir")), reason="needs a machine without Vitis AI")
def test_doctor_finds_a_compiler_and_gives_a_remedy_for_another(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", f"{atc_standin.install(tmp_path / 'bin')}:{os.environ['PATH']}")
    assert main(["doctor", "--json"]) == 0
    checks = {check["name"]: check for check in json.loads(capsys.readouterr().out)["checks"]}
    assert checks["atc"]["detail"] == str(tmp_path / "bin/atc") and checks["onnxruntime"]["ok"]
    assert not checks["vai_c_xir"]["ok"]
    assert all(check["ok"] or check["remedy"] for check in checks.values())
