"""NVIDIA Jetson: ONNX for TensorRT's parser. The engine is built on the board that will run it."""

from pathlib import Path
from typing import Any

import onnx_ir as ir

from edgekit.backends.half import HALF_MAX, overflowing, round_to_half
from edgekit.backends.parsers import deploy_table, legalise_for, spell_for
from edgekit.backends.protocol import Backend, Build, Legality, Lowered
from edgekit.backends.storage import allow_packing, save, store_as_integers
from edgekit.backends.tensorrt.limits import Limits
from edgekit.backends.tensorrt.quantizers import write_q_dq, write_rounding
from edgekit.backends.toolchain import Runner
from edgekit.compress.plan import Plan
from edgekit.config import validate
from edgekit.graph.layers import layers_of
from edgekit.graph.nodes import name_of, reads
from edgekit.runtime.errors import InputError
from edgekit.target import Target

# Frames in the field reach further than those of the calibration set.
PIN_ABOVE = HALF_MAX / 2


class TensorRt(Backend):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.limits = validate(Limits, target.operators, f"[operators] of {target.name}")
        rules = target.quantization
        if rules.placement != "weights" and (rules.placement, rules.symmetric, rules.bias) != (
            "layers",
            True,
            "float",
        ):
            raise InputError(
                f"{target.name}: TensorRT takes no zero point and no integer bias. Under [quantization], set "
                'placement = "layers", symmetric = true and bias = "float".'
            )

    def legalise(self, model: ir.Model) -> Legality:
        legality = legalise_for(self.limits, model, self.target, self.limits.beyond)
        # No one axis of such a weight runs over the output channels.
        grouped = [layer.name for layer in layers_of(model) if layer.transposed and layer.groups > 1]
        legality.float_only = frozenset(grouped)
        return legality

    def simulate(self, plan: Plan) -> ir.Model:
        plan = plan.copy()
        allow_packing(plan)
        halves = self._in_half(plan)
        write_rounding(plan)
        round_to_half(plan, halves)
        store_as_integers(plan)
        return plan.model

    def lower(self, plan: Plan, processing: dict[str, Any], bundle: Path) -> Lowered:
        """The file is float32, as old parsers misread a float16 Clip bound. The builder goes to FP16."""
        plan, pinned = plan.copy(), self._pinned(plan)
        write_q_dq(plan)
        argmax = spell_for(self.limits, plan.model, processing)
        save(plan.model, bundle / "deploy/model.onnx")
        options = {
            "fp16": self._uses_half(plan),
            "int8": bool(plan.integer),
            "fp32_nodes": [_boundary(node) for node in plan.model.graph if node.name in pinned],
            "workspace_mb": self.limits.workspace_mb,
        }
        notes = [
            f"'{name}' reaches {peak:.3g}, near or past float16's {HALF_MAX:.0f}, so it is pinned to FP32."
            for name, peak in pinned.items()
        ]
        return Lowered({**deploy_table(plan.model, argmax), "options": options}, notes)

    def build(
        self, bundle: Path, deploy: dict[str, Any], *, run: bool = True, runner: Runner | None = None
    ) -> Build:
        return Build(
            next_step="The Jetson builds its engine when it first loads the bundle. Next, run: "
            "edgekit bench BUNDLE --device ssh://JETSON",
            on_board=True,
        )

    def _uses_half(self, plan: Plan) -> bool:
        return plan.precision != "fp32" and self.target.float_type == "float16"

    def _pinned(self, plan: Plan) -> dict[str, float]:
        """An integer layer sums in int32 and scales in float32, so only what reads its output needs a pin."""
        found = overflowing(plan, PIN_ABOVE) if self._uses_half(plan) else {}
        skipped = plan.integer | {node.name for node, _ in plan.quantizers()}
        return {name: peak for name, peak in found.items() if name not in skipped}

    def _in_half(self, plan: Plan) -> set[str]:
        if not self._uses_half(plan):
            return set()
        exempt = {*plan.integer, *self._pinned(plan), *(node.name for node, _ in plan.quantizers())}
        return {name_of(node) for node in plan.model.graph} - exempt


def _boundary(node: ir.Node) -> dict[str, Any]:
    """The parser may make several layers of a node, and names only tensors reliably."""
    return {
        "name": node.name,
        "inputs": [value.name for value in reads(node) if value.const_value is None],
        "outputs": [value.name for value in node.outputs if value.name],
    }


BACKEND = TensorRt
