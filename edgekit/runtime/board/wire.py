"""Messages between host, supervisor and worker: a line of JSON, then `size` bytes of payload."""

import io
import json
import threading
from typing import IO, Any, Dict, Tuple

from edgekit.runtime.errors import EdgekitError, Exit

Message = Dict[str, Any]

HEARTBEAT_S = 0.5


class Channel:
    """One thread may receive while any number send."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer = reader, writer
        self._lock = threading.Lock()

    def send(self, kind: str, payload: bytes = b"", **fields: Any) -> None:
        self.forward(dict(fields, kind=kind), payload)

    def forward(self, message: Message, payload: bytes) -> None:
        header = json.dumps(dict(message, size=len(payload))).encode() + b"\n"
        with self._lock:
            self._writer.write(header)
            self._writer.write(payload)
            self._writer.flush()

    def send_error(self, error: BaseException) -> None:
        if isinstance(error, EdgekitError):
            self.send("error", text=str(error), code=int(error.exit_code))
        else:
            text = str(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
            self.send("error", text=text, code=int(Exit.TOOL_FAILED))

    def receive(self) -> Tuple[Message, bytes]:
        """Raises EOFError once the other side has gone."""
        line = self._reader.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        message = json.loads(line)
        payload = self._reader.read(message["size"])
        if len(payload) < message["size"]:
            raise EOFError
        return message, payload


def pack(arrays: Dict[str, Any]) -> bytes:
    import numpy as np  # the supervisor only relays payloads, and works without NumPy

    stream = io.BytesIO()
    stream.write(json.dumps(list(arrays)).encode() + b"\n")
    for array in arrays.values():
        np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def unpack(payload: bytes) -> Dict[str, Any]:
    import numpy as np

    stream = io.BytesIO(payload)
    return {name: np.load(stream, allow_pickle=False) for name in json.loads(stream.readline())}
