"""The chip's integer layers: their numbers, and standard ONNX that computes what the chip does with them."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from edgekit.backends.half import HALF_MAX, SMALLEST_NORMAL_HALF, overflowing, round_to_half, rounded, to_half
from edgekit.backends.storage import allow_packing, store_as_integers
from edgekit.compress.plan import Grid, Plan
from edgekit.graph.edit import Builder, redirect, store, tidy
from edgekit.graph.layers import Layer, layers_of
from edgekit.graph.nodes import along_channels, describe, input_of, name_of, shape_of
from edgekit.runtime.errors import InputError


@dataclass(frozen=True)
class IntegerLayer:
    """y = multiplier * (op(q - zero, weight) + bias), with q on `grid` and whole weights and biases."""

    layer: Layer
    grid: Grid
    weight_grid: Grid

    @property
    def scale(self) -> float:
        """What AscendQuant multiplies by."""
        return float(np.float32(1 / self.grid.scale.item()))

    @property
    def multiplier(self) -> np.ndarray:
        """One for each output channel, or one for all."""
        return np.asarray(self.weight_grid.scale.reshape(-1) * self.grid.scale.item(), np.float32)

    @property
    def weight(self) -> np.ndarray:
        return self.weight_grid.integers(self.layer.weight)

    @property
    def bias(self) -> np.ndarray:
        whole = np.rint(self.layer.bias.astype(np.float64) / self.multiplier)
        if np.abs(whole).max() >= 2**31:
            raise InputError(
                f"The bias of {describe(self.layer.node)} does not fit 32 bits. Use --precision fp16."
            )
        return np.asarray(whole, np.int32)

    def clipped(self, build: Builder, value: ir.Value) -> ir.Value:
        """AscendQuant saturates at 8 bits only, so a narrower grid needs a Clip before it."""
        if self.grid.bits == 8:
            return value
        ends = to_half((np.array([self.grid.low, self.grid.high]) - self.grid.zero) / self.scale)
        return build.op("Clip", value, *ends)


def take_integer_layers(plan: Plan) -> list[IntegerLayer]:
    """The integer layers of a plan. Its quantizers are removed, as each layer now stands for its own."""
    found = []
    for layer in layers_of(plan.model):
        if layer.name in plan.integer:
            grid, weight_grid = plan.grid(layer.input), plan.weight_grid(layer)
            assert grid is not None and weight_grid is not None
            found.append(IntegerLayer(layer, grid, weight_grid))
    for quantizer, _ in plan.quantizers():
        Builder(quantizer).replace(input_of(quantizer))
    return found


def fit_scales_to_half(plan: Plan) -> None:
    """AscendQuant holds 1 / scale in float16, so a tensor that is all but zero gets a coarser grid."""
    for quantizer, grid in plan.quantizers():
        if (growth := 1 / (HALF_MAX * grid.scale.item())) <= 1:
            continue
        readers = [reader for reader in quantizer.outputs[0].consumers() if reader.name in plan.integer]
        for value in [quantizer.outputs[0], *(input_of(reader, 2) for reader in readers)]:
            if (old := plan.grid(value)) is not None:
                plan.grids[name_of(value)] = replace(old, scale=np.asarray(old.scale * growth, np.float32))


def require_half_range(plan: Plan) -> None:
    if found := overflowing(plan):
        node = next(node for node in plan.model.graph if node.name in found)
        raise InputError(
            f"{describe(node)} reaches {found[name_of(node)]:.3g}, but the chip computes in float16, "
            f"which ends at {HALF_MAX:.0f}. Scale its input down in the model, or check `mean` and `std` "
            "under [input]."
        )


def simulated(plan: Plan) -> ir.Model:
    plan = plan.copy()
    allow_packing(plan)
    layers = take_integer_layers(plan)
    for integer in layers:
        integer.layer.node.replace_input_with(
            0, integer.clipped(Builder(integer.layer.node), integer.layer.input)
        )
    floats = {name_of(node) for node in plan.model.graph} - plan.integer
    shared: dict[tuple[ir.Value, float, int], ir.Value] = {}
    for integer in layers:
        key = (integer.layer.input, integer.scale, integer.grid.zero)
        if key not in shared:
            shared[key] = _quantized(integer)
        integer.layer.node.replace_input_with(0, shared[key])
        _compute_in_integers(plan, integer)
    round_to_half(plan, floats)
    tidy(plan.model)
    store_as_integers(plan)
    return plan.model


def _quantized(integer: IntegerLayer) -> ir.Value:
    """q - zero, so that padding is zero. The product and the sum are each rounded to float16."""
    build, zero = Builder(integer.layer.node), float(integer.grid.zero)
    source = integer.layer.input
    if source.is_graph_input():
        source = rounded(build, source)
    value = rounded(build, build.op("Mul", source, to_half(integer.scale)))
    if zero:
        value = rounded(build, build.op("Add", value, zero))
    # A DequantizeLinear here would invite ONNX Runtime to fuse the layer into its own integer kernels.
    whole = build.op("Cast", build.op("QuantizeLinear", value, 1.0, np.int8(0)), to=ir.DataType.FLOAT)
    return build.op("Sub", whole, zero) if zero else whole


def _compute_in_integers(plan: Plan, integer: IntegerLayer) -> None:
    """Whole numbers in float32 add exactly up to 2^24, on any CPU."""
    layer, multiplier = integer.layer, integer.multiplier
    weight, bias = input_of(layer.node, 1), input_of(layer.node, 2)
    store(bias, integer.bias.astype(np.float32))
    store(weight, integer.weight.astype(np.float32))
    plan.grids[name_of(weight)] = replace(integer.weight_grid, scale=np.ones((), np.float32))
    # ATC applies the root of a tiny multiplier twice, which keeps its precision.
    held = np.where(multiplier < SMALLEST_NORMAL_HALF, to_half(np.sqrt(multiplier)) ** 2, to_half(multiplier))
    build, total = Builder(layer.node, after=True), layer.output
    # With the constant first, ONNX Runtime does not fold it into the weights, which would round the sums.
    product = build.op("Mul", along_channels(held, len(shape_of(total))), total)
    redirect(total, rounded(build, product), keep=[product.producer()])
