"""`edgekit compile` as a whole: what it refuses, folds in, caches and leaves on disk."""

import json
import signal
import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

import edgekit
from edgekit import InputError
from edgekit.cli import main
from edgekit.compress.quantize import measure, quantizer
from edgekit.runtime import Model
from edgekit.runtime.bundle import Bundle
from tests.compiling import classifier, closeness, compile_proto, pictures
from tests.graphs import Net, run, sqnr
from tests.projects import save, write_config
from tests.tiny import write_segmenter, write_tiny


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def project(tmp_path, monkeypatch):
    write_tiny(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_command_writes_a_whole_bundle(project, capsys):
    assert main(["compile", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["bundle"], result["status"]) == ("build/tiny-cpu", "compiled")
    assert Bundle(result["bundle"]).problems() == []
    assert "<html" in (project / "build/tiny-cpu/report.html").read_text()
    assert edgekit.eval(result["bundle"]).scores.value == pytest.approx(
        result["figures"]["accuracy"]["compressed"]["value"], abs=0.2
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.onnx"], "missing.onnx is not a file"),
        (["--target", "atlas"], "Did you mean 'atlas310'"),
        (["--precision", "fp16"], "cpu cannot take fp16"),
        (["--precision", "int3"], "precision"),
        (["--max-drop", "-1"], "max_drop"),
        (["--prune", "30"], "prune"),
        (["--prune", "auto", "--max-drop", "none"], "--prune auto"),
        (["--calib", "nowhere"], "nowhere does not exist"),
        (["--device", "ftp://board"], "ftp://board"),
    ],
)
def test_bad_input_exits_2_and_leaves_the_earlier_bundle(project, capsys, arguments, message):
    main(["compile", "-o", "out", "--effort", "fast"])
    before, _ = contents(project), capsys.readouterr()
    assert main(["compile", "-o", "out", *arguments]) == 2
    error = capsys.readouterr().err
    assert message in error and "Traceback" not in error
    assert contents(project) == before


@pytest.mark.parametrize("name", ["data", "tiny.onnx", "web", "."])
def test_output_never_replaces_what_is_no_bundle(project, name):
    (project / "web").mkdir()
    (project / "web/manifest.json").write_text('{"name": "a web app"}')
    before = contents(project)
    with pytest.raises(InputError, match="is not an edgekit bundle"):
        edgekit.compile(output=name)
    assert contents(project) == before


def test_compiling_again_keeps_results_and_the_users_files(project):
    bundle = edgekit.compile().bundle
    for name in ("results/local.json", "notes/why.txt", "deploy/model.om"):
        (bundle / name).parent.mkdir(exist_ok=True)
        (bundle / name).write_text(name)
    edgekit.compile()
    assert (bundle / "results/local.json").is_file() and not (bundle / "deploy/model.om").exists()
    edgekit.compile(precision="fp32")
    assert [path.relative_to(bundle).parts[1] for path in bundle.rglob("local.json")] == ["earlier"]
    assert (bundle / "notes/why.txt").read_text() == "notes/why.txt"


KILLED = """
import os, signal, sys, edgekit, edgekit.bundle as bundle
real = getattr(bundle, sys.argv[1])
setattr(bundle, sys.argv[1], lambda *a: (real(*a), os.kill(os.getpid(), signal.SIGKILL)))
edgekit.compile(precision="fp32")
"""


@pytest.mark.parametrize(("moment", "precision"), [("write_manifest", "int8"), ("_exchange", "fp32")])
def test_a_kill_leaves_one_whole_bundle(project, moment, precision):
    bundle = edgekit.compile(effort="fast").bundle
    assert subprocess.run([sys.executable, "-c", KILLED, moment]).returncode == -signal.SIGKILL
    assert Bundle(bundle).problems() == []
    assert Bundle(bundle).manifest["settings"]["precision"] == precision
    edgekit.compile(effort="fast")
    assert [path.name for path in bundle.parent.iterdir()] == [bundle.name]


def test_a_quantized_model_is_refused_by_node(tmp_path):
    quantized = onnx.load(compile_proto(tmp_path, classifier()).bundle / "simulated.onnx")
    with pytest.raises(InputError, match=r"already quantized: it has .*uantizeLinear"):
        compile_proto(tmp_path, quantized)


def test_a_half_precision_model_is_refused_by_node(tmp_path):
    with pytest.raises(InputError, match=r"float16 \(FP16\) model: see Conv 'stem'"):
        compile_proto(tmp_path, convert_float_to_float16(classifier(), keep_io_types=True))


def test_quantizing_needs_calibration_data_and_float32_does_not(tmp_path):
    onnx.save(classifier(), tmp_path / "model.onnx")
    with pytest.raises(InputError, match="needs calibration data"):
        edgekit.compile(tmp_path / "model.onnx", output=tmp_path / "out", config=edgekit.config.Config())
    result = edgekit.compile(
        tmp_path / "model.onnx", output=tmp_path / "out", precision="fp32", config=edgekit.config.Config()
    )
    assert closeness(classifier(), result) > 100


def test_a_fixed_batch_and_several_inputs_keep_their_interface(tmp_path):
    net = Net((2, 3, 8, 8))
    joined = net.Add(net.conv(net.x, 3, 16), net.conv(net.input("depth", (2, 1, 8, 8)), 1, 16))
    proto = net.proto(net.gemm(net.Reshape(net.Relu(joined), [2, 1024]), 1024, 5), joined)
    onnx.save(proto, tmp_path / "model.onnx")
    np.savez(tmp_path / "calib.npz", x=pictures(21, (3, 8, 8)), depth=pictures(21, (1, 8, 8)))
    config = edgekit.config.Config()
    result = edgekit.compile(
        tmp_path / "model.onnx", calib=tmp_path / "calib.npz", output=tmp_path / "out", config=config
    )
    feed = {"x": pictures(2, (3, 8, 8), seed=9), "depth": pictures(2, (1, 8, 8), seed=8)}
    for exact, ours in zip(run(proto, feed), run(result.bundle / "deploy/model.onnx", feed), strict=True):
        assert sqnr(exact, ours) > 28


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("color", ["rgb", "bgr"])
def test_folded_normalisation_sends_red_to_the_same_channel(tmp_path, layout, color):
    net = Net((1, 3, 8, 12) if layout == "nchw" else (1, 8, 12, 3))
    planes = net.x if layout == "nchw" else net.Transpose(net.x, perm=[0, 3, 1, 2])
    net.save(
        tmp_path / "model.onnx",
        net.Flatten(net.GlobalAveragePool(net.Conv(planes, np.eye(3)[..., None, None]))),
    )
    save(tmp_path / "images/red.png", np.full((8, 12, 3), (255, 0, 0), np.uint8))
    image = {"color": color, "mean": [10, 20, 30], "std": [5, 10, 15]}
    config = write_config(tmp_path, model="model.onnx", task="regress", input=image, data={"calib": "images"})
    result = edgekit.compile(config=config, output=tmp_path / "out", precision="fp32")
    assert result.manifest["deploy"]["inputs"][0]["feed"] == "pixels"
    with Model(result.bundle) as model:
        values = model.predict(cv2.imread(str(tmp_path / "images/red.png"))).values
    np.testing.assert_allclose(values, [49, -2, -2] if color == "rgb" else [-2, -2, 15], rtol=1e-5)


def test_a_segmenter_is_deployed_with_its_argmax(project):
    bundle = edgekit.compile(precision="fp32").bundle
    pixels = np.random.default_rng(1).permuted(np.tile(np.uint8([20, 120, 220]), (1, 16, 24, 1)), axis=3)
    (classes,) = run(bundle / "deploy/model.onnx", {"x": pixels})
    np.testing.assert_array_equal(classes, pixels[..., ::-1].argmax(axis=3).astype(np.uint8), strict=True)


def test_the_same_inputs_give_the_same_files_whatever_the_cache_holds(project, monkeypatch):
    files = []
    for cache in ("a", "a", "b"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(project / cache))
        files.append(edgekit.compile().manifest["files"])
    for path in (project / "b").rglob("*.npz"):
        path.write_bytes(path.read_bytes()[:100])
    assert files == [edgekit.compile().manifest["files"]] * 3


def test_another_budget_or_target_reuses_the_stages(tmp_path, monkeypatch):
    compile_proto(tmp_path, classifier(), target="zcu102")
    monkeypatch.setattr(measure, "calibrate", lambda *_, **__: pytest.fail("calibrated again"))
    assert compile_proto(tmp_path, classifier(), target="kv260").exit_code == 0
    monkeypatch.setattr(quantizer, "equalise", lambda *_: pytest.fail("fitted again"))
    assert compile_proto(tmp_path, classifier(), target="kv260").exit_code == 0


CHANGES = {
    "weights": lambda folder: write_segmenter(folder / "tiny.onnx", seed=1),
    "image": lambda folder: save(folder / "data/images/0.png", np.zeros((16, 24, 3), np.uint8)),
    "label": lambda folder: save(folder / "data/labels/0.png", np.zeros((16, 24), np.uint8)),
    "mean": lambda folder: (folder / "edgekit.toml").write_text(
        (folder / "edgekit.toml").read_text().replace("128", "60")
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_under_the_same_path_meets_a_stale_cache(project, monkeypatch, change):
    def result():
        manifest = edgekit.compile().manifest
        return manifest["files"], manifest["figures"]

    before = result()
    CHANGES[change](project)
    after = result()
    monkeypatch.setenv("XDG_CACHE_HOME", str(project / "empty"))
    assert before != after == result()
