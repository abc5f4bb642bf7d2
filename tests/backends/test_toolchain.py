import os
import shlex
import subprocess

import pytest

from edgekit.backends import toolchain
from edgekit.runtime.errors import InputError, ToolError

COMMAND = toolchain.Command(["vendor-cc", "in put;$(x)", "out.bin"], ["in put;$(x)"], "out.bin")


@pytest.fixture
def bundle(tmp_path):
    (tmp_path / "bundle/deploy").mkdir(parents=True)
    (tmp_path / "bundle/deploy" / COMMAND.reads[0]).write_text("graph")
    (tmp_path / "bundle/deploy/out.bin").write_text("stale")
    return tmp_path / "bundle"


@pytest.fixture
def tool(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    def write(name, script):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    return write


def compile_it(bundle, vendor=None):
    with toolchain.compiling(
        COMMAND, bundle, toolchain.find_runner("vendor-cc", vendor or {}), lambda *_: []
    ):
        pass


def test_the_binary_and_the_log_are_kept_and_nothing_else(bundle, tool):
    tool("vendor-cc", r'cp "$1" "$2"; touch scratch; echo out; printf "err \377\n" >&2')
    compile_it(bundle)
    assert (bundle / "deploy/out.bin").read_text() == "graph"
    assert (bundle / toolchain.LOG).read_text() == "$ vendor-cc 'in put;$(x)' out.bin\nout\nerr �\n"
    assert not (bundle / "deploy/scratch").exists()


def test_the_saved_command_runs_from_any_folder(bundle, tool):
    tool("vendor-cc", 'cp "$1" "$2"')
    COMMAND.save(bundle)
    subprocess.run(["sh", bundle / toolchain.COMMAND], check=True)
    assert (bundle / "deploy/out.bin").read_text() == "graph"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo the cause", "exited 0 but wrote no out.bin"),
        ('echo the cause; touch "$2"', "exited 0 but wrote no out.bin"),
        ('echo the cause; echo half > "$2"; exit 3', "exit code 3"),
    ],
)
def test_a_failure_leaves_no_binary_not_even_an_old_one(bundle, tool, script, message):
    tool("vendor-cc", script)
    with pytest.raises(ToolError, match=f"{message}.\n  the cause"):
        compile_it(bundle)
    assert not (bundle / "deploy/out.bin").exists()
    assert "the cause" in (bundle / toolchain.LOG).read_text()


def test_a_container_runs_the_tool_after_its_setup(bundle, tool, tmp_path):
    inside = tmp_path / "image"
    inside.mkdir()
    (inside / "vendor-cc").symlink_to("/bin/cp")
    tool(
        "docker",
        'while [ "$1" != cann:8 ]; do [ "$1" = -w ] && cd "$2"; shift; done; shift; exec "$@"',
    )
    assert toolchain.find_runner("vendor-cc", {"container": ""}) is None
    compile_it(bundle, {"container": "cann:8", "container_setup": f"PATH={shlex.quote(str(inside))}"})
    assert (bundle / "deploy/out.bin").read_text() == "graph"
    assert (bundle / toolchain.LOG).read_text().startswith("$ docker run --rm --network none")


def test_an_image_name_is_never_an_option(tool):
    tool("docker", "exit 1")
    with pytest.raises(InputError, match="not the name of an image"):
        toolchain.find_runner("vendor-cc", {"container": "--privileged"})


def test_a_container_with_no_engine_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert toolchain.find_runner("vendor-cc", {"container": "cann:8"}) is None
    assert "neither docker nor podman" in toolchain.why_absent("vendor-cc", {"container": "cann:8"})
