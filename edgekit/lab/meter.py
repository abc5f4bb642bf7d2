"""An external meter: a command on this machine that prints watts, one reading to a line."""

import contextlib
import io
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import threading
import time
from typing import Any, Self

from edgekit.runtime.errors import InputError, ToolError

_READING = re.compile(r"\+?((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(mW|[Ww])?")
_DECIMAL_COMMA = re.compile(r"^(0|\d+(?!,\d{3}\b)),(?=\d+\s*(mW|[Ww])?$)")  # "1,234" could be either
_LIKE_A_READING = re.compile(r"[-+]?\d[\d.,\uff0e]*(e\d+)?\s*(mW|[Ww])?")


def parse_command(command: str) -> list[str]:
    try:
        argv = shlex.split(command)
    except ValueError as error:
        raise InputError(f"--meter {command!r} is not a command: {error}.") from None
    if not argv or not shutil.which(argv[0]):
        raise InputError(f"--meter {command!r} names no program that can be run. Check its path.")
    if {"|", ">", "<", "&&", ";"} & set(argv):
        raise InputError(f"--meter runs without a shell. Put {command!r} into a script, or after `sh -c`.")
    return argv


class _Terminal(io.FileIO):
    """A terminal reports its end as an error, which would lose a last reading that has no newline."""

    def readinto(self, buffer: Any) -> int | None:
        try:
            return super().readinto(buffer)
        except OSError:
            return 0


class Meter:
    """The command may keep printing, or print once and end; then it is run again every `period`.

    `rows` are [this machine's time when the line arrived, watts].
    """

    def __init__(self, argv: list[str], period: float, timeout: float) -> None:
        self._argv, self._period, self._timeout = argv, period, timeout
        self.rows: list[list[float]] = []
        self._other_line = self._misread = ""
        self._failure = ""
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped, self._starting = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._keep_running, daemon=True)

    def __enter__(self) -> Self:
        self._started = time.monotonic()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._starting:
            self._stopped.set()
        if self._process and self._thread.is_alive():
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._thread.join(1)

    def check(self) -> None:
        """Raises ToolError if the command has failed or fallen silent."""
        failure = self._failure
        if self.rows and self._misread:  # leaving such lines out would bias the mean
            failure = f"printed {self._misread!r} among its readings"
        if (
            not failure
            and time.monotonic() - (self.rows[-1][0] if self.rows else self._started) > self._timeout
        ):
            failure = f"printed no reading for {self._timeout:g} s"
        if failure:
            said = f" Its last other line was {self._other_line!r}." if self._other_line else ""
            raise ToolError(f"The meter {failure}.{said} It should print one number of watts to a line.")

    def _keep_running(self) -> None:
        due = time.monotonic()
        while not self._failure and not self._stopped.wait(due - time.monotonic()):
            try:
                self._run_once()
            except OSError as error:
                self._failure = f"cannot be started ({error.strerror})"
            due = max(due + self._period, time.monotonic())

    def _run_once(self) -> None:
        # On a terminal a program prints each line at once; into a pipe it would hold them back.
        ours, theirs = pty.openpty()
        count = len(self.rows)
        with io.TextIOWrapper(io.BufferedReader(_Terminal(ours)), "utf-8-sig", "replace") as lines:
            with self._starting, open(theirs, "wb") as terminal:
                if self._stopped.is_set():
                    return
                self._process = process = subprocess.Popen(
                    self._argv,
                    stdin=subprocess.DEVNULL,
                    stdout=terminal,
                    stderr=terminal,
                    start_new_session=True,
                )
            for line in lines:
                self._take(line.strip())
        if process.wait():
            self._failure = f"exited with code {process.returncode}"
        elif len(self.rows) == count:
            self._failure = "ended without a reading"

    def _take(self, line: str) -> None:
        text = line.rstrip(",;").strip('"')
        if (reading := _READING.fullmatch(_DECIMAL_COMMA.sub(r"\1.", text))) and float(reading[1]) < 1e9:
            self.rows.append([time.monotonic(), float(reading[1]) * (1e-3 if reading[2] == "mW" else 1)])
        elif line:
            self._other_line = line[:200]
            self._misread = self._other_line if _LIKE_A_READING.fullmatch(text) else self._misread
