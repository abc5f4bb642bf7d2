"""The process that runs the model, one request at a time. A vendor's library may abort it at any moment."""

import contextlib
import ctypes
import importlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Dict, List, Tuple, Type

from edgekit.runtime import machine
from edgekit.runtime.board.wire import Channel, Message, pack, unpack

if TYPE_CHECKING:
    from edgekit.runtime.board.timing import Loop, Stream
    from edgekit.runtime.model import Model

Reply = Tuple[Message, bytes]

_SIGNAL_ON_PARENT_DEATH = 1


class Worker:
    """NumPy and OpenCV load on first use, since a machine that only compiles may lack them."""

    def __init__(self, channel: Channel, scratch: Path) -> None:
        self._channel, self._scratch = channel, scratch
        self._models = contextlib.ExitStack()
        self._inputs: List[Any] = []
        self._loaded: List[Model] = []  # requests go to the last
        self._pipeline: List[Model] = []

    def serve(self) -> None:
        with self._models, contextlib.suppress(EOFError):
            for message, payload in iter(self._channel.receive, None):
                if message["kind"] == "quit":
                    return
                try:
                    fields, content = getattr(self, "_on_" + message["kind"])(message, payload)
                    self._channel.send("done", content, **fields)
                except Exception as error:
                    self._channel.send_error(error)

    def _on_modules(self, message: Message, _: bytes) -> Reply:
        versions, missing = {}, {}
        for name in message["names"]:
            try:
                versions[name] = _version(name)
            except Exception as error:
                missing[name] = str(error)
        return {"versions": versions, "missing": missing}, b""

    def _on_plan(self, message: Message, _: bytes) -> Reply:
        from edgekit.runtime.bundle import Bundle
        from edgekit.runtime.engines import tensorrt

        plan = tensorrt.plan_for(Bundle(message["folder"]))
        return {"built_for": tensorrt.built_for()}, plan if message["fetch"] else b""

    def _on_tool(self, message: Message, _: bytes) -> Reply:
        """Run a vendor's compiler in a copy of a folder. The payload holds the files that it wrote."""
        folder = self._scratch / "tool"
        shutil.rmtree(str(folder), ignore_errors=True)
        shutil.copytree(message["folder"], str(folder))
        before = _stamps(folder)
        try:
            done = subprocess.run(
                message["argv"], cwd=str(folder), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        except FileNotFoundError:
            return {"found": False}, b""
        written = [name for name, stamp in _stamps(folder).items() if before.get(name) != stamp]
        contents = [(folder / name).read_bytes() for name in written]
        reply = {"found": True, "code": done.returncode, "log": done.stdout.decode(errors="replace")}
        return dict(reply, files=list(zip(written, map(len, contents)))), b"".join(contents)

    def _on_load(self, message: Message, _: bytes) -> Reply:
        from edgekit.runtime.model import Model

        self._model = self._models.enter_context(Model(message["folder"], message["threads"]))
        self._loaded.append(self._model)
        return {"details": self._model.engine.details}, b""

    def _on_add_stream(self, message: Message, _: bytes) -> Reply:
        """One more copy of the model for the pipelined phase. The copies share the cores."""
        from edgekit.runtime.board.timing import Stream
        from edgekit.runtime.model import Model

        threads = max(1, (message["threads"] or machine.usable_cores()) // message["streams"])
        self._pipeline.append(self._models.enter_context(Model(self._model.bundle, threads)))
        Stream(self._pipeline[-1], self._inputs, 0, lambda rows: None).step()  # the first frame allocates
        return {}, b""

    def _on_infer(self, _: Message, payload: bytes) -> Reply:
        return {}, pack(self._model.infer(unpack(payload)))

    def _on_predict(self, _: Message, payload: bytes) -> Reply:
        prediction = self._model.predict(unpack(payload)[""], scoring=True)
        return {"type": type(prediction).__name__}, pack(prediction._asdict())

    def _on_input(self, _: Message, payload: bytes) -> Reply:
        """Keep a frame, which comes under the empty name, or ready tensors for the timing loops."""
        arrays = unpack(payload)
        self._inputs.append(arrays[""] if "" in arrays else self._model.laid_out(arrays))
        return {}, b""

    def _on_measure(self, message: Message, _: bytes) -> Reply:
        from edgekit.runtime.board import timing

        mode, seconds, stream = message["mode"], message["seconds"], self._single_stream()
        if mode == "warm_up":
            return {"steady": timing.warm_up(stream, seconds)}, b""
        if mode == "camera":
            return {"offered": timing.at_camera_rate(stream, seconds, message["rate"])}, b""
        if mode == "pipelined":
            timing.pipelined([self._stream(model, n) for n, model in enumerate(self._pipeline)], seconds)
        else:
            timing.back_to_back(stream, seconds)
        return {}, b""

    def _single_stream(self) -> "Loop":
        return self._stream(self._model)

    def _stream(self, model: "Model", number: int = 0) -> "Stream":
        from edgekit.runtime.board.timing import Stream

        return Stream(model, self._inputs, number, lambda rows: self._channel.send("frames", rows))


def _version(name: str) -> str:
    if name == "libcudart":
        from edgekit.runtime.engines.cuda import load_cudart

        load_cudart()
        return "present"
    return str(getattr(importlib.import_module(name), "__version__", "present"))


def _stamps(folder: Path) -> Dict[str, int]:
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.stat().st_mtime_ns for path in files}


def main(kind: Type[Worker] = Worker) -> None:
    if sys.platform == "linux":  # even a supervisor that is killed outright leaves no worker
        ctypes.CDLL(None).prctl(_SIGNAL_ON_PARENT_DEATH, int(signal.SIGKILL))
    # Vendor libraries print on stdout, so the messages move to descriptors of their own.
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.chdir(sys.argv[2])
    kind(channel, Path(sys.argv[2])).serve()
