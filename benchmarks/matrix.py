"""A 12-cell matrix of the example: built here, run again unchanged, and built on two Dask workers.

python benchmarks/matrix.py
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distributed import LocalCluster

from edgekit.example import write_example

TABLE = """
[matrix]
targets = ["cpu", "jetson-tx1", "jetson-orin", "atlas310", "zcu102", "kv260"]
precisions = ["int8", "w4a8"]
"""


def start(folder: Path, name: str, *options: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "edgekit", "matrix", "--prepare-only", "-o", name, *options]
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / f"cache-{name}")}
    return subprocess.Popen(command, cwd=folder, env=environment)


def seconds_for(folder: Path) -> float:
    began = time.monotonic()
    start(folder, "local").wait()
    return time.monotonic() - began


def hashes(folder: Path) -> dict[str, dict[str, str]]:
    return {
        path.parent.name: json.loads(path.read_text())["files"] for path in folder.glob("[!.]*/manifest.json")
    }


def build_on_cluster(folder: Path) -> None:
    """One worker is killed in the middle of a cell."""
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    cache = {"XDG_CACHE_HOME": str(folder / "cache-workers")}
    with LocalCluster(n_workers=2, threads_per_worker=1, env=cache, **loopback) as cluster:
        run = start(folder, "cluster", "--scheduler", cluster.scheduler_address, "--bench", "0")
        while run.poll() is None and not hashes(folder / "cluster"):
            time.sleep(0.2)
        busy = next(worker for worker in cluster.scheduler.workers.values() if worker.processing)
        os.kill(cluster.workers[busy.name].pid, signal.SIGKILL)
        run.wait()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = write_example(folder)
        config.write_text(config.read_text() + TABLE)
        first, again = seconds_for(folder), seconds_for(folder)
        build_on_cluster(folder)
        here, there = hashes(folder / "local"), hashes(folder / "cluster")
    print(f"First run {first:.1f} s; unchanged {again:.1f} s, or {again / first:.1%} (target: under 10%).")
    print(f"{sum(there.get(cell) == files for cell, files in here.items())} of 12 cells match on Dask.")


if __name__ == "__main__":
    main()
