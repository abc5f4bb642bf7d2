"""The README's commands, from the built wheel, in an empty folder."""

import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
builders = pytest.importorskip("hatchling.builders.wheel", reason="needs the `test` extra")


def test_the_readmes_tour_works_from_a_wheel(tmp_path):
    (wheel,) = builders.WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    (project := tmp_path / "project").mkdir()

    def python(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(
            [sys.executable, *arguments], cwd=project, env=environment, capture_output=True, text=True
        )

    assert python("-c", "import edgekit; print(edgekit.__file__)").stdout.startswith(str(tmp_path / "site"))
    tour = re.search(r"```sh\n(edgekit init --example.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    for line in tour.splitlines():
        quick = ["--duration", "0.2"] if line.startswith("edgekit bench") else []
        done = python("-m", *shlex.split(line, comments=True), *quick)
        assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
    assert (project / "build/pavement-atlas310/deploy/model.onnx").is_file()
