"""Each command on the example project, as a process and as a Python call: a table of docs/benchmarks.md.

python -m benchmarks.commands
"""

import contextlib
import os
import tempfile
import time
from pathlib import Path

import edgekit
from benchmarks.common import measured, row, table

BUNDLE, FRAMES, IMAGE = "build/pavement-cpu", "calib_data/val/images", "build/pavement-cpu.oci.tar"
MATRIX = '\n[matrix]\ntargets = ["cpu", "atlas310"]\n'
CALLS = {
    "init --example": lambda: edgekit.init(example=True),
    "targets": lambda: edgekit.targets(),
    "doctor": lambda: edgekit.doctor(),
    "schema config": lambda: edgekit.schema("config"),
    "check --target zcu102": lambda: edgekit.check(target="zcu102"),
    "compile": lambda: edgekit.compile(),
    f"eval {BUNDLE}": lambda: edgekit.eval(BUNDLE),
    f"run {BUNDLE} {FRAMES}": lambda: edgekit.run(BUNDLE, FRAMES),
    f"bench {BUNDLE} --duration 1": lambda: edgekit.bench(BUNDLE, duration=1),
    f"assist paving {BUNDLE} {FRAMES}": lambda: edgekit.assist("paving", FRAMES, [BUNDLE]),
    f"report {BUNDLE}": lambda: edgekit.report(BUNDLE),
    f"package {BUNDLE}": lambda: edgekit.package(BUNDLE),
    f"verify {IMAGE}": lambda: edgekit.verify(IMAGE),
    "matrix --prepare-only --bench 0": lambda: edgekit.matrix(prepare_only=True, bench=0),
    "zoo train paving --data rendered --steps 10": lambda: edgekit.zoo.train("paving", "rendered", steps=10),
    "zoo export paving": lambda: edgekit.zoo.export("paving"),
}


def as_process(command):
    return measured("edgekit", *command.split(), cache=os.environ["XDG_CACHE_HOME"], exits=(0,)).wall


def as_call(command):
    start = time.perf_counter()
    CALLS[command]()
    return time.perf_counter() - start


def tour(timer):
    """All commands in turn, in a new folder with an empty cache."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        with contextlib.chdir(folder):
            for command in CALLS:
                if command.startswith("matrix"):
                    Path("edgekit.toml").write_text(Path("edgekit.toml").read_text() + MATRIX)
                seconds.append(timer(command))
    return seconds


def main():
    processes = tour(as_process)
    tour(as_call)  # pays for the imports
    table("Seconds on the example", "Command", "As a process", "As a call")
    for command, *seconds in zip(CALLS, processes, tour(as_call), strict=True):
        row(f"`{command}`", *(f"{each:.2f}" for each in seconds))


if __name__ == "__main__":
    main()
