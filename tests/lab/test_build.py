"""The example, from `compile` to a scored run, through ssh."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import edgekit
from edgekit.runtime.bundle import Bundle
from tests.lab.conftest import script
from tests.runtime import sysfs
from tests.runtime.engines.standins import VENDORS, install_tools

ROOT = Path(edgekit.__file__).parent.parent
QUICK = {"duration": 0.1, "streams": 2}


def first_files(source, folder, count):
    folder.mkdir(parents=True)
    for path in sorted(source.iterdir())[:count]:
        shutil.copy(path, folder)
    return folder


@pytest.fixture
def example(tmp_path):
    """Compiles the example on a few of its images."""
    data = {"calib": first_files(ROOT / "calib_data/images", tmp_path / "calib", 4), "val": tmp_path / "val"}
    for kind in ("images", "labels"):
        first_files(ROOT / "calib_data/val" / kind, tmp_path / "val" / kind, 3)
    fixed = {
        "config": ROOT / "edgekit.toml",
        "effort": "fast",
        "max_drop": "none",
        "output": "bundle",
        **data,
    }
    return lambda target, **options: edgekit.compile(target=target, **fixed, **options)


@pytest.fixture
def vendor_board(boards):
    """The stand-ins compute with this machine's libraries, so this board has this machine's Python."""
    board = boards("board", sys.executable, f"export PYTHONPATH={shlex.quote(f'{VENDORS}:{ROOT}')}")
    install_tools(board.folder / "bin")
    return board


def assert_sound(run):
    assert (run["status"], run["exit_code"]) == ("complete", 0), run
    assert run["accuracy"]["float"] > 70 and run["accuracy"]["drop"] < 5
    assert run["accuracy"]["board"] == pytest.approx(run["accuracy"]["simulated"], abs=0.3)
    assert run["pipelined"]["fps"] > 0
    assert "log" not in run["files"] or "stand-in" not in Path(run["files"]["log"]).read_text()


def test_the_example_on_python_36(example, boards):
    board = boards()
    sysfs.zcu102(board.root, "bridge")
    example("cpu")
    (run,) = edgekit.bench(
        "bundle", device=board.address, val="val", max_watts=13, duration=0.3, period=0.02
    ).runs
    assert_sound(run)
    assert run["board"]["python"].startswith("3.6") and run["power"]["mean_w"] == pytest.approx(12)
    assert not board.leftovers()


@pytest.mark.parametrize("target", ["jetson-tx1", "atlas310", "zcu102"])
def test_bench_finishes_a_prepared_bundle_and_brings_its_binary_back(example, vendor_board, target):
    assert example(target, prepare_only=True).status == "prepared"
    (run,) = edgekit.bench("bundle", device=vendor_board.address, val="val", sensor="none", **QUICK).runs
    assert_sound(run)
    bundle = Bundle("bundle")
    assert bundle.manifest["status"] == "compiled" and not bundle.problems()
    assert bundle.file(bundle.deploy["binary"]).stat().st_size > 10_000
    assert not vendor_board.leftovers()


def test_compile_on_a_device_that_lacks_the_compiler_then_fails_then_works(example, vendor_board):
    atc = vendor_board.folder / "bin/atc"
    working = atc.rename(atc.with_name("aside"))
    absent = example("atlas310", device=vendor_board.address)
    assert (absent.status, absent.exit_code) == ("prepared", 3) and "has no `atc`" in absent.next_step

    script(atc, "echo 'ATC run failed'; echo 'E19999: the disk is on fire'; exit 255")
    with pytest.raises(edgekit.ToolError, match="the disk is on fire"):
        edgekit.compile("bundle", device=vendor_board.address)
    assert json.loads(Path("bundle/manifest.json").read_text())["status"] == "prepared"

    # As on a real board, the compiler is on PATH only once CANN's settings have been read.
    atc.unlink()
    (cann := vendor_board.root / "usr/local/Ascend/ascend-toolkit").mkdir(parents=True)
    working.rename(cann / "atc")
    (cann / "set_env.sh").write_text(f"echo CANN; export PATH={cann}:$PATH")
    assert edgekit.compile("bundle", device=vendor_board.address).status == "compiled"
    assert not vendor_board.leftovers()


def test_a_jetsons_bundle_is_refused_on_another_jetson(example, vendor_board):
    sysfs.tx1(vendor_board.root)
    with pytest.raises(edgekit.InputError, match="it is a jetson_tx1 with no tegra234"):
        example("jetson-orin", device=vendor_board.address)
