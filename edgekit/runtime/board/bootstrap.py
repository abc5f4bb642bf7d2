"""The first code that a board runs. It arrives on stdin, and fetches the runtime if the board lacks it.

It can import nothing of edgekit before that, so it speaks the messages of `wire` by hand.
"""

import hashlib
import json
import os
import signal
import sys
from typing import Any, Dict

GREETING = b"edgekit-board\n"


def _say(**message: Any) -> None:
    sys.stdout.buffer.write(json.dumps(dict(message, size=0)).encode() + b"\n")
    sys.stdout.buffer.flush()


def _fetch_runtime(folder: str, digest: str) -> str:
    path = os.path.join(folder, "runtime", digest[:16] + ".zip")
    if os.path.exists(path):
        with open(path, "rb") as file:
            if hashlib.sha256(file.read()).hexdigest() == digest:
                os.utime(path)
                return path
    _say(kind="need-runtime")
    content = sys.stdin.buffer.read(json.loads(sys.stdin.buffer.readline().decode())["size"])
    partial = "{}.{}".format(path, os.getpid())
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(partial, "wb") as output:
            output.write(content)
        os.replace(partial, path)
    finally:
        if os.path.exists(partial):
            os.unlink(partial)
    return path


def _start(options: Dict[str, Any]) -> None:
    signal.alarm(int(options["timeout"]) + 1)  # ends this process if the link dies before the watchdog runs
    sys.stdout.buffer.write(b"\n" + GREETING)  # the host skips whatever the login scripts printed
    if sys.version_info < (3, 6):
        _say(kind="error", code=1, text="Its Python is older than 3.6. Name another with `?python=PATH`.")
        return
    options["dir"] = os.path.abspath(os.path.expanduser(options["dir"]))
    try:
        code = options.get("code") or _fetch_runtime(options["dir"], options["runtime"])
        sys.path.insert(0, code)
        from edgekit.runtime.board.supervisor import Supervisor

        supervisor = Supervisor(dict(options, code=code))
    except OSError as error:
        remedy = "Free some space, or choose another disk with `?dir=PATH` after the device's address."
        _say(kind="error", code=1, text="The board cannot write its files ({}). {}".format(error, remedy))
        return
    signal.alarm(0)
    supervisor.serve()


if __name__ == "__main__":
    _start(json.loads(sys.stdin.buffer.readline().decode()))
