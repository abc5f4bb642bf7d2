"""How much each layer's quantization, by itself, disturbs a model's outputs."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from edgekit.compress.feeds import Feeds
from edgekit.compress.plan import Grid, Plan
from edgekit.compress.quantize.literal import round_to
from edgekit.data.threads import each_ahead
from edgekit.graph.edit import Builder, fresh_name, remove_dead
from edgekit.graph.layers import Layer, layers_of
from edgekit.graph.nodes import is_op, name_of, sole_consumer
from edgekit.graph.session import Session
from edgekit.metrics.fidelity import relative_noise
from edgekit.progress import track

_SAMPLES = 4
# Each layer costs a run of the whole model, so these two keep the ranking from growing with its square.
_MOST_RUNS = 192  # past this, neighbouring layers are rounded together and share their result
_WORK = 2**40  # multiply-adds; a heavy model gets fewer samples


def layer_damage(plan: Plan, teacher: ir.Model, feeds: Feeds, names: Collection[str]) -> dict[str, float]:
    """Relative output noise with one layer at a time rounded as in `plan`, and the rest as in `teacher`."""
    model = teacher.clone()
    rounded = {layer.name: layer for layer in layers_of(plan.model)}
    layers = [layer for layer in layers_of(model) if layer.name in names and layer.name in rounded]
    names = [layer.name for layer in layers]
    choice = ir.val(fresh_name(model.graph, "rounded_layer"), ir.DataType.INT64, [])
    model.graph.inputs.append(choice)
    runs = min(len(layers), _MOST_RUNS)
    groups = [index * runs // len(layers) for index in range(len(layers))]
    for group, layer in zip(groups, layers, strict=True):
        _make_switchable(
            layer, rounded[layer.name], plan, Builder(layer.node).op("Equal", choice, np.int64(group))
        )
    count = np.clip(_WORK // max(1, runs * sum(layer.macs for layer in rounded.values())), 1, _SAMPLES)
    session, samples = Session(model, threads=1, literal=True), list(feeds.subset(int(count)))

    def outputs(index: int) -> list[list[np.ndarray]]:
        return [session({**feed, name_of(choice): np.array(index, np.int64)}) for feed in samples]

    exact = outputs(-1)
    noises = each_ahead(lambda index: sum(relative_noise(exact, outputs(index))), range(runs))
    shares = np.array(list(track(noises, "Ranking layers", runs))) / np.bincount(np.array(groups, int))
    return {name: float(shares[group]) for name, group in zip(names, groups, strict=True)}


def _make_switchable(layer: Layer, rounded: Layer, plan: Plan, chosen: ir.Value) -> None:
    """Put an If in the layer's place, so that one session serves for every layer."""
    graph, node = layer.node.graph, layer.node
    assert graph is not None
    build, source = Builder(node), layer.input
    before = node.outputs[0]
    first = build.op("Identity", source)
    if rounded.name in plan.integer and (grid := plan.grid(rounded.input)) is not None:
        first = round_to(build, first, grid)
    last = build.op(node.op_type, first, rounded.weight, rounded.bias, **node.attributes)
    if (grid := _output_grid(plan, rounded)) is not None:
        last = round_to(build, last, grid)
    middle = len(build.made)
    plain = build.op(node.op_type, *node.inputs, **node.attributes)
    graph.remove(build.made)
    branches = {
        "then_branch": ir.Graph([], [last], nodes=build.made[:middle], name="rounded"),
        "else_branch": ir.Graph([], [plain], nodes=build.made[middle:], name="exact"),
    }
    switch = ir.node(
        "If", [chosen], branches, outputs=[ir.val(fresh_name(graph, "either"), before.dtype, before.shape)]
    )
    graph.insert_before(node, switch)
    before.replace_all_uses_with(switch.outputs[0], replace_graph_outputs=True)
    remove_dead(node)


def _output_grid(plan: Plan, layer: Layer) -> Grid | None:
    """The grid that an integer layer's result is rounded to, past a ReLU or Clip."""
    after = sole_consumer(layer.output)
    if is_op(after, "Relu", "Clip") and after.name in plan.integer:
        after = sole_consumer(after.outputs[0])
    return plan.grid(after.outputs[0]) if is_op(after, "Identity") else None
