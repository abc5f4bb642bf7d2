"""Do real networks prepare for the Atlas, the Jetsons and the DPU, and is each written file right?

    python -m benchmarks.vendors [NAME ...]

NAME is a file's stem in benchmarks/configs, or yolov8. Needs the `torch` and `tensorrt-check` extras.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import tensorrt_rtx

import edgekit
from benchmarks.common import few_images
from edgekit.graph.session import Session
from edgekit.project import open_project
from edgekit.runtime.trt_build import build_engine
from tests.backends.ascend import atc_standin, chip
from tests.backends.tensorrt.parser82 import assert_parses
from tests.backends.vitis import vai_c_xir_standin
from tests.backends.vitis.checks import assert_faithful
from tests.graphs import sqnr

CONFIGS = Path(__file__).parent / "configs"
BUILDS = [
    ("atlas310", "int8"),
    ("jetson-tx1", "fp16"),
    ("jetson-tx1", "int8"),
    ("jetson-orin", "int8"),
    ("zcu102", "int8"),
]


def closeness(simulated, deployed, argmax):
    if argmax:
        return f"{(simulated[0].argmax(axis=1) == deployed[0]).mean():.2%} of pixels"
    worst = min(map(sqnr, simulated, deployed, strict=True))
    return "equal" if all(map(np.array_equal, simulated, deployed, strict=True)) else f"{worst:.0f} dB"


def verified(config, feed, target, precision, bundle):
    """How close the written file comes to simulated.onnx, once the vendor's side has accepted it."""
    result = edgekit.compile(
        config=config, target=target, precision=precision, effort="fast", max_drop="none", output=bundle
    )
    deploy, path = result.manifest["deploy"], bundle / "deploy/model.onnx"
    if target == "atlas310":
        assert result.status == "compiled"
        deployed = chip.evaluate(onnx.load(path), feed, float16=True)
    elif target == "zcu102":
        assert result.status == "compiled"
        subprocess.run(["xir", "subgraph", bundle / deploy["model"]], check=True, capture_output=True)
        assert_faithful(bundle, deploy, onnx.load(bundle / "simulated.onnx"), feed)
        return "equal, one subgraph"
    else:
        assert_parses(path, has_int8=target == "jetson-orin")
        assert build_engine(str(path), deploy["options"], tensorrt_rtx)
        deployed = Session(path.read_bytes(), literal=True)(feed)
    return closeness(Session((bundle / "simulated.onnx").read_bytes())(feed), deployed, deploy["argmax"])


def cpu_seconds(function, **arguments):
    times = []
    for _ in range(2):
        began = time.process_time()
        function(**arguments)
        times.append(time.process_time() - began)
    return min(times)


def main():
    print("| Network |", *(f"{' '.join(build)} |" for build in BUILDS), "check / load: Atlas, TX1, DPU |")
    for name in sys.argv[1:] or [*sorted(path.stem for path in CONFIGS.glob("*.toml")), "yolov8"]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            os.environ["PATH"] = f"{atc_standin.install(folder / 'bin')}:{os.environ['PATH']}"
            vai_c_xir_standin.install(folder / "bin")
            config = few_images(name, folder)
            feed = next(open_project(config=config).calib.read([0]))
            cells = [verified(config, feed, *build, folder / "-".join(build)) for build in BUILDS]
            load = cpu_seconds(open_project, config=config)
            checks = [
                cpu_seconds(edgekit.check, config=config, target=t)
                for t in ("atlas310", "jetson-tx1", "zcu102")
            ]
            ratios = ", ".join(f"{seconds / load:.1f}" for seconds in checks)
            print(f"| {name} |", *(f"{cell} |" for cell in cells), f"{ratios} |", flush=True)


if __name__ == "__main__":
    main()
