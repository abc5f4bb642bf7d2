"""A plan as a PyTorch module whose layers can be trained and written back."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor

from edgekit.compress.plan import Grid, Plan
from edgekit.compress.recover.operators import Operation, operation_for
from edgekit.graph.edit import store
from edgekit.graph.layers import Layer, layers_of
from edgekit.graph.nodes import ancestors, constant, describe, input_of, is_static, name_of, reads
from edgekit.runtime.errors import InputError


class Network(torch.nn.Module):
    """Gives the `wanted` values. The graph has its batch size baked in, so samples are mapped over."""

    def __init__(self, plan: Plan, wanted: Sequence[str], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.plan, self.wanted, self._dtype = plan, list(wanted), dtype
        known = ir.convenience.create_value_mapping(plan.model.graph)
        needed = set(ancestors([known[name] for name in wanted], set()))
        self._steps = [(node, _translate(node)) for node in plan.model.graph if node in needed]
        self._constants = {
            name_of(value): torch.tensor(array, device=device)
            for node in needed
            for value in reads(node)
            if (array := constant(value)) is not None
        }
        # A change is counted in units of each weight's own size, so that one learning rate fits every layer.
        self._units = {
            name: torch.tensor(unit, dtype=torch.float32, device=device)
            for layer in layers_of(plan.model)
            if layer.node in needed
            for name, unit in _units(layer).items()
        }
        self.changes = torch.nn.ParameterList(torch.zeros_like(self._constants[name]) for name in self._units)

    def forward(self, inputs: dict[str, Tensor]) -> list[Tensor]:
        constants = {name: self._cast(tensor) for name, tensor in (self._constants | self._trained()).items()}

        def one(feed: dict[str, Tensor]) -> list[Tensor]:
            values = constants | {
                name: x.to(self._dtype) if x.is_floating_point() else x for name, x in feed.items()
            }
            for node, operation in self._steps:
                results = operation(
                    *(values.get(name_of(value)) if value and value.name else None for value in node.inputs)
                )
                for value, result in zip(
                    node.outputs, results if isinstance(results, tuple) else [results], strict=False
                ):
                    values[name_of(value)] = _rounded(result, self.plan.grid(value))
            return [values[name] for name in self.wanted]

        outputs: list[Tensor] = torch.vmap(one)(inputs)
        return outputs

    def write_back(self) -> None:
        for name, tensor in self._trained().items():
            array, grid = tensor.detach().cpu().numpy(), self.plan.grids.get(name)
            store(self.plan.model.graph.initializers[name], array if grid is None else grid.snap(array))

    def _trained(self) -> dict[str, Tensor]:
        return {
            name: _rounded(self._constants[name] + unit * change, self.plan.grids.get(name))
            for (name, unit), change in zip(self._units.items(), self.changes, strict=True)
        }

    def _cast(self, tensor: Tensor) -> Tensor:
        # Weights with their channels last make every map so, which is the layout of the fast kernels.
        layout = torch.channels_last if tensor.ndim == 4 else torch.preserve_format
        return tensor.to(self._dtype, memory_format=layout) if tensor.is_floating_point() else tensor


def require_trainable(model: ir.Model) -> None:
    for node in model.graph:
        _translate(node)


def _translate(node: ir.Node) -> Operation:
    operation = operation_for(node) if all(map(is_static, [*reads(node), *node.outputs])) else None
    if operation is None:
        raise InputError(
            f"--recover cannot train through {describe(node)}. End the model before it, or leave "
            "--recover out."
        )
    return operation


def _units(layer: Layer) -> dict[str, np.ndarray]:
    size = np.sqrt(np.square(layer.filters).mean(axis=(2, 3), keepdims=True))
    weight = layer.to_weight(np.broadcast_to(size, layer.filters.shape))
    bias = np.asarray(np.sqrt(np.square(layer.bias).mean()))
    return {name_of(input_of(layer.node, 1)): weight, name_of(input_of(layer.node, 2)): bias}


def _rounded(tensor: Tensor, grid: Grid | None) -> Tensor:
    """Rounding that gradients pass straight through, as long as the value is within the grid."""
    if grid is None:
        return tensor
    scale = torch.tensor(grid.scale, device=tensor.device)
    steps = (tensor / scale).clamp(grid.low - grid.zero - 0.49, grid.high - grid.zero + 0.49)
    return (steps + (steps.round() - steps).detach()) * scale
