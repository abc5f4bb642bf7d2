"""AMD's DPU: a quantized XIR file, compiled by Vitis AI's `vai_c_xir`."""

import json
import re
from pathlib import Path
from typing import Any

import onnx_ir as ir

from edgekit.backends import toolchain
from edgekit.backends.protocol import Backend, Build, Legality, Lowered
from edgekit.backends.vitis import compiler, shifts
from edgekit.backends.vitis.approximate import approximate
from edgekit.backends.vitis.arithmetic import simulated
from edgekit.backends.vitis.legalise import legalise
from edgekit.backends.vitis.limits import Limits
from edgekit.backends.vitis.ports import input_entries, outputs_and_tail
from edgekit.backends.vitis.program import Program
from edgekit.backends.vitis.xmodel import to_xmodel
from edgekit.compress.plan import Plan
from edgekit.config import validate
from edgekit.graph.rewrite import Rewrite
from edgekit.runtime.errors import InputError
from edgekit.target import Target


class Vitis(Backend):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.limits = validate(Limits, target.operators, f"[operators] of {target.name}")
        fingerprint = target.vendor.get("fingerprint", "")
        if not re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", fingerprint):
            raise InputError(
                f"fingerprint = {fingerprint!r} is not a DPU's. Under [target], set it to the number that "
                '`xdputil query` prints on the board, such as "0x101000056010407".'
            )
        self.fingerprint = int(fingerprint, 16)

    def legalise(self, model: ir.Model) -> Legality:
        return legalise(model, self.target.rules, self.limits)

    def approximate(self, model: ir.Model, host: frozenset[str]) -> list[Rewrite]:
        return approximate(model, host, self.limits.hard_sigmoids)

    def constrain(self, plan: Plan) -> None:
        shifts.constrain(plan)

    def simulate(self, plan: Plan) -> ir.Model:
        return simulated(plan)

    def lower(self, plan: Plan, processing: dict[str, Any], bundle: Path) -> Lowered:
        plan, folder = plan.copy(), bundle / "deploy"
        program = Program(plan)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / compiler.MODEL).write_bytes(to_xmodel(program))
        # A target's name would not do: it stands for another fingerprint in each Vitis AI release.
        (folder / compiler.ARCH).write_text(
            json.dumps({"fingerprint": hex(self.fingerprint)}) + "\n", "utf-8"
        )
        compiler.COMMAND.save(bundle)
        inputs = input_entries(program)
        outputs, tail = outputs_and_tail(plan, program, bundle)
        return Lowered(
            {"model": f"deploy/{compiler.MODEL}", "inputs": inputs, "outputs": outputs, "tail": tail}
        )

    def build(
        self,
        bundle: Path,
        deploy: dict[str, Any],
        *,
        run: bool = True,
        runner: toolchain.Runner | None = None,
    ) -> Build:
        runner = runner or toolchain.find_runner(compiler.TOOL, self.target.vendor)
        if not run or runner is None:
            place = "Vitis AI 3.0 or its container is"
            return Build(next_step=toolchain.next_step(compiler.TOOL, self.target.vendor, place, wanted=run))
        with toolchain.compiling(compiler.COMMAND, bundle, runner, compiler.explain) as (log, folder):
            compiler.check(log, folder, self.fingerprint)
        return Build(binary=f"deploy/{compiler.COMMAND.writes}")


BACKEND = Vitis
