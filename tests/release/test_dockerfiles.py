"""No container engine is needed: each Dockerfile's own steps run in a folder that stands for the root."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from functools import partial
from pathlib import Path

import pytest

import edgekit
from tests.backends.ascend import atc_standin
from tests.runtime.engines.standins import VENDORS
from tests.tiny import compile_tiny

ROOT = Path(__file__).parents[2]


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\nset -e\n{body}\n")
    path.chmod(0o755)


class Build:
    """Package managers are the only steps that do not run. A stage `host` holds this edgekit."""

    def __init__(self, folder, contexts):
        self.folder, self.roots, self.environments = folder, dict(contexts), {}
        script(folder / "bin/apt-get", "")
        script(folder / "bin/python3", f'test "$2" = pip || exec {sys.executable} "$@"')
        host = folder / "host/usr/local/bin"
        script(host / "python3", 'test "$2" = pip')
        script(host / "edgekit", f'PYTHONPATH={ROOT} exec {sys.executable} -m edgekit "$@"')

    def run(self, dockerfile):
        for line in re.sub(r"(?m)^#.*\n|\\\n", "", dockerfile.read_text()).splitlines():
            word, _, rest = line.partition(" ")
            if word and word not in ("SHELL", "VOLUME", "CMD"):
                getattr(self, f"_{word.lower()}")(rest)
        return self

    def start(self, *arguments, **environment):
        argv = [*json.loads(self._inside(self.entrypoint)), *arguments]
        done = subprocess.run(argv, env=self._environment() | environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()], done.stderr

    def _inside(self, text):
        return re.sub(r'(?<![^\s=:"])/', f"{self.root}/", text)

    def _environment(self):
        own = {name: self._inside(value) for name, value in self.environment.items()}
        return {"PATH": f"{self.folder}/bin:/usr/bin:/bin", "HOME": str(self.folder), **own}

    def _from(self, rest):
        parent, _, name = rest.split()
        self.root = self.cwd = self.roots.setdefault(name, self.folder / name)
        self.root.mkdir(exist_ok=True)
        self.environment = self.environments[name] = dict(self.environments.get(parent, {}))
        if parent in self.roots:
            shutil.copytree(self.roots[parent], self.root, symlinks=True, dirs_exist_ok=True)

    def _env(self, rest):
        self.environment.update(pair.split("=") for pair in rest.split())

    def _workdir(self, rest):
        self.cwd = Path(self._inside(rest))
        self.cwd.mkdir(exist_ok=True)

    def _entrypoint(self, rest):
        self.entrypoint = rest

    def _add(self, rest):
        source, destination = rest.split()
        with tarfile.open(self.roots["."] / source) as archive:
            archive.extractall(self._inside(destination), filter="tar")

    def _copy(self, rest):
        stage, paths = re.fullmatch(r"(?:--from=(\w+) )?(.*)", rest).groups(".")
        *sources, destination = paths.split()
        for source in (self.roots[stage] / name.lstrip("/") for name in sources):
            os.makedirs(self._inside(destination), exist_ok=True)
            copy = partial(shutil.copytree, dirs_exist_ok=True) if source.is_dir() else shutil.copy
            copy(source, self._inside(destination))

    def _run(self, rest):
        if mount := re.match(r"--mount=from=(\w+),target=(\S+)", rest):
            shutil.copytree(self.roots[mount[1]], self._inside(mount[2]))
            rest = rest[mount.end() :]
        subprocess.run(["bash", "-c", self._inside(rest)], env=self._environment(), cwd=self.cwd, check=True)


def first_class(records):
    return [record["areas"][0]["name"] for record in records]


@pytest.mark.skipif(not shutil.which("hadolint"), reason="hadolint is not on PATH")
def test_hadolint_finds_nothing():
    done = subprocess.run(["hadolint", *ROOT.glob("Dockerfile.*")], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_jetson_image_builds_its_engine_at_the_first_start_only(tmp_path):
    bundle, images = compile_tiny(tmp_path, target="jetson-tx1"), tmp_path / "data/images"
    edgekit.package(bundle, format="tar", output=tmp_path / "context/overlay.tar")
    image = Build(tmp_path / "build", {".": tmp_path / "context"}).run(ROOT / "Dockerfile.jetson")
    mounted = {"PYTHONPATH": f"{VENDORS}:{ROOT}", "STANDIN_TENSORRT": "8.2.1.9"}
    records, log = image.start("run", images, **mounted)
    assert first_class(records) == first_class(
        edgekit.run(bundle, images, output=tmp_path / "host").predictions
    )
    assert "Building the engine" in log and list(image.root.glob("var/cache/edgekit/plans/*"))
    assert image.start("run", images, **mounted) == (records, "")


def test_the_ascend_image_compiles_in_one_stage_and_runs_in_another(tmp_path):
    bundle, images = compile_tiny(tmp_path, target="atlas310", prepare_only=True), tmp_path / "data/images"
    atc, into = atc_standin.install(tmp_path / "atc"), 'test "$1 $2" = "--quiet --install"; to=${3#*=}'
    script(
        tmp_path / "cann/Ascend-cann-toolkit_8.0.0_linux-aarch64.run",
        f"{into}/ascend-toolkit; mkdir -p $to; echo 'export PATH={atc}:$PATH' > $to/set_env.sh",
    )
    script(
        tmp_path / "cann/Ascend-cann-nnrt_8.0.0_linux-aarch64.run",
        f"{into}/nnrt/latest/python/site-packages; mkdir -p $to; cp {VENDORS}/*.py {ROOT}/tests -r $to",
    )
    contexts = {".": ROOT, "cann": tmp_path / "cann", "bundle": bundle}
    image = Build(tmp_path / "build", contexts).run(ROOT / "Dockerfile.ascend")
    assert not list(image.root.glob("usr/local/Ascend/ascend-toolkit"))
    records, _ = image.start("run", images)
    assert first_class(records) == first_class(
        edgekit.run(bundle, images, output=tmp_path / "host").predictions
    )
