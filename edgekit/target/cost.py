"""The `[cost]` table: what the latency estimate knows about a target. `benchmarks/cost` fits it."""

from typing import Any, NamedTuple

from pydantic import Field, NonNegativeFloat, model_validator

from edgekit.target.table import Table


class LayerSize(NamedTuple):
    """A Conv, ConvTranspose or Gemm by its dimensions alone, so that other widths can be priced."""

    inputs: int  # channels, over all groups
    outputs: int
    groups: int
    kernel_height: int
    kernel_width: int
    rows: int  # of the positions at which the kernel is applied
    columns: int  # of the same, times the batch
    input_area: int  # elements in each input channel, times the batch
    output_area: int


def _up(count: int, block: int) -> int:
    return -(-count // block) * block


class Rates(Table):
    """What one kind of arithmetic takes: a launch, plus padded multiply-adds, plus memory traffic."""

    block: int = Field(1, ge=1)  # channels are padded to a multiple of this
    row_block: int = Field(1, ge=1)  # and the rows of an output to a multiple of this
    packs_thin_inputs: bool = True  # a thin layer is padded over a whole kernel row, not over each tap
    launch_us: NonNegativeFloat = 0  # for each node that is neither free nor fused
    mac_ps: float = Field(gt=0)
    depthwise_ps: NonNegativeFloat = 0  # for each multiply-add of a depthwise layer
    ragged_mac_ps: NonNegativeFloat = 0  # more for each, where channels do not fill their blocks
    ragged_depthwise_ps: NonNegativeFloat = 0
    # Where the input channels are no multiple of `gather_block`, each tap of a kernel is copied first.
    gather_block: int = Field(1, ge=1)
    gather_tap_ns: NonNegativeFloat = 0
    gather_element_ns: NonNegativeFloat = 0
    activation_ns: NonNegativeFloat = 0  # for each element that a node reads or writes
    weight_ns: NonNegativeFloat = 0
    operator_ns: dict[str, NonNegativeFloat] = {}  # by operator, in place of activation_ns
    free: tuple[str, ...] = ()  # operators that move no data here
    fused: dict[str, tuple[str, ...]] = {}  # by operator, those that it does at no cost right after itself

    def layer_ms(self, size: LayerSize, op: str = "Conv") -> float:
        weights = size.outputs * (size.inputs // size.groups) * size.kernel_height * size.kernel_width
        moved = size.inputs * size.input_area + size.outputs * size.output_area
        positions = _up(size.rows, self.row_block) * size.columns
        nanoseconds = positions * self._position_ns(size) + weights * self.weight_ns
        return self.moving_ms(op, moved) + nanoseconds * 1e-6

    def moving_ms(self, op: str, elements: int) -> float:
        return self.launch_us * 1e-3 + elements * self.operator_ns.get(op, self.activation_ns) * 1e-6

    def _position_ns(self, size: LayerSize) -> float:
        """Applying the kernel once, for all output channels."""
        taps, block = size.kernel_height * size.kernel_width, self.block
        deep, wide = size.inputs // size.groups, size.outputs // size.groups
        if size.groups == size.inputs > 1:
            ps = self.depthwise_ps + self.ragged_depthwise_ps * bool(size.inputs % block)
            return _up(size.outputs, block) * taps * ps * 1e-3
        if self.packs_thin_inputs and deep < block:
            depth = size.kernel_height * _up(size.kernel_width * deep, block)
        else:
            depth = taps * _up(deep, block)
        ps = self.mac_ps + self.ragged_mac_ps * bool(deep % block or wide % block)
        gathered = taps if taps > 1 and deep % self.gather_block else 0
        gathering = gathered * (self.gather_tap_ns + deep * self.gather_element_ns)
        return size.groups * (_up(wide, block) * depth * ps * 1e-3 + gathering)


class Cost(Rates):
    """The rates in the target's float type, or in its only arithmetic. `integer` lists those that differ."""

    basis: str = "the profile's [cost] table"  # what the rates rest on; shown beside every estimate
    frame_ms: NonNegativeFloat = 0  # once for each run
    conversion_ns: NonNegativeFloat = 0  # for each element that passes between float and integer nodes
    fp32_factor: float = Field(1, ge=1)  # how much longer --precision fp32 takes than the rates say
    integer: Rates

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(own := data.get("integer", {}), dict):
            return {**data, "integer": {key: data[key] for key in Rates.model_fields if key in data} | own}
        return data

    def rates(self, integer: bool) -> Rates:
        return self.integer if integer else self
