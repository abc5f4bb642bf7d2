"""From a legal float graph to a plan: calibrate, equalise, place quantizers, put weights on grids."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import onnx_ir as ir

from edgekit.compress.fit.walk import Feeds
from edgekit.compress.plan import Plan
from edgekit.compress.quantize.calibrate import Sketch, calibrate, channels_of
from edgekit.compress.quantize.equalise import equalise
from edgekit.compress.quantize.place import place_quantizers
from edgekit.compress.quantize.regions import GATES, Regions, choose_regions, fused_activation
from edgekit.compress.quantize.rescale import active_range, add_rescaling, gated_product
from edgekit.compress.quantize.scaling import Scaling
from edgekit.compress.quantize.sensitivity import Sensitivity
from edgekit.compress.quantize.weights import Weights
from edgekit.graph.channels import rearranges
from edgekit.graph.layers import as_layer, layers_of
from edgekit.graph.nodes import clip_bounds, is_float, is_op, name_of, size_of
from edgekit.graph.rewrite import Rewrite
from edgekit.target import Precision
from edgekit.target.quantization import Quantization

Effort = Literal["fast", "full"]


@dataclass
class Quantizer:
    """Calibrates once, then makes a plan for any set of lifted layers."""

    model: ir.Model
    feeds: Feeds
    rules: Quantization
    precision: Precision
    excluded: frozenset[str] = frozenset()  # nodes that stay in float
    approximate: Callable[[ir.Model], list[Rewrite]] = lambda model: []
    constrain: Callable[[Plan], None] = lambda plan: None
    approximations: list[Rewrite] = field(default_factory=list, init=False)

    @cached_property
    def sketches(self) -> dict[str, Sketch]:
        return _measure(self.model, self.feeds, self.rules, {})

    def regions(self, model: ir.Model, lifted: Mapping[str, int]) -> Regions:
        return choose_regions(model, self.rules, self.precision, self.excluded, lifted)

    def plan(self, effort: Effort, lifted: Mapping[str, int]) -> Plan:
        teacher, sketches = self.model.clone(), dict(self.sketches)
        regions = self.regions(teacher, lifted)
        if self.rules.placement != "weights":
            add_rescaling(teacher, sketches, regions, self.rules)
        equalise(teacher, sketches, regions, self.rules)
        student = teacher.clone()
        self.approximations = self.approximate(student)
        if self.approximations:
            regions = self.regions(student, lifted)
            sketches = _measure(student, self.feeds.subset(32), self.rules, sketches)
        sensitivity = Sensitivity(Scaling(student, sketches))
        plan = Plan(student, self.precision, integer=regions.integer)
        inputs = {layer.name: sketches[name_of(layer.input)] for layer in layers_of(student)}
        place_quantizers(plan, regions, self.rules, sensitivity)
        weights = Weights(plan, regions.weight_bits, self.rules)
        if effort == "fast" or self.rules.scales == "power-of-two":
            weights.round_to_nearest(inputs)
            self.constrain(plan)
        if effort == "full":
            weights.fit(teacher, self.feeds)
            self.constrain(plan)
        return plan


def _measure(
    model: ir.Model, feeds: Feeds, rules: Quantization, known: Mapping[str, Sketch]
) -> dict[str, Sketch]:
    """Sketches of every value that some plan may need, beyond those `known`."""
    values = [*model.graph.inputs, *(value for node in model.graph for value in node.outputs)]
    values = [value for value in values if is_float(value) and size_of(value) and value.name not in known]
    fixed = {
        name_of(value): Sketch.of(np.linspace(0, 1, 8), channels_of(value))
        for value in values
        if _is_gate_output(value)
    }
    values = [value for value in values if value.name not in fixed and _is_needed(value, rules)]
    measured = calibrate(model, [name_of(value) for value in values], feeds, len(feeds))
    return {
        **known,
        **fixed,
        **{name_of(value): measured[name_of(value)].clipped(*_seen_range(value)) for value in values},
    }


def _is_gate_output(value: ir.Value) -> bool:
    return is_op(value.producer(), *GATES) and not any(map(as_layer, value.consumers()))


def _is_needed(value: ir.Value, rules: Quantization) -> bool:
    producer, consumers = value.producer(), value.consumers()
    if any(map(as_layer, consumers)) or is_op(producer, "Clip"):
        return True
    if rules.placement != "tensors":
        return rules.quantize_skips and any(is_op(node, "Add") for node in consumers)
    return producer is None or not (rearranges(producer) or fused_activation(producer, rules))


def _seen_range(value: ir.Value) -> tuple[float, float]:
    """The part of a value's range that the activation after it tells apart."""
    consumers = value.consumers()
    gate = next((node for node in consumers if is_op(node, *GATES)), None)
    if value.is_graph_output():
        return -np.inf, np.inf
    if gate is not None and len(consumers) == 1:
        return active_range(gate)
    if gate is not None and set(consumers) == {gate, gated_product(gate)}:
        return active_range(gate)[0], np.inf
    return (len(consumers) == 1 and clip_bounds(consumers[0])) or (-np.inf, np.inf)
