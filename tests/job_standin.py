"""A job for the tests: it shouts a file, or ends in the way that the request asks for."""

import os
import signal
import time
from pathlib import Path

from edgekit import InputError
from edgekit.jobs import serve


def work(request, find, output):
    if request.get("end") == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if request.get("end") == "refuse":
        raise InputError(f"{find(request['file'])} is bad")
    if request.get("end") == "hang":
        Path(request["file"]).write_text(str(output.parent))
        time.sleep(60)
    output.mkdir()
    (output / "loud").write_text(find(request["file"]).read_text().upper())
    (output / "read_from").write_text(str(find(request["file"])))


if __name__ == "__main__":
    serve(work)
