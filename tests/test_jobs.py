import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import edgekit
from edgekit import jobs
from edgekit.jobs import Job, Outcome, run_jobs

STANDIN = "tests.job_standin"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp", **loopback) as cluster:
        yield cluster


@pytest.mark.parametrize("where", ["local", "cluster"])
def test_a_crash_or_a_refusal_costs_only_its_own_job(where, tmp_path, request):
    file, address = tmp_path / "words", None
    file.write_text("quiet")
    if where == "cluster":
        cluster = request.getfixturevalue("cluster")
        cluster.scale(1)
        address = cluster.scheduler_address
    asked = [Job(STANDIN, {"file": str(file), "end": end}, (tmp_path,)) for end in ("crash", "refuse", None)]
    outcomes = dict(run_jobs(asked, 2, address))
    assert outcomes[0].error == "The job was ended by signal 9."
    assert (outcomes[1].exit_code, outcomes[1].error) == (2, f"{file} is bad")
    assert outcomes[2].files["loud"] == b"QUIET"
    assert (outcomes[2].files["read_from"] == bytes(file)) == (where == "local")


def test_a_job_and_its_folder_go_when_the_caller_is_killed(tmp_path):
    note = tmp_path / "note"
    job = Job(STANDIN, {"file": str(note), "end": "hang"}, ())
    code = f"from edgekit.jobs import *; list(run_jobs([{job!r}], 1, None))"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[1]) as caller:
        wait_until(lambda: note.exists() and note.read_text())
        caller.kill()
    wait_until(lambda: not os.path.exists(note.read_text()))


def test_a_cluster_without_workers_is_given_up_on(cluster, monkeypatch):
    monkeypatch.setattr(jobs, "PATIENCE_S", 1)
    with pytest.raises(edgekit.ToolError, match="no worker"):
        list(run_jobs([Job(STANDIN, {}, ())], 1, cluster.scheduler_address))


def test_a_lost_scheduler_is_named(cluster):
    with ThreadPoolExecutor(1) as thread, pytest.raises(edgekit.ToolError, match="was lost"):
        running = thread.submit(list, run_jobs([Job(STANDIN, {}, ())], 1, cluster.scheduler_address))
        wait_until(lambda: cluster.scheduler.tasks)
        cluster.close()
        running.result(60)


def test_an_absent_scheduler_is_named(monkeypatch):
    pytest.importorskip("distributed", reason="needs the cluster extra")
    monkeypatch.setattr(jobs, "PATIENCE_S", 0.3)
    with socket.socket() as reserved, pytest.raises(edgekit.ToolError, match="No Dask scheduler answers"):
        reserved.bind(("127.0.0.1", 0))
        list(run_jobs([Job(STANDIN, {}, ())], 1, f"tcp://127.0.0.1:{reserved.getsockname()[1]}"))


def test_a_worker_cannot_write_outside_the_folder(tmp_path):
    with pytest.raises(edgekit.ToolError, match="outside"):
        Outcome(0, "", {"../stray": b""}).write_into(tmp_path / "bundle")
    assert not list(tmp_path.iterdir())
