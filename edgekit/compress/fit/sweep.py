"""Running a network a few nodes at a time over many samples, so that no node runs twice on a sample."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edgekit.data.threads import each_ahead
from edgekit.graph.nodes import ancestors, is_static, name_of, reads, size_of
from edgekit.graph.session import Excerpt, Feed, Session


@dataclass(frozen=True)
class _Step:
    nodes: list[ir.Node]
    held: list[ir.Value]  # afterwards: what a later step reads or wants


class Sweep:
    """Stops at each list of `wanted` values in turn, holding for each sample only what is still needed.

    Nodes are read when they run, so a layer may be changed until a stop depends on it.
    """

    def __init__(self, graph: ir.Graph, wanted: Sequence[Sequence[ir.Value]]) -> None:
        self._steps = _schedule(graph, wanted)
        self._position = -1
        self._samples: list[dict[str, np.ndarray]] = []

    def __len__(self) -> int:
        return len(self._samples)

    def sample_bytes(self) -> np.ndarray:
        """What one sample holds at each stop."""
        return np.array(
            [sum(4 * size_of(value) for value in step.held if is_static(value)) for step in self._steps]
        )

    def advance(self) -> None:
        self._position += 1
        step = self._steps[self._position]
        for _ in self._run(step.nodes, self._samples):
            pass

    def admit(self, feeds: Iterable[Feed]) -> None:
        """Bring new samples up to the present stop, in one fused run each."""
        nodes = [node for step in self._steps[: self._position + 1] for node in step.nodes]
        self._samples += self._run(nodes, map(dict, feeds))

    def keep(self, count: int) -> None:
        del self._samples[count:]

    def arrays(self, value: ir.Value) -> list[np.ndarray]:
        return [sample[name_of(value)] for sample in self._samples]

    def _run(
        self, nodes: list[ir.Node], samples: Iterable[dict[str, np.ndarray]]
    ) -> Iterable[dict[str, np.ndarray]]:
        held, own = self._steps[self._position].held, set(nodes)
        outputs, names = [value for value in held if value.producer() in own], {value.name for value in held}
        session = (
            Session(Excerpt(nodes, outputs), threads=1, literal=True, arena=False)
            if outputs and samples
            else None
        )

        def run(sample: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            if session is not None:
                sample.update(zip(map(name_of, outputs), session(sample), strict=True))
            for name in sample.keys() - names:
                del sample[name]
            return sample

        return each_ahead(run, samples)


def sample_counts(sample_bytes: np.ndarray, available: int, memory: int) -> np.ndarray:
    """How many samples each stop gets within `memory`.

    Large maps come first and give many patches a sample, so few samples start and more join as the maps
    shrink. The counts rise and then fall, since a sample that has left cannot come back without a rerun.
    """
    counts = np.clip(memory // np.maximum(sample_bytes, 1), min(2, available), available)
    peak = int(len(counts) - 1 - counts[::-1].argmax())
    counts[: peak + 1] = np.minimum.accumulate(counts[peak::-1])[::-1]
    counts[peak:] = np.minimum.accumulate(counts[peak:])
    for index in range(1, peak + 1):  # each joining builds the network so far, so wait for a real gain
        if counts[index] < min(2 * counts[index - 1], counts[peak]):
            counts[index] = counts[index - 1]
    return np.asarray(counts)


def _schedule(graph: ir.Graph, wanted: Sequence[Sequence[ir.Value]]) -> list[_Step]:
    order = {node: index for index, node in enumerate(graph)}
    scheduled: set[ir.Node] = set()
    batches = [sorted(ancestors(values, scheduled), key=order.__getitem__) for values in wanted]
    last_needed: dict[ir.Value, int] = {}
    for index, (nodes, values) in enumerate(zip(batches, wanted, strict=True)):
        last_needed.update({value: index - 1 for node in nodes for value in reads(node)})
        last_needed.update(dict.fromkeys(values, index))
    steps, held = [], list(graph.inputs)
    for index, nodes in enumerate(batches):
        made = [value for node in nodes for value in node.outputs]
        held = [value for value in [*held, *made] if last_needed.get(value, -1) >= index]
        steps.append(_Step(nodes, held))
    return steps
