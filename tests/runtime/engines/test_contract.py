"""One contract for every vendor's engine, on bundles that the real pipeline made."""

import atexit
import gc
import importlib
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import edgekit
from edgekit.runtime import Model
from edgekit.runtime.engines import ascend, cuda, vitis
from tests.runtime.bundles import network, seal
from tests.runtime.engines.standins import VENDORS, install_tools

BOARDS = {
    "TensorRT 8.2, PyCUDA": "jetson-tx1",
    "TensorRT 8.2, libcudart": "jetson-tx1",
    "TensorRT 10, PyCUDA": "jetson-orin",
    "TensorRT 10, libcudart": "jetson-orin",
    "ACL, host": "atlas310",
    "ACL, device, old pyACL": "atlas310",
    "VART": "zcu102",
}
SAMPLES = np.random.default_rng(0).normal(0, 1, (8, 32, 6, 10)).astype(np.float32)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """A bundle for each target, of a network with two outputs of different shapes."""
    folder, random = tmp_path_factory.mktemp("contract"), np.random.default_rng(1)
    model = network(
        "c = Conv<pads = [1, 1, 1, 1]>(x, w) r = Relu(c) h = Conv(r, w1) head = Sigmoid(h) "
        "head_2 = Conv<strides = [2, 2]>(r, w2)",
        "float[1,4,6,10] head, float[1,5,3,5] head_2",
        "float[1,32,6,10] x",
    )
    for name, shape in {"w": (32, 32, 3, 3), "w1": (4, 32, 1, 1), "w2": (5, 32, 1, 1)}.items():
        weight = random.normal(0, 0.1, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "calib.npy", SAMPLES)

    def bundle(target):
        if not (folder / target).exists():
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(folder)
                patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
                patch.setenv("PATH", str(install_tools(folder / "bin")), prepend=":")
                edgekit.compile("model.onnx", target=target, calib="calib.npy", output=target, effort="fast")
        return folder / target

    return bundle


@pytest.fixture
def board(request, compiled, tmp_path, monkeypatch):
    """A fresh process, as far as the vendor's module can tell. At its end nothing may be left or misused."""
    name, at_exit = request.param, []
    monkeypatch.syspath_prepend(VENDORS)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("STANDIN_TENSORRT", "10.3.0" if "10" in name else "8.2.1.9")
    monkeypatch.setenv("PATH", str(install_tools(tmp_path / "bin")), prepend=":")
    bundle = shutil.copytree(compiled(BOARDS[name]), tmp_path / "bundle")
    ledger = importlib.import_module("ledger")
    for module in (ascend, cuda):
        monkeypatch.setattr(module, "atexit", SimpleNamespace(register=lambda *call: at_exit.append(call)))
    if "libcudart" in name:
        monkeypatch.setitem(sys.modules, "pycuda", None)
        monkeypatch.setattr(cuda, "load_cudart", lambda: importlib.import_module("gpu").cudart)
    if name == "ACL, device, old pyACL":
        acl = importlib.import_module("acl")
        acl.run_mode, acl.util = 0, acl.old_util

    yield SimpleNamespace(bundle=bundle, ledger=ledger, held=lambda: set(ledger.held.values()) - {"process"})

    for cached in (ascend._started, cuda._shared_context, vitis.board_fingerprints):
        cached.cache_clear()
    for key, module in list(sys.modules.items()):
        if Path(getattr(module, "__dict__", {}).get("__file__") or "").is_relative_to(VENDORS):
            del sys.modules[key]
    atexit.unregister(ledger.report)
    for function, *arguments in reversed(at_exit):
        function(*arguments)
    assert (ledger.held, ledger.misuses) == ({}, [])


def on(*words):
    names = [name for name in BOARDS if not words or any(word in name for word in words)]
    return pytest.mark.parametrize("board", names, indirect=True)


def assert_as_simulated(bundle, sample, outputs):
    expected = ort.InferenceSession(bundle / "simulated.onnx").run(None, {"x": sample[None]})
    assert list(outputs) == ["head", "head_2"]
    for actual, wanted in zip(outputs.values(), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=0.02, strict=True)


@on()
def test_it_computes_the_simulation_allocates_once_and_frees_everything(board):
    with Model(board.bundle) as model:
        held = dict(board.ledger.held)
        results = [model.infer({"x": sample[None]}) for sample in SAMPLES[:3]]
        assert board.ledger.held == held and board.held()
    assert not board.held()
    for sample, outputs in zip(SAMPLES, results, strict=False):  # still whole after later runs and the close
        assert_as_simulated(board.bundle, sample, outputs)


@on()
def test_models_loaded_in_one_thread_run_and_close_in_others(board):
    def work(model, sample):
        with model:
            return [model.infer({"x": sample[None]}) for _ in range(3)][-1]

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(work, [Model(board.bundle), Model(board.bundle)], SAMPLES))
    for sample, outputs in zip(SAMPLES, results, strict=False):
        assert_as_simulated(board.bundle, sample, outputs)


@on()
def test_an_input_that_the_device_would_misread_is_refused(board):
    with Model(board.bundle) as model:
        for feed in ({"y": SAMPLES[:1]}, {"x": SAMPLES[:1].swapaxes(2, 3)}, {"x": SAMPLES[:1].astype("u1")}):
            with pytest.raises(edgekit.InputError, match="'x'"):
                model.infer(feed)
        assert_as_simulated(board.bundle, SAMPLES[0], model.infer({"x": SAMPLES[:1].astype(np.float64)}))


@on()
def test_a_failure_on_the_device_is_an_error(board):
    board.ledger.failing["execute"] = 0
    with Model(board.bundle) as model, pytest.raises(edgekit.ToolError):
        model.infer({"x": SAMPLES[:1]})


@on("TensorRT", "ACL, host")
@pytest.mark.parametrize("failing", [{"load": 0}, {"device memory": 2}, {"host memory": 1}], ids=str)
def test_a_load_that_fails_halfway_leaves_nothing(board, failing):
    board.ledger.failing.update(failing)
    with pytest.raises(edgekit.ToolError, match="out of memory|cannot be read|could not create"):  # noqa: RUF043
        Model(board.bundle)
    gc.collect()
    assert not board.held()


@on("ACL, host")
def test_another_chip_is_refused_with_the_setting_to_change(board):
    importlib.import_module("acl").soc_name = "Ascend310P3"
    with pytest.raises(edgekit.InputError, match='Set `soc_version = "Ascend310P3"`'):
        Model(board.bundle)


@on("VART")
def test_another_dpu_is_refused_with_the_setting_to_change(board, tmp_path):
    install_tools(tmp_path / "bin", fingerprint="0x101000016010407")
    with pytest.raises(edgekit.InputError, match='Set `fingerprint = "0x101000016010407"`'):
        Model(board.bundle)


@on("8.2, PyCUDA")
def test_a_plan_from_another_machine_is_built_again_once(board):
    (board.bundle / "deploy/model.engine").write_bytes(b"10.3.0\nfor an Orin")
    deploy = json.loads((board.bundle / "manifest.json").read_text())["deploy"]
    deploy |= {"binary": "deploy/model.engine", "built_for": "TensorRT 10.3.0 on an Orin"}
    seal(board.bundle, status="compiled", deploy=deploy)
    for _ in range(2):
        Model(board.bundle).close()
    assert importlib.import_module("tensorrt").builds == ["8.2.1.9"]
