import json
import os
import subprocess
from pathlib import Path

import pytest

from edgekit.backends import backend_for
from edgekit.backends.vitis.compiler import read_compiled
from edgekit.runtime.errors import InputError, ToolError
from edgekit.target import load_target
from tests.backends.vitis import vai_c_xir_standin as standin
from tests.backends.vitis.checks import ZCU102, planned
from tests.backends.vitis.dpu import Xmodel
from tests.backends.vitis.networks import between_convolutions, resize

SAMPLE = Path(__file__).parents[4] / "shared/targets/samples/tf2_custom_op.zcu102.xmodel"


@pytest.fixture(scope="module")
def plan():
    net, y = between_convolutions(lambda net, x: resize(net, x, [2, 2], "nearest", name="neck/up"))
    return planned(net.model(y))


@pytest.fixture
def deploy(plan, tmp_path):
    return ZCU102.lower(plan, {}, tmp_path).deploy


def runner(work):
    return lambda argv, folder: subprocess.CompletedProcess(argv, 0, work(argv[1:], folder))


def test_compiles_with_the_tool_on_path(deploy, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{standin.install(tmp_path / 'bin')}{os.pathsep}{os.environ['PATH']}")
    built = ZCU102.build(tmp_path, deploy)
    assert [child["device"] for child in Xmodel(tmp_path / built.binary).subgraphs] == ["USER", "DPU"]
    assert "Compile done." in (tmp_path / "deploy/compile.log").read_text()


def test_stays_prepared_without_the_tool(deploy, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    built = ZCU102.build(tmp_path, deploy)
    assert built.binary is None
    assert "`vai_c_xir` is not on PATH" in built.next_step and "edgekit compile" in built.next_step


def test_an_operator_moved_to_the_cpu_is_a_failure_that_names_it(deploy, tmp_path):
    strict = runner(lambda argv, folder: standin.compile_model(argv, folder, also_on_cpu=["resize"]))
    with pytest.raises(
        ToolError, match=r"(?s)one DPU subgraph \(it made 2\).*resize 'n\d+_neck_up' went to the CPU"
    ):
        ZCU102.build(tmp_path, deploy, runner=strict)
    assert not (tmp_path / "deploy/compiled.xmodel").exists()


def test_a_binary_for_another_dpu_is_a_failure(deploy, tmp_path):
    def older_release(argv, folder):
        (folder / "arch.json").write_text('{"fingerprint": "0x101000016010407"}')
        return standin.compile_model(argv, folder)

    with pytest.raises(ToolError, match=r"(?s)0x101000016010407, not 0x101000056010407.*`fingerprint`"):
        ZCU102.build(tmp_path, deploy, runner=runner(older_release))


@pytest.mark.parametrize(("content", "message"), [(None, "wrote no"), (b"\xff\xff", "not an xmodel")])
def test_exit_0_with_no_real_binary_is_a_failure_despite_an_old_one(content, message, deploy, tmp_path):
    def idle(argv, folder):
        if content:
            (folder / "compiled.xmodel").write_bytes(content)
        return "[UNILOG][INFO] Compile done."

    ZCU102.build(tmp_path, deploy, runner=runner(standin.compile_model))
    with pytest.raises(ToolError, match=message):
        ZCU102.build(tmp_path, deploy, runner=runner(idle))
    assert not (tmp_path / "deploy/compiled.xmodel").exists()


def test_the_fingerprint_can_be_set(plan, tmp_path):
    backend = backend_for(load_target("kv260", {"fingerprint": "0x101000016010407"}))
    deploy = backend.lower(plan, {}, tmp_path).deploy
    assert json.loads((tmp_path / "deploy/arch.json").read_text()) == {"fingerprint": "0x101000016010407"}
    assert backend.build(tmp_path, deploy, runner=runner(standin.compile_model)).binary
    with pytest.raises(InputError, match="xdputil query"):
        backend_for(load_target("kv260", {"fingerprint": "B4096"}))


@pytest.mark.skipif(not SAMPLE.exists(), reason="needs AMD's compiled sample in ../shared")
def test_reads_a_file_from_the_real_compiler():
    compiled = read_compiled(SAMPLE)
    assert compiled.fingerprints == [0x101000056010407] * 2
    assert "Mylayer 'custom_layer'" in compiled.on_cpu
    assert not any("fix2float" in op for op in compiled.on_cpu)
