"""A real sshd on loopback, with a real Python 3.6 behind it, as the boards of these tests."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.runtime.bundles import BOARD_PYTHON, write_bundle


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def wait_until(condition, seconds=20):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.02)


@pytest.fixture(autouse=True)
def own_lock_and_cache(tmp_path, monkeypatch):
    """Tests that run side by side must not queue for this machine."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("edgekit.lab.settings.Settings.idle_seconds", 0.15)
    monkeypatch.setattr("edgekit.lab.settings.Settings.warm_up_limit", 0.1)
    monkeypatch.setattr("edgekit.lab.measure._FAST_SECONDS", 0.05)


@pytest.fixture
def bundle(tmp_path):
    return write_bundle(tmp_path / "a bundle; $(false)")


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    """The folder of a client configuration in which every host is this server."""
    server = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")
    if not server:
        pytest.skip("openssh-server is not installed")
    folder = tmp_path_factory.mktemp("sshd")
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        f"PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"SetEnv HOME={folder}\nKexAlgorithms curve25519-sha256\n"
    )
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        "Host stranger\n UserKnownHostsFile /dev/null\n"
        f"Host *\n HostName 127.0.0.1\n Port {port}\n User {getpass.getuser()}\n IdentityFile {folder}/user\n"
        f" IdentitiesOnly yes\n IdentityAgent none\n UserKnownHostsFile {folder}/known_hosts\n"
        " GlobalKnownHostsFile /dev/null\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # a root sshd needs it, and only its service creates it
    with subprocess.Popen([server, "-D", "-E", folder / "log", "-f", folder / "sshd_config"]) as process:
        wait_until(lambda: (folder / "log").exists() and "listening" in (folder / "log").read_text())
        yield folder
        process.terminate()


class Board:
    """A folder that stands for a board's disk. Each has its own lock, as two machines would."""

    def __init__(self, folder, name, python, setup):
        self.folder, self.root, self.store = folder, folder / "root", folder / "the store"
        (folder / "tmp").mkdir(parents=True)
        here = shlex.quote(str(folder))
        start = script(
            folder / "it's python",
            f"echo 'Welcome to the board'; echo $$ >> {here}/pids\n"
            f"export TMPDIR={here}/tmp XDG_CACHE_HOME={here}/cache PATH={here}/bin:$PATH\n"
            f'{setup}\nexec {shlex.quote(python)} "$@"',
        )
        options = {"python": start, "dir": self.store, "sysroot": self.root}
        self.address = f"ssh://{name}?" + "&".join(
            f"{key}={quote(str(path))}" for key, path in options.items()
        )

    def leftovers(self):
        """Its temporary files, lock included, and the processes that carry its environment."""
        found = [path.name for path in (self.folder / "tmp").iterdir()]
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if f"TMPDIR={self.folder}/tmp\0".encode() in (process / "environ").read_bytes():
                    found.append(process.name)
            except OSError:
                continue
        return found


@pytest.fixture
def boards(sshd, tmp_path, monkeypatch):
    """Makes boards. The pid of the latest ssh client is in `ssh.pid`."""
    client = f'echo $$ > {tmp_path}/ssh.pid; exec {shutil.which("ssh")} -F {sshd}/config "$@"'
    monkeypatch.setenv("PATH", str(script(tmp_path / "bin/ssh", client).parent), prepend=os.pathsep)

    def make(name="tx1", python=BOARD_PYTHON, setup=""):
        if not python:
            pytest.skip("EDGEKIT_BOARD_PYTHON does not name a Python 3.6 with NumPy, OpenCV and onnxruntime")
        return Board(tmp_path / name, name, python, setup)

    return make
