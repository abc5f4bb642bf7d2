"""The `[quantization]` table: the integer arithmetic that a target has."""

from typing import Literal

from pydantic import Field

from edgekit.target.table import Table


class Quantization(Table):
    # "layers": only the inputs of Conv and Gemm are integers, with floats in between.
    # "tensors": integers flow from operator to operator. "weights": only the stored weights are integers.
    placement: Literal["layers", "tensors", "weights"]
    scales: Literal["any", "power-of-two"] = "any"
    ties: Literal["even", "up"] = "even"  # where an activation halfway between two steps goes
    symmetric: bool = False  # activations have no zero point
    per_channel: tuple[str, ...] = ("Conv", "ConvTranspose", "Gemm")  # other layers get one weight scale
    weight_limit: int = Field(127, ge=7, le=127)  # largest weight of a layer that sums over channels
    bias: Literal["int32", "int8", "float"] = "int32"
    min_input_channels: int = 1  # a thinner layer runs in float
    float_layers: bool = True  # whether a layer can be lifted to float
    integer_ops: tuple[str, ...] = ("Conv", "ConvTranspose", "Gemm")
    # Activations that an operator applies before it rounds, by operator.
    fused: dict[str, tuple[str, ...]] = {}
    quantize_skips: bool = False  # with "layers": also the shortcut into a residual Add
    # An operator is added to equalise across an activation where that removes this much relative noise.
    rescale_gain: float = 1e-4
    only_where_faster: bool = False  # the cost model decides, node by node, between integers and floats
