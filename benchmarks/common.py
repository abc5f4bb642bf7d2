"""What the side-by-side benchmarks share: models, whole-process measurements, latencies and tables."""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

from edgekit.config import load_config
from edgekit.graph.layers import layers_of
from edgekit.graph.load import fix_shapes, read_model
from edgekit.metrics import score
from edgekit.project import open_project
from edgekit.runtime.images import find_files
from tests.yolov8 import yolov8

HERE = Path(__file__).parent
WORK = HERE / "work"
HUB = os.environ.get("HF_HOME", Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface"))
FEW = 16  # images
CLASSIFIERS = ["resnet18", "resnet50", "mobilenetv2_100", "mobilenetv3_large_100", "efficientnet_b0"]
MODELS = [*CLASSIFIERS, "espnet", "yolox_nano", "picodet_s", "fastestdet", "tcmonodepth", "selfie"]
# A child's peak memory starts at its parent's, so a small process stands between and reports its own child's.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
os.write(int(sys.argv[1]), f"{usage.ru_utime + usage.ru_stime} {usage.ru_maxrss / 1024}".encode())
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Usage:
    wall: float
    cpu: float
    megabytes: float
    stdout: str


def config_of(name):
    return HERE / "configs" / f"{name}.toml"


def float_file(name):
    """The float model as an ONNX file. timm's are exported once."""
    model, path = load_config(config_of(name)).model, WORK / f"{name}.onnx"
    if not model.startswith("timm:"):
        return Path(model)
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        ir.save(read_model(model), path)
    return path


def linked(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for index, file in enumerate(files):
        if not (link := folder / f"{index:05}{file.suffix}").exists():
            link.symlink_to(file.resolve())
    return folder


def spread(source, count):
    files = find_files(source)
    return [files[index * len(files) // count] for index in range(count)]


def calibration(name):
    """128 images; for ESPNet, 60 training frames, every sixth."""
    folder = load_config(config_of(name)).data.calib
    return linked(WORK / "camvid60", find_files(folder)[::6][:60]) if name == "espnet" else folder


@functools.cache
def project_of(name):
    return open_project(float_file(name), config_of(name), calibration(name))


def few_images(name, folder):
    """The network's settings, with a few of its calibration images and no labelled set."""
    if name == "yolov8":
        onnx.save(yolov8(320), folder / "yolov8.onnx")
        config = load_config(config_of("yolox_nano"))
        config = type(config)(model=str(folder / "yolov8.onnx"), data=config.data)
    else:
        config = load_config(config_of(name))
    (folder / "images").mkdir()
    for index, path in enumerate(find_files(config.data.calib)[:FEW]):
        shutil.copyfile(path, folder / "images" / f"{index}{Path(path).suffix}")
    return config.model_copy(update={"data": type(config.data)(calib=folder / "images")})


def macs(path):
    return sum(layer.macs for layer in layers_of(fix_shapes(read_model(path), {})))


def measured(*arguments, cache=None, exits=(0, 4)):
    """Run a Python module in a process of its own, by default with an empty cache."""
    with (
        tempfile.TemporaryDirectory() as empty,
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as log,
        tempfile.TemporaryFile("w+") as usage,
    ):
        environment = {
            **os.environ,
            "XDG_CACHE_HOME": str(cache or empty),
            "NNCF_CI": "1",
            "HF_HOME": str(HUB),
        }
        start = time.perf_counter()
        command = [sys.executable, "-m", *map(str, arguments)]
        launch = [sys.executable, "-S", "-c", _LAUNCHER, str(usage.fileno()), *command]
        process = subprocess.run(launch, stdout=out, stderr=log, env=environment, pass_fds=[usage.fileno()])
        wall = time.perf_counter() - start
        out.seek(0), log.seek(0), usage.seek(0)
        if process.returncode not in exits:
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()[-2000:]}")
        return Usage(wall, *map(float, usage.read().split()), out.read())


def compiled(name, *options, calib=None):
    """The result of `edgekit compile`, through the CLI, on the model's labelled data."""
    bundle = WORK / "bundles" / "_".join([name, *map(str, options)]).replace("--", "")
    given = [
        "--config",
        config_of(name),
        "--calib",
        calib or calibration(name),
        "-o",
        bundle,
        "--prepare-only",
        "--json",
    ]
    usage = measured("edgekit", "compile", float_file(name), *given, *options, cache=WORK / "cache")
    return json.loads(usage.stdout), usage


def session(path, threads=0):
    """A default session. Its threads rest between runs, so that two sessions can take turns."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(path, options)


def score_file(path, project):
    model = session(path)
    return score(lambda feed: model.run(None, feed), project.val).value


def speedups(baseline, *others, rounds=40, rest=0.0):
    """How many times faster than `baseline` each function is: medians over interleaved runs.

    A bundle's threads spin for a while after a run, and would slow the next model: give them a `rest`.
    """
    times = np.empty((rounds + 3, 1 + len(others)))
    for row in times:
        for index, function in enumerate([baseline, *others]):
            time.sleep(rest)
            function()  # another model has just had the caches
            start = time.perf_counter()
            function()
            row[index] = time.perf_counter() - start
    return np.median(times[3:, :1] / times[3:, 1:], axis=0).tolist()


def table(title, *headers):
    print(f"\n## {title}\n\n| {' | '.join(headers)} |\n{'|---' * len(headers)}|", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
