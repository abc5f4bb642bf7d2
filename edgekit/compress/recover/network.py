"""A plan as a PyTorch module whose layers can be trained and written back."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor

from edgekit.compress.plan import Grid, Plan
from edgekit.compress.prune.groups import ELEMENTWISE, NORMALISATIONS
from edgekit.compress.recover.operators import Operation, Resident, operation_for
from edgekit.graph.channels import is_spatial
from edgekit.graph.edit import store
from edgekit.graph.layers import Layer, as_layer, layers_of
from edgekit.graph.nodes import (
    ancestors,
    constant,
    describe,
    input_of,
    is_op,
    is_static,
    name_of,
    reads,
    shape_of,
)
from edgekit.runtime.errors import InputError


class Network(torch.nn.Module):
    """Gives the `wanted` values for several feeds at once, which are joined along the first axis."""

    def __init__(
        self,
        plan: Plan,
        wanted: Sequence[str],
        device: torch.device,
        dtype: torch.dtype,
        paces: Mapping[str, float],
    ) -> None:
        """`paces` names the layers to train, each with its share of the learning rate."""
        super().__init__()
        self.plan, self.wanted, self._dtype = plan, list(wanted), dtype
        known = ir.convenience.create_value_mapping(plan.model.graph)
        needed = set(ancestors([known[name] for name in wanted], set()))
        self._steps = [(node, _translate(node)) for node in plan.model.graph if node in needed]
        self._constants = {
            name_of(value): _channels_last(torch.tensor(array, device=device))
            for node in needed
            for value in reads(node)
            if (array := constant(value)) is not None
        }
        # A change is counted in units of each weight's own size, so that one learning rate fits every layer.
        self._units = {
            name: _channels_last(torch.tensor(unit * paces[layer.name], dtype=torch.float32, device=device))
            for layer in layers_of(plan.model)
            if layer.node in needed and layer.name in paces
            for name, unit in _units(layer).items()
        }
        self._rounders = {name: _rounder(grid) for name, grid in plan.grids.items()}
        self._fixed = {name: self._cast(x) for name, x in self._constants.items() if name not in self._units}
        self.changes = torch.nn.ParameterList(torch.zeros_like(self._constants[name]) for name in self._units)

    def forward(self, inputs: dict[str, Tensor]) -> list[Tensor]:
        values = self._fixed | {name: self._cast(x) for name, x in (self._trained() | inputs).items()}
        for node, operation in self._steps:
            results = operation(
                *(values.get(name_of(value)) if value and value.name else None for value in node.inputs)
            )
            for value, result in zip(
                node.outputs, results if isinstance(results, tuple) else [results], strict=False
            ):
                values[name_of(value)] = self._rounded(name_of(value), result)
        return [values[name] for name in self.wanted]

    def write_back(self) -> None:
        for name, tensor in self._trained().items():
            array, grid = tensor.detach().cpu().contiguous().numpy(), self.plan.grids.get(name)
            store(self.plan.model.graph.initializers[name], array if grid is None else grid.snap(array))

    def _trained(self) -> dict[str, Tensor]:
        return {
            name: self._rounded(name, self._constants[name].addcmul(unit, change))
            for (name, unit), change in zip(self._units.items(), self.changes, strict=True)
        }

    def _rounded(self, name: str, tensor: Tensor) -> Tensor:
        return self._rounders[name](tensor) if name in self._rounders else tensor

    def _cast(self, tensor: Tensor) -> Tensor:
        return _channels_last(tensor.to(self._dtype)) if tensor.is_floating_point() else tensor


def _channels_last(tensor: Tensor) -> Tensor:
    """Weights laid out so make every map so, which is the layout of the fast kernels."""
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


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
    return operation if _minds_no_batch(node) else _mapped(node, operation)


def _minds_no_batch(node: ir.Node) -> bool:
    """Whether the node treats a longer first axis as more samples. That keeps the fast memory layout."""
    if as_layer(node) or is_spatial(node):
        return True
    computed = [value for value in [*reads(node), *node.outputs] if value.const_value is None]
    return (
        is_op(node, *ELEMENTWISE, *NORMALISATIONS, "Identity", "GlobalAveragePool", "Concat")
        and len({(len(shape_of(value)), *shape_of(value)[:1]) for value in computed}) == 1
        and len(shape_of(computed[0])) == 4
        and all(
            node.op_type != "Concat" and math.prod(shape_of(value)[:-3]) == 1
            for value in reads(node)
            if value not in computed
        )
    )


def _mapped(node: ir.Node, operation: Operation) -> Operation:
    """The graph has its batch size baked in, so this runs feed by feed."""
    shapes = [shape_of(v) if v and v.name and v.const_value is None else None for v in node.inputs]
    each = torch.vmap(operation, in_dims=tuple(None if shape is None else 0 for shape in shapes))

    def run(*inputs: Tensor) -> tuple[Tensor, ...]:
        results = each(*(x if s is None else x.reshape(-1, *s) for x, s in zip(inputs, shapes, strict=True)))
        return tuple(
            x.reshape(-1, *x.shape[2:]) for x in (results if isinstance(results, tuple) else [results])
        )

    return run


def _units(layer: Layer) -> dict[str, np.ndarray]:
    size = np.sqrt(np.square(layer.filters).mean(axis=(2, 3), keepdims=True))
    weight = layer.to_weight(np.broadcast_to(size, layer.filters.shape))
    bias = np.asarray(np.sqrt(np.square(layer.bias).mean()))
    return {name_of(input_of(layer.node, 1)): weight, name_of(input_of(layer.node, 2)): bias}


def _rounder(grid: Grid) -> Callable[[Tensor], Tensor]:
    """Rounding that gradients pass straight through, as long as the value is within the grid."""
    scale = Resident(torch.tensor(grid.scale))

    def rounded(tensor: Tensor) -> Tensor:
        steps = (tensor / scale.like(tensor)).clamp(grid.low - grid.zero - 0.49, grid.high - grid.zero + 0.49)
        return (steps + (steps.round() - steps).detach()) * scale.like(tensor)

    return rounded
