"""Running a vendor's compiler: from PATH, in a container, or through any other `Runner`."""

import functools
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from edgekit.runtime.errors import InputError, ToolError

COMMAND = "deploy/command.sh"
LOG = "deploy/compile.log"
CONTAINER_ENGINES = ("docker", "podman")
_QUOTED_LINES = 12

# Runs a command in a folder, with both streams in `stdout`. Raises FileNotFoundError if the tool is absent.
Runner = Callable[[list[str], Path], subprocess.CompletedProcess[str]]


@dataclass(frozen=True)
class Command:
    """One call of a compiler. Every path is relative to the bundle's deploy folder."""

    argv: list[str]
    reads: list[str]
    writes: str  # the binary

    def save(self, bundle: Path) -> None:
        script = f'#!/bin/sh\ncd "$(dirname "$0")" && exec {shlex.join(self.argv)}\n'
        (bundle / COMMAND).write_text(script, encoding="utf-8")


def find_runner(tool: str, vendor: Mapping[str, str]) -> Runner | None:
    """The tool on PATH, or else in the profile's `container`, after its `container_setup` line."""
    if shutil.which(tool):
        return _run_here
    image, engine = vendor.get("container"), container_engine()
    if not image or not engine:
        return None
    if image.startswith("-") or image.split() != [image]:
        raise InputError(f"container = {image!r} is not the name of an image. Correct it under [target].")
    return functools.partial(_run_in_container, engine, image, vendor.get("container_setup", ""))


def next_step(tool: str, vendor: Mapping[str, str], place: str, *, wanted: bool) -> str:
    """How to finish a bundle that stays prepared, and why it does if the compiler was `wanted`."""
    why = f"{why_absent(tool, vendor)}. " if wanted else ""
    return f"{why}Where {place}, run: edgekit compile BUNDLE"


def container_engine() -> str | None:
    return next(filter(shutil.which, CONTAINER_ENGINES), None)


def why_absent(tool: str, vendor: Mapping[str, str]) -> str:
    if vendor.get("container"):
        return f"`{tool}` is not on PATH, and neither docker nor podman is there to start its container"
    return f"`{tool}` is not on PATH, and no `container` is set under [target]"


@contextmanager
def compiling(
    command: Command, bundle: Path, runner: Runner, explain: Callable[[str, Path], Sequence[str]]
) -> Iterator[tuple[str, Path]]:
    """Run the command in an empty folder, so that no earlier binary can pass for its work.

    The block gets the log and that folder, to check the result. The binary enters the bundle only if the
    block raises nothing. On a failure, `explain` turns the same two into causes; the log is always kept.
    """
    deploy, tool = bundle / "deploy", command.argv[0]
    (deploy / command.writes).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(prefix="edgekit-") as scratch:
        folder = Path(scratch)
        for name in command.reads:
            shutil.copyfile(deploy / name, folder / name)
        try:
            done = runner(command.argv, folder)
        except OSError as error:
            raise ToolError(f"Cannot start {tool}: {error.strerror or error}.") from None
        (bundle / LOG).write_text(f"$ {shlex.join(done.args)}\n{done.stdout}", encoding="utf-8")
        binary = folder / command.writes
        if done.returncode:
            raise failure(
                f"{tool} failed with exit code {done.returncode}", explain(done.stdout, folder), done.stdout
            )
        if not binary.is_file() or not binary.stat().st_size:
            raise failure(
                f"{tool} exited 0 but wrote no {command.writes}", explain(done.stdout, folder), done.stdout
            )
        yield done.stdout, folder
        (deploy / command.writes).parent.mkdir(exist_ok=True)
        shutil.copyfile(binary, deploy / command.writes)


def failure(headline: str, causes: Sequence[str], log: str) -> ToolError:
    """An error with the causes that were understood, or else with the end of the log."""
    lines = causes or log.strip().splitlines()[-_QUOTED_LINES:]
    quoted = "".join(f"\n  {line}" for line in lines)
    return ToolError(f"{headline}.{quoted}\nThe whole log is in the bundle, as {LOG}.")


def _run_here(argv: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        argv,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def _run_in_container(
    engine: str, image: str, setup: str, argv: list[str], folder: Path
) -> subprocess.CompletedProcess[str]:
    # What the tool writes must belong to the user. Rootless podman sees to that by itself.
    user = ["--user", f"{os.getuid()}:{os.getgid()}"] if engine == "docker" and os.name == "posix" else []
    place = ["-v", f"{folder}:{folder}", "-w", str(folder), "-e", f"HOME={folder}"]
    script = " && ".join(filter(None, [setup, shlex.join(argv)]))
    return _run_here(
        [engine, "run", "--rm", "--network", "none", *user, *place, image, "bash", "-lc", script], folder
    )
