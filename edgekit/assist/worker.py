"""The process that runs an aid for `edgekit bench`. Like its base, it loads NumPy on first use."""

from typing import TYPE_CHECKING

from edgekit.runtime.board import worker
from edgekit.runtime.board.wire import Message, unpack

if TYPE_CHECKING:
    from edgekit.runtime.board.timing import Loop


class AidWorker(worker.Worker):
    def _on_observation(self, message: Message, payload: bytes) -> worker.Reply:
        from edgekit.assist.timing import from_wire

        self._inputs.append(from_wire(message["camera"], unpack(payload)))
        return {}, b""

    def _on_aid(self, message: Message, _: bytes) -> worker.Reply:
        from edgekit.assist.catalog import aid_class
        from edgekit.assist.timing import LOOPED, AidStream

        settings = {**message["settings"], **LOOPED}
        aid = aid_class(message["name"])(self._loaded, settings, roles=message["roles"])
        self._aid = AidStream(aid, self._inputs, message["rate"], self._channel.send)
        return {}, b""

    def _single_stream(self) -> "Loop":
        return self._aid


def main() -> None:
    worker.main(AidWorker)
