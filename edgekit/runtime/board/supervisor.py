"""The process that talks to the host. It holds the lock, samples the sensors and outlives a crashing model.

The model runs in a child process, so sampling never waits for its GIL. When the host goes, by closing the
connection or by falling silent, the child is killed and the lock is freed.
"""

import contextlib
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, Tuple

from edgekit.runtime import machine
from edgekit.runtime.board import sensors
from edgekit.runtime.board.lock import BoardLock
from edgekit.runtime.board.sampler import PowerSampler, Ticker
from edgekit.runtime.board.store import Store
from edgekit.runtime.board.wire import HEARTBEAT_S, Channel, Message
from edgekit.runtime.errors import ToolError

_START_WORKER = "import sys; sys.path[0] = sys.argv[1]; import {0}; {0}.main()"
# A command sent through SSH gets none of the paths that CANN's installer adds to a login.
_CANN_SETTINGS = ("usr/local/Ascend/ascend-toolkit/set_env.sh", "usr/local/Ascend/nnrt/set_env.sh")


def _in_thread(function: Callable[[], None]) -> None:
    threading.Thread(target=function, daemon=True).start()


class _Worker:
    """The child process, in a process group of its own so that a vendor compiler ends with it."""

    def __init__(self, host: Channel, module: str, code: str, root: Path) -> None:
        self._host = host
        self._scratch = tempfile.mkdtemp(prefix="edgekit-")
        command = [sys.executable, "-c", _START_WORKER.format(module), code, self._scratch]
        for settings in [root / name for name in _CANN_SETTINGS if (root / name).is_file()][:1]:
            command = ["bash", "-c", '. "$0" >&2; exec "$@"', str(settings), *command]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        assert self._process.stdin and self._process.stdout
        self._channel = Channel(self._process.stdout, self._process.stdin)
        self.requests: queue.Queue[Tuple[Message, bytes]] = queue.Queue()
        _in_thread(self._pass_requests)
        _in_thread(self._pass_replies)

    def end(self) -> None:
        self.requests.put(({"kind": "quit"}, b""))  # a worker that is idle releases the device in order
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait(2)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _pass_requests(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._channel.forward(*self.requests.get())

    def _pass_replies(self) -> None:
        with contextlib.suppress(OSError):
            with contextlib.suppress(EOFError):
                while True:
                    self._host.forward(*self._channel.receive())
            code = self._process.wait()
            how = f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
            self._host.send("crash", text=f"The process that runs the model {how}.")


class Supervisor:
    def __init__(self, options: Dict[str, Any]) -> None:
        self._options = options
        self._root = Path(options["sysroot"])
        self._host = Channel(sys.stdin.buffer, sys.stdout.buffer)
        self._store, self._lock = Store(Path(options["dir"])), BoardLock()
        self._worker = _Worker(self._host, options["worker"], options["code"], self._root)
        self._heard = time.monotonic()
        self._ending = False
        self._reporting = threading.Lock()
        self._sensor: Optional[sensors.Sensor] = None
        self._sampler: Optional[PowerSampler] = None
        self._conditions: Optional[machine.Conditions] = None

    def serve(self) -> None:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._end)
        self._host.send("done", board=machine.identity(self._root), code=self._options["code"])
        _in_thread(self._answer_requests)
        Ticker(HEARTBEAT_S, self._report)
        # This thread does no I/O, so nothing can keep it from cleaning up.
        while not self._ending and time.monotonic() - self._heard < self._options["timeout"]:
            time.sleep(0.05)
        self._worker.end()
        self._store.discard()
        self._lock.release()
        os._exit(0)  # other threads may be blocked on the connection for good

    def _end(self, *_: object) -> None:
        self._ending = True

    def _answer_requests(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                message, payload = self._host.receive()
                self._heard = time.monotonic()
                handler = getattr(self, "_on_" + message["kind"], None)
                if handler:
                    self._answer(handler, message, payload)
                elif message["kind"] != "heartbeat":
                    self._worker.requests.put((message, payload))
        self._end()

    def _answer(self, handler: Callable[..., Message], message: Message, payload: bytes) -> None:
        try:
            self._host.send("done", **handler(message, payload))
        except Exception as error:
            self._host.send_error(error)

    def _report(self) -> None:
        """The heartbeat, which carries the samples since the last one."""
        with contextlib.suppress(OSError), self._reporting:
            sampler = self._sampler
            self._host.send("heartbeat", **self._samples())
            failure = sampler and sampler.failure()
            if failure:
                self._host.send_error(ToolError(failure))

    def _samples(self) -> Message:
        sampler, conditions = self._sampler, self._conditions
        return {
            "time": time.monotonic(),
            "power": sampler.take() if sampler else [],
            "conditions": conditions.read() if conditions else {},
        }

    def _on_lock(self, *_: object) -> Message:
        return {"held": self._lock.acquire()}

    def _on_clock(self, *_: object) -> Message:
        return {"time": time.monotonic()}

    def _on_offer(self, message: Message, _: bytes) -> Message:
        return {"lacking": self._store.lacking(message["sizes"])}

    def _on_block(self, message: Message, payload: bytes) -> Message:
        self._store.receive(payload, message["last"])
        return {}

    def _on_assemble(self, message: Message, _: bytes) -> Message:
        return {"folder": str(self._store.assemble(message["hashes"]))}

    def _on_sensors(self, message: Message, _: bytes) -> Message:
        """Take the first of the [power] tables that fits this machine, and begin to watch its conditions."""
        self._conditions = machine.Conditions(self._root)
        found: List[sensors.Sensor] = []
        reasons: List[sensors.SensorUnavailable] = []
        for spec in message["specs"]:
            try:
                found.append(sensors.open_sensor(spec, self._root))
            except sensors.SensorUnavailable as reason:
                reasons.append(reason)
        if not found:
            faults = [reason for reason in reasons if not isinstance(reason, sensors.NoSuchSensor)]
            telling = faults or (reasons if len(reasons) == 1 else [])
            return {"reason": str(telling[0]) if telling else "no power sensor was found"}
        sensor = self._sensor = max(found, key=lambda candidate: bool(candidate.total))
        return {
            "name": sensor.name,
            "covers": sensor.covers,
            "rails": list(sensor.rails),
            "total": sensor.total,
        }

    def _on_sample(self, message: Message, _: bytes) -> Message:
        """Sample at a new period, or stop. The answer holds the rows that no heartbeat has carried yet."""
        with self._reporting:  # no row of the old sampler may follow the answer
            old, self._sampler = self._sampler, None
        if old:
            old.stop()
        if self._sensor and message["period"]:
            self._sampler = PowerSampler(self._sensor, message["period"])
        return {"power": old.take() if old else []}
