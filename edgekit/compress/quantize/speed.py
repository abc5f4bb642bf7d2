"""Where integers are faster than floats, by the target's cost model: a minimum cut through the graph."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from edgekit.compress.quantize.regions import fused_activation
from edgekit.compress.quantize.rescale import gated_product
from edgekit.graph.cost import conversion_ms, estimate, node_ms
from edgekit.graph.nodes import input_of, is_float, name_of, shape_of, size_of
from edgekit.target import Target
from edgekit.target.cost import LayerSize

_MARGIN = 1.1  # integers cost accuracy and the estimate is rough, so a tie goes to float
# The rates are for one thread. Small integer kernels spread over threads worse than float ones do, so a
# modest gain that is scattered over many of them turns into a loss.
_CLEAR_GAIN, _GAIN_PER_NODE_MS = 1.4, 0.012
_INTEGER, _FLOAT = 0, 1  # the two sides of the cut
_UNITS = 2**29  # of the whole graph's cost, as the solver counts in int32


def faster_in_integers(
    model: ir.Model, able: set[str], target: Target, rescaled: Collection[ir.Value]
) -> set[str]:
    """The nodes among `able` that make the estimated time least.

    An edge from a to b is paid when a is in integers and b in float. `rescaled` values need one more
    depthwise layer when they are integers.
    """
    place = _places(model, able, target)
    edges: list[tuple[int, int, float]] = []
    for node in model.graph:
        if place[node] != _FLOAT:
            extra = sum(_rescaling_ms(value, target) for value in node.outputs if value in rescaled)
            edges.append((_INTEGER, place[node], node_ms(node, target, False)))
            edges.append((place[node], _FLOAT, _MARGIN * (node_ms(node, target, True) + extra)))
    count = len(model.graph) + 2
    for value in filter(
        is_float, [*model.graph.inputs, *(out for node in model.graph for out in node.outputs)]
    ):
        ends = {place.get(node, _FLOAT) for node in [value.producer(), *value.consumers()]}
        ends |= {_FLOAT} if value.is_graph_output() else set()
        if len(ends) > 1:  # one conversion serves every reader, so the cut passes a single edge
            edges += [(end, count, np.inf) for end in ends] + [(count + 1, end, np.inf) for end in ends]
            edges.append((count, count + 1, conversion_ms(value, target)))
            count += 2
    chosen = _source_side(edges, count)
    integer = {name_of(node) for node in model.graph if place[node] in chosen}
    before, after = (estimate(model, target, "int8", names).total_ms for names in ((), integer))
    return (
        integer
        if before > _CLEAR_GAIN * after or before - after > _GAIN_PER_NODE_MS * len(integer)
        else set()
    )


def _places(model: ir.Model, able: set[str], target: Target) -> dict[ir.Node | None, int]:
    """A vertex for each node. A layer shares one with its activation, which must be of its kind."""
    place: dict[ir.Node | None, int] = {}
    for index, node in enumerate(model.graph, start=2):
        if node.name not in able:
            place[node] = _FLOAT
            continue
        place.setdefault(node, index)
        if (product := gated_product(node)) is not None:
            before = place.get(input_of(node).producer(), _FLOAT)
            place[node] = place[product] = index if before == _FLOAT else before
        elif (fused := fused_activation(node, target.quantization)) is not None:
            place[fused] = place[node]
    return place


def _rescaling_ms(value: ir.Value, target: Target) -> float:
    channels = shape_of(value)[1]
    area = size_of(value) // channels
    return target.cost.rates(True).layer_ms(
        LayerSize(channels, channels, channels, 1, 1, 1, area, area, area)
    )


def _source_side(edges: list[tuple[int, int, float]], count: int) -> set[int]:
    from scipy.sparse import csgraph, csr_array

    if not edges:
        return set()
    tails, heads, costs = map(np.array, zip(*edges, strict=True))
    total = costs[np.isfinite(costs)].sum() + 1e-12
    amounts = np.rint(np.minimum(costs / total, 2) * _UNITS).astype(np.int32)
    capacity = csr_array((amounts, (tails.astype(np.int32), heads.astype(np.int32))), shape=(count, count))
    spare = capacity - csgraph.maximum_flow(capacity, _INTEGER, _FLOAT).flow
    return set(csgraph.breadth_first_order(spare > 0, _INTEGER, return_predecessors=False).tolist())
