"""The written files in AMD's real XIR library."""

import shutil
import subprocess
from pathlib import Path

import pytest

from edgekit.backends.vitis.schema import graph_type
from tests.backends.vitis.checks import ZCU102, planned
from tests.backends.vitis.networks import EXACT, between_convolutions


@pytest.fixture(scope="module")
def xmodels(tmp_path_factory):
    """Every kind of middle in one network."""
    folder, outputs = tmp_path_factory.mktemp("bundle"), []

    def all_middles(net, x):
        outputs.extend(net.conv(middle(net, x), 8, 2) for middle in EXACT.values())
        return x

    net, _ = between_convolutions(all_middles)
    ZCU102.lower(planned(net.model(*outputs)), {}, folder)
    good, bad = folder / "deploy/model.xmodel", folder / "bad.xmodel"
    graph = graph_type().FromString(good.read_bytes())
    graph.ops[-1].output.dims[1] += 1
    bad.write_bytes(graph.SerializeToString())
    return good, bad


@pytest.mark.skipif(not shutil.which("xir"), reason="needs Debian's libxir-utils")
def test_libxir_loads_the_file(xmodels):
    done = subprocess.run(["xir", "subgraph", xmodels[0]], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["root"], "")


@pytest.mark.skipif(
    not shutil.which("g++") or not Path("/usr/include/xir").is_dir(),
    reason="needs g++ and Debian's libxir-dev, libunilog-dev and libgoogle-glog-dev",
)
def test_libxir_infers_the_shapes_that_are_stored(xmodels, tmp_path):
    source, program = Path(__file__).with_name("infer_shapes.cpp"), tmp_path / "infer_shapes"
    subprocess.run(["g++", "-std=c++17", source, "-o", program, "-lxir", "-lunilog", "-lglog"], check=True)
    done = subprocess.run([program, *xmodels], capture_output=True, text=True, check=True)
    (line,) = done.stdout.splitlines()
    assert "bad.xmodel" in line
