"""Running jobs on local processes or on a Dask cluster. A job is a process of its own in both cases.

A crash therefore costs one job. A cluster's workers share no disk with the caller: they are sent the
job's inputs, and send back the files that it wrote.
"""

import importlib
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgekit.runtime.errors import EdgekitError, Exit, InputError, ToolError
from edgekit.runtime.images import find_files

Files = dict[str, bytes]

_ERROR = "edgekit error: "
PATIENCE_S = 60  # for a scheduler to answer, and for a cluster to have any worker
# The order of a BLAS library's sums follows its thread count, so every machine uses the same.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Job:
    module: str  # run as a program; it calls `serve`
    request: dict[str, Any]
    inputs: tuple[Path, ...]  # absolute paths of the files and folders that it reads


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    log: str
    files: Files = field(default_factory=dict)

    @property
    def error(self) -> str:
        """The job's own message or, after a crash, the last thing that it printed."""
        _, marked, message = self.log.rpartition(_ERROR)
        return message if marked else self.log.rpartition("\n")[2]

    def write_into(self, folder: Path) -> None:
        for name, content in self.files.items():
            path = (folder / name).resolve()
            if folder.resolve() not in path.parents:
                raise ToolError(f"A worker sent back {name!r}, which lies outside its bundle.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            if content.startswith(b"#!"):
                path.chmod(0o755)


def check_jobs(jobs: int | None, scheduler: str | None) -> None:
    if jobs is not None and (jobs < 1 or scheduler):
        raise InputError("--jobs is at least 1, and only for local runs: a cluster's workers set their own.")


def run_jobs(jobs: Sequence[Job], workers: int, scheduler: str | None) -> Generator[tuple[int, Outcome]]:
    """Yield each job's index and outcome as it ends."""
    if jobs:
        yield from _on_cluster(jobs, scheduler) if scheduler else _on_this_machine(jobs, workers)


def serve(work: Callable[[dict[str, Any], Callable[[str], Path], Path], None]) -> None:
    """The job's side: `work` gets the request, a function that finds an input here, and a path to write."""
    order = json.loads(sys.stdin.readline())
    folder = Path(order["folder"])

    def end_with_parent() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(Exit.TOOL_FAILED)

    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        work(
            order["request"],
            lambda path: _under(folder, path) if order["sent"] else Path(path),
            folder / "out",
        )
    except EdgekitError as error:
        for log in sorted(folder.glob("out/**/*.log")):  # a vendor's, which would go with the folder
            print(log.read_text(errors="replace"), file=sys.stderr)
        print(_ERROR + str(error).replace(str(folder / "in"), ""), file=sys.stderr)
        sys.exit(error.exit_code)


def files_under(path: Path) -> list[Path]:
    """Hidden files and dangling links are no input of anything."""
    return [file for file in find_files(path, [""]) if file.is_file()] if path.is_dir() else [path]


def _execute(module: str, request: dict[str, Any], parcels: list[Files]) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="edgekit-job-") as name:
        folder = Path(name)
        for parcel in parcels:
            for path, content in parcel.items():
                _under(folder, path).parent.mkdir(parents=True, exist_ok=True)
                _under(folder, path).write_bytes(content)
        pipes: dict[str, Any] = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        # The job runs in its own folder, so it is told where this edgekit lies.
        search = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
        environment = os.environ | _ONE_THREAD | {"PYTHONPATH": search}
        with subprocess.Popen(
            [sys.executable, "-m", module], cwd=folder, env=environment, **pipes
        ) as process:
            assert process.stdin and process.stdout
            order = {"request": request, "folder": name, "sent": bool(parcels)}
            process.stdin.write(json.dumps(order).encode() + b"\n")
            process.stdin.flush()
            log = process.stdout.read().decode(errors="replace").strip()
            code = process.wait()
        if code:
            return Outcome(code, f"{log}\nThe job was ended by signal {-code}.".strip() if code < 0 else log)
        output = folder / "out"
        return Outcome(
            0, log, {path.relative_to(output).as_posix(): path.read_bytes() for path in files_under(output)}
        )


def _under(folder: Path, path: str) -> Path:
    """Inputs keep their whole path, so that those which name each other still can."""
    return folder.joinpath("in", *Path(os.path.normpath(path)).parts[1:])


def _on_this_machine(jobs: Sequence[Job], workers: int) -> Iterator[tuple[int, Outcome]]:
    pool = ThreadPoolExecutor(workers)
    try:
        futures = {
            pool.submit(_execute, job.module, job.request, []): index for index, job in enumerate(jobs)
        }
        for future in as_completed(futures):
            yield futures.pop(future), future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _on_cluster(jobs: Sequence[Job], scheduler: str) -> Iterator[tuple[int, Outcome]]:
    with _connect(scheduler) as client:
        # As tasks, inputs stay with the scheduler and outlive a worker. Scattered data would die with it.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            parcels = {
                path: client.submit(dict, [(str(file), file.read_bytes()) for file in files_under(path)])
                for path in {path for job in jobs for path in job.inputs}
            }
        futures = {
            client.submit(
                _execute, job.module, job.request, [parcels[path] for path in job.inputs], pure=False
            ): i
            for i, job in enumerate(jobs)
        }
        last_worker = time.monotonic()
        while futures:
            for future in [future for future in futures if future.done()]:
                if future.cancelled():
                    raise ToolError(f"The connection to {scheduler} was lost. Run again to resume.")
                yield futures.pop(future), _outcome(future)
            time.sleep(0.2)
            if _has_workers(client):
                last_worker = time.monotonic()
            elif futures and time.monotonic() - last_worker > PATIENCE_S:
                raise ToolError(
                    f"{scheduler} has had no worker for {PATIENCE_S} s. Start one, and run again."
                )


def _has_workers(client: Any) -> bool:
    try:
        return client.status == "running" and bool(client.nthreads())
    except OSError:
        return False


def _outcome(future: Any) -> Outcome:
    try:
        outcome: Outcome = future.result()
    except Exception as error:  # whatever a worker raised, or Dask's word that the job kept killing workers
        return Outcome(Exit.TOOL_FAILED, f"The cluster could not run it: {error!r}")
    return outcome


def _connect(scheduler: str) -> Any:
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise InputError(
            '--scheduler needs Dask. Install edgekit with its cluster extra: pip install ".[cluster]".'
        ) from None
    # It logs tracebacks for a lost connection, which is reported here in one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        return distributed.Client(scheduler, timeout=PATIENCE_S, set_as_default=False)
    except ValueError as error:
        raise InputError(
            f"--scheduler should look like tcp://HOST:8786, not {scheduler!r} ({error})."
        ) from None
    except OSError as error:
        raise ToolError(f"No Dask scheduler answers at {scheduler}: {error}") from None
