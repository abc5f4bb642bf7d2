"""Huawei Ascend: ONNX in ATC's dialect, compiled by `atc` to an .om file."""

from pathlib import Path
from typing import Any

import onnx_ir as ir

from edgekit.backends import toolchain
from edgekit.backends.ascend import aipp, arithmetic, atc
from edgekit.backends.ascend.form import write_integer_layer
from edgekit.backends.ascend.limits import Limits, can_quantize
from edgekit.backends.ascend.validate import faults_of
from edgekit.backends.parsers import deploy_table, legalise_for, spell_for
from edgekit.backends.protocol import Backend, Build, Legality, Lowered
from edgekit.backends.storage import save
from edgekit.compress.plan import Plan
from edgekit.config import validate
from edgekit.graph.layers import layers_of
from edgekit.runtime.errors import InputError
from edgekit.target import Target


class Ascend(Backend):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.limits = validate(Limits, target.operators, f"[operators] of {target.name}")
        if not target.vendor.get("soc_version"):
            raise InputError(
                f'{target.name} names no chip. Set soc_version = "Ascend310", or the like, under [vendor].'
            )

    def legalise(self, model: ir.Model) -> Legality:
        legality = legalise_for(self.limits, model, self.target, self.limits.beyond)
        legality.float_only = frozenset(layer.name for layer in layers_of(model) if not can_quantize(layer))
        return legality

    def constrain(self, plan: Plan) -> None:
        arithmetic.fit_scales_to_half(plan)

    def simulate(self, plan: Plan) -> ir.Model:
        arithmetic.require_half_range(plan)
        return arithmetic.simulated(plan)

    def lower(self, plan: Plan, processing: dict[str, Any], bundle: Path) -> Lowered:
        arithmetic.require_half_range(plan)
        plan = plan.copy()
        layers = arithmetic.take_integer_layers(plan)
        argmax = spell_for(self.limits, plan.model, processing)
        for layer in layers:
            write_integer_layer(layer)
        path = bundle / "deploy" / atc.MODEL
        save(plan.model, path)
        if faults := faults_of(ir.load(path), self.limits):
            raise InputError(
                f"ATC would not read this model rightly: {'; '.join(faults)}. Use --precision fp16."
            )
        lowered = Lowered(deploy_table(plan.model, argmax))
        if image := processing.get("image"):
            self._feed_pixels(lowered, image, bundle)
        self._command(lowered.deploy).save(bundle)
        return lowered

    def build(
        self,
        bundle: Path,
        deploy: dict[str, Any],
        *,
        run: bool = True,
        runner: toolchain.Runner | None = None,
    ) -> Build:
        runner = runner or toolchain.find_runner(atc.TOOL, self.target.vendor)
        if not run or runner is None:
            place = "CANN's set_env.sh is sourced"
            return Build(next_step=toolchain.next_step(atc.TOOL, self.target.vendor, place, wanted=run))
        with toolchain.compiling(self._command(deploy), bundle, runner, atc.explain) as (log, folder):
            if atc.FAILURE in log:
                raise toolchain.failure("atc exited 0 but reported a failure", atc.explain(log, folder), log)
        return Build(binary=f"deploy/{atc.BINARY}")

    def _command(self, deploy: dict[str, Any]) -> toolchain.Command:
        return atc.command(deploy, self.target.vendor["soc_version"])

    def _feed_pixels(self, lowered: Lowered, image: dict[str, Any], bundle: Path) -> None:
        entry, *others = lowered.deploy["inputs"]
        if obstacle := "the model has several inputs" if others else aipp.obstacle(image):
            lowered.notes.append(f"The host normalises each frame, not the chip's AIPP: {obstacle}.")
            return
        (bundle / "deploy" / atc.AIPP).write_text(aipp.configuration(image), encoding="utf-8")
        entry.update(feed="pixels", dtype="uint8", shape=[entry["shape"][axis] for axis in (0, 2, 3, 1)])


BACKEND = Ascend
