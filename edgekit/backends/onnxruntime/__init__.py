"""ONNX Runtime on a CPU. There is no vendor step: the deployed model is what runs."""

from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import onnx_ir as ir

from edgekit.backends.folding import as_class_map_step, final_enlargement, fold_argmax, fold_input
from edgekit.backends.onnxruntime.qdq import write_qdq
from edgekit.backends.parsers import deploy_table
from edgekit.backends.protocol import Backend, Build, Legality, Lowered
from edgekit.backends.rules import apply_in_order
from edgekit.backends.storage import save
from edgekit.backends.toolchain import Runner
from edgekit.compress.plan import Plan
from edgekit.target import Target

_ARGMAX_CLASSES = 32  # with more, the runtime's own argmax is quicker than ONNX Runtime's


class OnnxRuntime(Backend):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._simulated: WeakKeyDictionary[ir.Graph, ir.Model] = WeakKeyDictionary()  # by their plan's graph

    def legalise(self, model: ir.Model) -> Legality:
        return Legality(apply_in_order(model, self.target.rules))

    def simulate(self, plan: Plan) -> ir.Model:
        if plan.model.graph not in self._simulated:
            self._simulated[plan.model.graph] = write_qdq(plan.copy())
        return self._simulated[plan.model.graph]

    def lower(self, plan: Plan, processing: dict[str, Any], bundle: Path) -> Lowered:
        model = self.simulate(plan).clone()
        pixels = fold_input(model, processing["image"])
        if enlargement := final_enlargement(model, processing):
            tail = [as_class_map_step(model, enlargement)]
            deploy = {**deploy_table(model, argmax=True), "tail": tail}
        else:
            deploy = deploy_table(model, fold_argmax(model, processing, ir.DataType.UINT8, _ARGMAX_CLASSES))
        if pixels:
            deploy["inputs"][0]["feed"] = "pixels"
        save(model, bundle / deploy["model"], short_names=True)
        return Lowered(deploy)

    def build(
        self, bundle: Path, deploy: dict[str, Any], *, run: bool = True, runner: Runner | None = None
    ) -> Build:
        return Build(binary=deploy["model"])


BACKEND = OnnxRuntime
