"""The noise that each of many changes to a model causes at its outputs."""

from collections.abc import Callable, Sequence

import onnx_ir as ir

from edgekit.compress.feeds import Feeds
from edgekit.compress.fit.sweep import Sweep
from edgekit.compress.prune.repair import downstream
from edgekit.data.threads import each_ahead
from edgekit.graph.nodes import name_of, reads
from edgekit.graph.session import Excerpt, Session
from edgekit.metrics.fidelity import relative_noise
from edgekit.progress import track


def output_noises(
    model: ir.Model, starts: Sequence[set[str]], trial: Callable[[int], ir.Model], feeds: Feeds
) -> list[float]:
    """`trial(n)` is a copy of the model that differs in the layers `starts[n]`. Only what follows runs."""
    samples, noises = list(feeds), [0.0] * len(starts)
    exact = list(map(Session(model), samples))
    tails = {index: tail for index, names in enumerate(starts) if (tail := downstream(model, names))}
    order = sorted(tails, key=lambda index: -len(tails[index]))
    sources = [_sources(tails[index]) for index in order]
    sweep = Sweep(model.graph, sources)
    for index, values in track(list(zip(order, sources, strict=True)), "Weighing channels"):
        sweep.advance()
        if not len(sweep):
            sweep.admit(samples)
        changed = trial(index)
        nodes = downstream(changed, starts[index])
        places = [at for at, value in enumerate(changed.graph.outputs) if value.producer() in nodes]
        session = Session(Excerpt(nodes, [changed.graph.outputs[at] for at in places]), threads=1)
        names = list(map(name_of, values))
        held = (
            dict(zip(names, arrays, strict=True)) for arrays in zip(*map(sweep.arrays, values), strict=True)
        )
        wanted = ([outputs[at] for at in places] for outputs in exact)
        noises[index] = sum(relative_noise(wanted, each_ahead(session, held)))
    return noises


def _sources(nodes: list[ir.Node]) -> list[ir.Value]:
    """The computed values that the nodes read from outside."""
    own = set(nodes)
    values = (value for node in nodes for value in reads(node))
    return list(dict.fromkeys(v for v in values if v.const_value is None and v.producer() not in own))
