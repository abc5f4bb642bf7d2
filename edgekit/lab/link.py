"""One conversation with a device. Every wait has a limit, and every ending frees the device."""

import collections
import contextlib
import hashlib
import json
import logging
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from edgekit.lab.archive import PACKAGE, runtime_archive
from edgekit.lab.device import Device
from edgekit.runtime.board import bootstrap
from edgekit.runtime.board.wire import HEARTBEAT_S, Channel, Message
from edgekit.runtime.errors import Exit, InputError, ToolError

log = logging.getLogger(__name__)

WORKER = "edgekit.runtime.board.worker"  # the module that serves requests on the board
DEFAULT_TIMEOUT_S = 60.0
BUSY_WAIT_S = 600.0
LOADING_PATIENCE_S = 60.0  # importing a vendor's module, or loading a model, is slow on a small board
_GOODBYE_S = 4.0
_QUOTED_LINES = 6
_SSH_REMEDIES = {
    "Host key verification failed": "Check the board's key by logging in once with `ssh`.",
    "Permission denied (": "Install a key with `ssh-copy-id`; edgekit never asks for a password.",
    "No such file or directory": "Name the board's Python with `?python=PATH` after the address.",
}

Reply = tuple[Message, bytes]


class Link:
    """`observe` sees each message in turn. Setting `cancel` ends any wait with KeyboardInterrupt."""

    def __init__(
        self,
        device: Device,
        timeout: float = DEFAULT_TIMEOUT_S,
        observe: Callable[[Message, bytes], None] = lambda message, payload: None,
        cancel: threading.Event | None = None,
        worker: str = WORKER,
    ) -> None:
        self._worker = worker
        self.device, self.timeout, self._observe = device, timeout, observe
        self._cancel = cancel or threading.Event()
        self._inbox: queue.Queue[Reply | None] = queue.Queue()
        self._outbox: queue.Queue[Reply | None] = queue.Queue()
        self._log: collections.deque[bytes] = collections.deque(maxlen=5000)
        self._threads: list[threading.Thread] = []
        self.board: dict[str, str] = {}  # its identity, once it has answered

    def __enter__(self) -> Self:
        command, pipe = self.device.command(self.timeout), subprocess.PIPE
        try:
            # In a session of its own, Ctrl-C reaches only this process, which then ends the run in order.
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except FileNotFoundError:
            raise ToolError(f"{command[0]} was not found. Install it, or put it on PATH.") from None
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._stdin, self._stdout, self._stderr = (
            self._process.stdin,
            self._process.stdout,
            self._process.stderr,
        )
        self._channel = Channel(self._stdout, self._stdin)
        self._heard = time.monotonic()
        self._threads = [
            threading.Thread(target=t, daemon=True) for t in (self._write, self._read, self._keep_log)
        ]
        for thread in self._threads:
            thread.start()
        try:
            greeting, _ = self._reply(self.timeout, "Starting")
        except BaseException:
            self.close()
            raise
        self.board, self.runtime_path = greeting["board"], greeting["code"]
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def log(self) -> str:
        """What ssh, the board and the vendor's libraries have printed."""
        return b"".join(self._log.copy()).decode(errors="replace").lstrip("\n")

    def request(self, kind: str, payload: bytes = b"", *, patience: float = 0, **fields: Any) -> Reply:
        """Ask and wait. The board may take the timeout, plus `patience`, between signs of progress."""
        self._outbox.put(({"kind": kind, **fields}, payload))
        return self._reply(self.timeout + patience, kind.replace("_", " ").capitalize())

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self._next(min(end - time.monotonic(), 0.1))

    def lock(self) -> None:
        """Wait for the run that holds the board, if there is one."""
        give_up = time.monotonic() + BUSY_WAIT_S
        if self.request("lock")[0]["held"]:
            return
        log.info("%s is busy with another run; waiting up to %g s.", self.device.name, BUSY_WAIT_S)
        while not self.request("lock")[0]["held"]:
            if time.monotonic() > give_up:
                raise ToolError(f"Another run has held the board for {BUSY_WAIT_S:g} s. Try again later.")
            self.pause(0.25)

    def close(self) -> None:
        """Closing stdin tells the board to stop. Samples that were already on their way are still seen."""
        if not self._threads:
            return
        threads, self._threads = self._threads, []
        self._outbox.put(None)
        try:
            self._process.wait(_GOODBYE_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        for thread in threads:
            thread.join(0.3)
        while not self._inbox.empty():
            if reply := self._inbox.get():
                with contextlib.suppress(ToolError):
                    self._observe(*reply)

    def _reply(self, limit: float, step: str) -> Reply:
        progressed = time.monotonic()
        while True:
            message, payload = self._next(0.1)
            if message["kind"] == "done":
                return message, payload
            if message["kind"] == "frames":
                progressed = time.monotonic()
            elif self._heard - progressed > limit:
                raise self._broken(
                    f"The board hangs: it still answers, but `{step}` made no progress for {limit:g} s."
                )

    def _next(self, wait: float) -> Reply:
        if self._cancel.is_set():
            raise KeyboardInterrupt
        try:
            reply = self._inbox.get(timeout=max(wait, 0))
        except queue.Empty:
            if time.monotonic() - self._heard > self.timeout:
                raise self._broken(f"The board has not answered for {self.timeout:g} s.") from None
            return {"kind": "nothing"}, b""
        if reply is None:
            raise self._broken("The connection was lost." if self.board else "Cannot reach it.")
        message = reply[0]
        self._observe(*reply)
        if message["kind"] == "need-runtime":
            self._outbox.put(({"kind": "runtime"}, runtime_archive()))
        if message["kind"] == "error" and message["code"] == Exit.BAD_INPUT:
            raise InputError(message["text"])
        if message["kind"] in ("error", "crash"):
            raise self._broken(message["text"])
        return reply

    def _broken(self, text: str) -> ToolError:
        self.close()
        quoted = [f"  {line}" for line in self.log.splitlines() if line.strip()][-_QUOTED_LINES:]
        remedies = [remedy for sign, remedy in _SSH_REMEDIES.items() if sign in self.log and not self.board]
        return ToolError("\n".join([text, *quoted, *remedies[:1]]))

    def _write(self) -> None:
        program = Path(bootstrap.__file__).read_bytes()
        options = {"dir": self.device.dir, "sysroot": self.device.sysroot, "timeout": self.timeout}
        options["worker"] = self._worker
        if self.device.host is None and self.device.python == sys.executable:
            options["code"] = str(PACKAGE.parent)
        else:
            options["runtime"] = hashlib.sha256(runtime_archive()).hexdigest()
        with contextlib.suppress(OSError), self._stdin:
            self._stdin.write(b"%d\n%s%s\n" % (len(program), program, json.dumps(options).encode()))
            self._stdin.flush()
            while True:
                try:
                    request = self._outbox.get(timeout=HEARTBEAT_S)
                except queue.Empty:
                    if self.board:
                        self._channel.send("heartbeat")
                    continue
                if request is None:
                    return
                self._channel.forward(*request)

    def _read(self) -> None:
        with self._stdout, contextlib.suppress(EOFError, ValueError):
            for line in self._stdout:
                if line == bootstrap.GREETING:
                    break
                self._log.append(line)
            while True:
                reply = self._channel.receive()
                self._heard = time.monotonic()
                self._inbox.put(reply)
        self._inbox.put(None)

    def _keep_log(self) -> None:
        with self._stderr:
            for line in self._stderr:
                self._log.append(line)
