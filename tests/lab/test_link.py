"""Runs through ssh, and every way in which they can end."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import edgekit
from edgekit.lab import examine, link
from edgekit.lab.device import Device
from edgekit.lab.link import Link
from edgekit.lab.transfer import send_bundle
from edgekit.runtime.bundle import Bundle
from tests.lab.conftest import wait_until
from tests.runtime import sysfs
from tests.runtime.bundles import seal, write_bundle

# A user's decoder runs inside the timing loop, so it can tell when that is under way, and misbehave then.
DECODER = """
import os, time
from traceback import walk_stack
began = []

def decode(outputs, size):
    time.sleep(0.002)
    if any(f.f_code.co_name == "back_to_back" and f.f_locals["seconds"] > 1 for f, _ in walk_stack(None)):
        began.append(time.monotonic())
        if began[-1] - began[0] > 0.9:
            open({mark!r}, "w").close()
            {fault}
    return outputs[0]
"""


@pytest.fixture
def long_run(tmp_path):
    """Makes a bundle whose decoder creates `measuring`, then does `fault`, once samples have been taken."""
    mark = str(tmp_path / "measuring")
    return lambda fault="pass": write_bundle(tmp_path / "b", decoder=DECODER.format(mark=mark, fault=fault))


@pytest.fixture
def board(boards):
    board = boards()
    sysfs.tx1(board.root)
    return board


def when_measuring(action):
    def watch():
        wait_until(Path("measuring").exists)
        action()

    threading.Thread(target=watch, daemon=True).start()


def signal_ssh(number):
    os.kill(int(Path("ssh.pid").read_text()), number)


def assert_partial(run, board, message, code=1):
    assert (run["status"], run["exit_code"]) == ("partial", code)
    assert message in run["error"]
    assert run["frames"] > 0 and ",single,6.15,2.9," in Path(run["files"]["power"]).read_text()
    assert json.loads(Path(run["files"]["result"]).read_text())["status"] == "partial"
    assert all("-partial." in name and Path(name).stat().st_size for name in run["files"].values())
    wait_until(lambda: not board.leftovers())


def bench(bundle, board, **options):
    return edgekit.bench(bundle, device=board.address, **{"duration": 60, "streams": 1, **options}).runs[0]


def test_a_vendor_abort_is_quoted(board, long_run):
    run = bench(long_run("print('F0101 CHECK failed: DPU timeout', flush=True); os.abort()"), board)
    assert_partial(run, board, "was ended by SIGABRT")
    assert "DPU timeout" in run["error"] and "DPU timeout" in Path(run["files"]["log"]).read_text()


def test_a_model_that_hangs(board, long_run):
    assert_partial(bench(long_run("time.sleep(600)"), board, timeout=2), board, "no progress for 2 s")


def test_a_connection_that_closes(board, long_run):
    when_measuring(lambda: signal_ssh(signal.SIGKILL))
    assert_partial(bench(long_run(), board), board, "connection was lost")


def test_when_a_connection_falls_silent_each_side_gives_up_by_itself(board, long_run, monkeypatch):
    monkeypatch.setattr(Link, "close", after(lambda: wait_until(lambda: not board.leftovers()), Link.close))
    monkeypatch.setattr(link, "_GOODBYE_S", 0.1)
    when_measuring(lambda: signal_ssh(signal.SIGSTOP))
    assert_partial(bench(long_run(), board, timeout=2), board, "has not answered for 2 s")


def after(first, method):
    return lambda self: (first(), method(self))


def test_a_sensor_that_stops_answering(board, long_run):
    when_measuring((board.root / sysfs.TX1_TOTAL).unlink)
    assert_partial(bench(long_run(), board), board, "ina3221 power sensor gave no reading for 2 s")


def test_ctrl_c(board, long_run):
    options = ["--device", board.address, "--duration", "1.1", "--repeat", "99", "--streams", "1", "--json"]
    command = [sys.executable, "-m", "edgekit", "bench", long_run(), *options]
    environment = os.environ | {"PYTHONPATH": str(Path(edgekit.__file__).parent.parent)}
    # A shell starts background jobs with SIGINT ignored, and their children inherit that.
    as_in_a_terminal = {
        "start_new_session": True,
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    }
    with subprocess.Popen(command, stdout=-1, stderr=-1, env=environment, **as_in_a_terminal) as process:
        wait_until(Path("measuring").exists, 60)
        os.killpg(process.pid, signal.SIGINT)
        printed, complaint = process.communicate()
    assert process.returncode == 130 and b"marked as partial" in complaint and b"Traceback" not in complaint
    assert_partial(json.loads(printed)["runs"][0], board, "Interrupted", 130)


def test_a_full_disk_leaves_no_part_of_a_file(board, bundle):
    board.store.mkdir()
    (board.store / "incoming").symlink_to("/dev/full")
    run = bench(bundle, board)
    assert (run["status"], run["exit_code"]) == ("failed", 1)
    assert "No space left on device" in run["error"] and "?dir=PATH" in run["error"]
    assert not (board.store / "incoming").is_symlink() and not list((board.store / "files").iterdir())
    assert not board.leftovers()


def test_a_disk_that_is_full_from_the_start(boards, bundle):
    board = boards(setup="ulimit -f 0")
    assert "cannot write its files" in bench(bundle, board)["error"]
    assert not list((board.store / "runtime").iterdir()) and not board.leftovers()


def test_one_board_failing_does_not_lose_the_other(boards, bundle):
    good, unknown = boards(), boards("stranger")
    result = edgekit.bench(bundle, device=[unknown.address, good.address], duration=0.1)
    failed, run = result.runs
    assert result.exit_code == 1 and "Host key verification failed" in failed["error"]
    assert not (unknown.folder / "pids").exists()
    assert (run["status"], run["exit_code"]) == ("complete", 0)
    assert run["board"]["python"].startswith("3.6") and run["pipelined"]["fps"] > 0
    assert not good.leftovers()


def test_a_board_serves_one_run_at_a_time(board, monkeypatch):
    monkeypatch.setattr(link, "BUSY_WAIT_S", 0.3)
    device = Device.parse(board.address)
    with Link(device) as second:
        with Link(device) as first:
            first.lock()
            with pytest.raises(edgekit.ToolError, match="Another run has held the board"):
                second.lock()
        second.lock()
    assert not board.leftovers()


def test_only_what_the_board_lacks_is_sent(board, bundle, monkeypatch):
    big = np.random.default_rng(0).bytes(2_500_000)
    (bundle / "deploy/weights é").write_bytes(big)
    sent, forward = [], link.Channel.forward
    monkeypatch.setattr(link.Channel, "forward", lambda *call: (sent.append(len(call[2])), forward(*call)))

    def send():
        sent.clear()
        with Link(Device.parse(board.address)) as connection:
            return Path(send_bundle(connection, Bundle(bundle))), sum(sent)

    seal(bundle)
    folder, count = send()
    assert count > len(big) and (folder / "deploy/weights é").read_bytes() == big
    assert send() == (folder, 0)
    (folder / "deploy/weights é").write_bytes(b"rotten")
    assert send() == (folder, len(big))


def test_doctor_reports_imports_the_sensor_and_the_power_mode(board):
    found = examine(board.address)
    checks = {check.name: check for check in found.checks}
    assert found.exit_code == 0 and json.dumps(found.to_json())
    assert [checks[name].ok for name in ("numpy", "onnxruntime", "power sensor", "tensorrt")] == [
        True
    ] * 3 + [False]
    assert "VDD_IN" in checks["power sensor"].detail and "nvpmodel" in checks["power mode"].remedy
    assert not board.leftovers()


def test_a_board_without_that_python_says_how_to_name_it(boards):
    with pytest.raises(edgekit.ToolError, match=r"\?python=PATH"):
        examine("ssh://tx1?python=/no/such/python")
