"""What compression hands to a backend: a float graph, and the integer grids that its values lie on."""

import json
from dataclasses import astuple, dataclass, field, replace

import numpy as np
import onnx
import onnx_ir as ir

from edgekit.cache import Arrays, as_array
from edgekit.graph.edit import store
from edgekit.graph.layers import Layer
from edgekit.graph.nodes import constant, input_of, is_op, name_of, sole_consumer
from edgekit.graph.rewrite import Rewrite
from edgekit.target import Precision


@dataclass(frozen=True)
class Grid:
    """The numbers (q - zero) * scale, for whole q from low to high.

    Integers are signed: 8-bit activations span -128..127. `scale` is float32, and either a scalar or
    shaped to broadcast against a weight or bias with one value per output channel.
    """

    scale: np.ndarray
    zero: int
    low: int
    high: int

    @property
    def bits(self) -> int:
        return (self.high - self.low).bit_length()

    def integers(self, array: np.ndarray) -> np.ndarray:
        if self.bits > 8:  # float32 cannot hold every 32-bit integer
            array = array.astype(np.float64)
        whole = np.clip(np.rint(array / self.scale) + self.zero, self.low, self.high)
        return np.asarray(whole, np.int32 if self.bits > 8 else np.int8)

    def snap(self, array: np.ndarray) -> np.ndarray:
        return np.asarray((self.integers(array).astype(np.float32) - self.zero) * self.scale, np.float32)


@dataclass
class Plan:
    """`model` is standard float ONNX, and `grids` names the values that are integers on the target.

    A constant that has a grid is already rounded to it. A computed value that has one is the output of
    an Identity node, a "quantizer", which stands for the rounding. A layer computes in integers when
    it is in `integer`; otherwise a grid on its weight only says how the weight is stored.
    """

    model: ir.Model
    precision: Precision
    grids: dict[str, Grid] = field(default_factory=dict)
    integer: set[str] = field(default_factory=set)  # names of the nodes that compute in integers
    host: frozenset[str] = frozenset()  # names of the nodes that the accelerator leaves to the CPU
    peaks: dict[str, float] = field(default_factory=dict)  # on float16 targets; see quantize/peaks.py
    errors: dict[str, float] = field(default_factory=dict)  # each fitted layer's output SQNR, in dB
    approximations: list[Rewrite] = field(default_factory=list)

    def grid(self, value: ir.Value | None) -> Grid | None:
        return None if value is None else self.grids.get(value.name or "")

    def weight_grid(self, layer: Layer) -> Grid | None:
        return self.grid(input_of(layer.node, 1))

    def quantizers(self) -> list[tuple[ir.Node, Grid]]:
        return [
            (node, self.grids[name_of(node.outputs[0])])
            for node in self.model.graph
            if is_op(node, "Identity") and node.outputs[0].name in self.grids
        ]

    def is_clipped_sum(self, value: ir.Value) -> bool:
        """An integer layer sums exactly, so before a Relu or Clip only the peak that gets through counts.

        Equalising a channel that is seldom positive makes its negative side very large.
        """
        producer, reader = value.producer(), sole_consumer(value)
        return producer is not None and producer.name in self.integer and is_op(reader, "Relu", "Clip")

    def copy(self) -> Plan:
        """A plan that a backend may edit. Arrays are shared, as no pass writes into one."""
        return replace(self, model=self.model.clone(), grids=dict(self.grids), integer=set(self.integer))

    def to_arrays(self) -> Arrays:
        facts = {
            "precision": self.precision,
            "grids": {name: [grid.zero, grid.low, grid.high] for name, grid in self.grids.items()},
            "integer": sorted(self.integer),
            "host": sorted(self.host),
            "peaks": self.peaks,
            "errors": self.errors,
            "approximations": [astuple(rewrite) for rewrite in self.approximations],
        }
        scales = {f"scale{index}": grid.scale for index, grid in enumerate(self.grids.values())}
        # The weights stay arrays: through protobuf and back, each would be copied four times.
        model, weights = self.model.clone(), {}
        for index, value in enumerate(model.graph.initializers.values()):
            if (array := constant(value)) is not None and array.dtype == np.float32:
                weights[f"weight{index}"] = array
                store(value, np.zeros(0, np.float32))
        graph = as_array(ir.to_proto(model).SerializeToString())
        return {"model": graph, "facts": as_array(facts), **scales, **weights}

    @staticmethod
    def from_arrays(arrays: Arrays) -> Plan:
        facts = json.loads(arrays["facts"].tobytes())
        model = ir.from_proto(onnx.ModelProto.FromString(arrays["model"].tobytes()))
        for index, value in enumerate(model.graph.initializers.values()):
            if f"weight{index}" in arrays:
                store(value, arrays[f"weight{index}"])
        return Plan(
            model,
            facts["precision"],
            {name: Grid(arrays[f"scale{i}"], *ends) for i, (name, ends) in enumerate(facts["grids"].items())},
            set(facts["integer"]),
            frozenset(facts["host"]),
            peaks=facts["peaks"],
            errors=facts["errors"],
            approximations=[Rewrite(*fields) for fields in facts["approximations"]],
        )
