"""From a legal float graph to a plan: calibrate, equalise, place quantizers, put weights on grids."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import onnx_ir as ir

from edgekit.cache import cached
from edgekit.compress.calibrate import Sketch
from edgekit.compress.feeds import Feeds
from edgekit.compress.plan import Plan
from edgekit.compress.quantize.equalise import equalise
from edgekit.compress.quantize.measure import measure
from edgekit.compress.quantize.peaks import find_peaks
from edgekit.compress.quantize.place import place_quantizers
from edgekit.compress.quantize.regions import FLOAT, Regions, choose_regions
from edgekit.compress.quantize.rescale import add_rescaling, worth_rescaling
from edgekit.compress.quantize.scaling import Scaling
from edgekit.compress.quantize.sensitivity import Sensitivity
from edgekit.compress.quantize.speed import faster_in_integers
from edgekit.compress.quantize.weights import Weights
from edgekit.graph.layers import layers_of
from edgekit.graph.load import model_digest
from edgekit.graph.nodes import name_of
from edgekit.graph.rewrite import Rewrite
from edgekit.target import Precision, Target

Effort = Literal["fast", "full"]


@dataclass
class Quantizer:
    """Calibrates once, then makes a plan for any set of lifted layers."""

    model: ir.Model
    feeds: Feeds
    target: Target
    precision: Precision
    effort: Effort = "full"
    host: frozenset[str] = frozenset()  # nodes off the accelerator
    float_only: frozenset[str] = frozenset()  # layers that the target cannot quantize
    approximate: Callable[[ir.Model], list[Rewrite]] = lambda model: []
    constrain: Callable[[Plan], None] = lambda plan: None

    @property
    def ladder(self) -> list[int]:
        """The widths that layers can be lifted to, in order."""
        if self.precision in ("fp32", "fp16"):
            return []
        return [8] * (self.precision != "int8") + [FLOAT] * self.target.quantization.float_layers

    def plan(self, lifted: Mapping[str, int]) -> Plan:
        if self.precision in ("fp32", "fp16"):
            plan = Plan(self.model.clone(), self.precision, host=self.host)
        elif self.effort == "fast":
            plan = self._quantize(lifted, "fast")[0]
        else:
            key = [self._digest, self.feeds.key, self.target.model_dump(mode="json"), self.precision, lifted]
            plan = Plan.from_arrays(
                cached("plan", key, lambda: self._quantize(lifted, "full")[0].to_arrays())
            )
        if self.target.float_type == "float16" and self.precision != "fp32":
            plan.peaks = find_peaks(plan, self.feeds)
        return plan

    def damage(self, lifted: Mapping[str, int], bits: int) -> dict[str, float]:
        """The output noise that comes from each layer which has fewer than `bits`."""
        from edgekit.compress.quantize.damage import layer_damage

        plan, teacher, regions = self._quantize(lifted, "fast")
        names = [name for name, own in regions.weight_bits.items() if own < bits]
        known = {layer.name for layer in layers_of(self.model)}
        return layer_damage(plan, teacher, self.feeds, [name for name in names if name in known])

    @cached_property
    def _digest(self) -> str:
        return model_digest(self.model)

    @cached_property
    def _sketches(self) -> dict[str, Sketch]:
        return measure(self.model, self.feeds, self.target.quantization, {})

    def _regions(self, model: ir.Model, lifted: Mapping[str, int]) -> Regions:
        return choose_regions(
            model, self.target.quantization, self.precision, self.host | self.float_only, lifted
        )

    def _quantize(self, lifted: Mapping[str, int], effort: Effort) -> tuple[Plan, ir.Model, Regions]:
        """The plan, the equalised float model that it stands for, and its regions."""
        rules, teacher, sketches = self.target.quantization, self.model.clone(), dict(self._sketches)
        regions = self._regions(teacher, lifted)
        uneven = worth_rescaling(teacher, sketches, regions, rules)
        if rules.only_where_faster:
            regions.integer = faster_in_integers(teacher, regions.integer, self.target, set(uneven))
        add_rescaling(teacher, uneven, sketches, regions, rules)
        equalise(teacher, sketches, regions, rules)
        student = teacher.clone()
        if approximations := self.approximate(student):
            regions = self._regions(student, lifted)
            sketches = measure(student, self.feeds.subset(32), rules, sketches)
        plan = Plan(
            student, self.precision, integer=regions.integer, host=self.host, approximations=approximations
        )
        if not approximations:
            plan.peaks = {name: float(sketch.magnitude.max()) for name, sketch in sketches.items()}
        inputs = {layer.name: sketches[name_of(layer.input)] for layer in layers_of(student)}
        place_quantizers(plan, regions, rules, Sensitivity(Scaling(student, sketches)))
        weights = Weights(plan, regions.weight_bits, rules)
        if effort == "fast" or rules.scales == "power-of-two":  # shift limits tie weight grids to the others
            weights.round_to_nearest(inputs)
        if effort == "full":
            self.constrain(plan)
            weights.fit(teacher, self.feeds)
        self.constrain(plan)
        return plan, teacher, regions
