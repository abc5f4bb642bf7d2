"""The whole of `compile`, for the DPU."""

import os

import numpy as np
import onnx
import pytest

import edgekit
from edgekit.runtime.errors import InputError
from tests.backends.vitis import vai_c_xir_standin
from tests.backends.vitis.checks import assert_faithful
from tests.backends.vitis.networks import APPROXIMATED, EXACT, between_convolutions
from tests.graphs import run, sqnr


def compiled(folder, middle, **options):
    net, y = between_convolutions(middle)
    samples = np.random.default_rng(0).normal(size=(24, 3, 12, 16)).astype(np.float32)
    np.save(folder / "samples.npy", samples)
    model = net.save(folder / "model.onnx", y)
    result = edgekit.compile(model, calib=folder / "samples.npy", output=folder / "bundle", **options)
    return result, {"x": samples[:1]}


@pytest.fixture(autouse=True)
def away_from_the_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("target", ["zcu102", "kv260"])
def test_prepared_here_and_finished_where_the_compiler_is(target, tmp_path, monkeypatch):
    result, feed = compiled(tmp_path, EXACT["prelu"], target=target)
    assert (result.status, result.exit_code) == ("prepared", 3)
    simulated = onnx.load(result.bundle / "simulated.onnx")
    monkeypatch.setenv(
        "PATH", f"{vai_c_xir_standin.install(tmp_path / 'bin')}{os.pathsep}{os.environ['PATH']}"
    )
    finished = edgekit.compile(result.bundle)
    assert (finished.status, finished.exit_code) == ("compiled", 0)
    (output,) = assert_faithful(result.bundle, finished.manifest["deploy"], simulated, feed)
    assert sqnr(run(tmp_path / "model.onnx", feed)[0], output) > 28


def test_an_inexact_rewrite_is_named_with_its_cost(tmp_path):
    manifest = compiled(tmp_path, APPROXIMATED["silu"][0], target="zcu102")[0].manifest
    cost = manifest["figures"]["inexact_rewrites"]["sqnr_db"]
    assert 20 < cost < 60
    assert any("two hard sigmoids" in note and f"{cost:.1f} dB" in note for note in manifest["notes"])


def test_what_the_dpu_cannot_do_is_refused_with_nothing_written(tmp_path):
    with pytest.raises(InputError, match=r"zcu102: Elu 'odd' is no DPU operator, and would split"):
        compiled(tmp_path, lambda net, x: net.Elu(x, name="odd"), target="zcu102")
    with pytest.raises(InputError, match="clamp"):
        compiled(tmp_path, EXACT["prelu"], target="zcu102", precision="w4a4")
    assert not (tmp_path / "bundle").exists()
