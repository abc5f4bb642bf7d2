"""Putting each layer's weights on a grid: to the nearest step, or by the layerwise fit."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from edgekit.compress.feeds import Feeds
from edgekit.compress.fit.walk import Visit, walk
from edgekit.compress.plan import Grid, Plan
from edgekit.compress.quantize.calibrate import Sketch
from edgekit.compress.quantize.grids import bias_grid, weight_grid, weight_limits
from edgekit.compress.quantize.literal import literal_model
from edgekit.graph.layers import Layer, layers_of
from edgekit.graph.nodes import input_of, name_of
from edgekit.target.quantization import Quantization

import os

MAX_COLUMNS = int(
    os.environ.get("MC", 4608)
)  # a wider layer is fitted a stretch of columns at a time, so that H stays small


class Weights:
    """The layers of a plan that get a weight grid, with their float weights kept to start from."""

    def __init__(self, plan: Plan, bits: Mapping[str, int], rules: Quantization) -> None:
        self.plan, self.bits, self.rules = plan, bits, rules
        self.layers = {layer.name: layer for layer in layers_of(plan.model) if layer.name in bits}
        self._float = {name: (layer.filters, layer.bias) for name, layer in self.layers.items()}

    def round_to_nearest(self, inputs: Mapping[str, Sketch]) -> None:
        """Round each weight by itself, and take the shift in its layer's mean output out of the bias."""
        for name, layer in self.layers.items():
            (filters, bias), sketch = self._float[name], inputs[name]
            grid = self._choose_grid(layer, filters, sketch.variance.reshape(layer.groups, 1, -1, 1))
            rounded = layer.to_filters(grid.snap(layer.to_weight(filters)))
            self._assign(
                layer, rounded, bias + layer.response(filters - rounded, sketch.rows.mean(axis=0)), grid
            )

    def fit(self, teacher: ir.Model, feeds: Feeds) -> None:
        """Refit and round layer by layer. A weight that already has a grid keeps it."""
        for visit in walk(literal_model(self.plan), teacher, feeds, self.layers):
            layer = self.layers[visit.layer.name]
            self._fit_layer(layer, visit)
            visit.layer.assign(layer.filters, layer.bias)

    def _fit_layer(self, layer: Layer, visit: Visit) -> None:
        from edgekit.compress.fit.solve import System  # SciPy is slow to import, and only needed here

        filters, bias = self._float[layer.name]
        groups, outputs = filters.shape[:2]
        weights = filters.reshape(groups, outputs, -1).swapaxes(1, 2).copy()
        inputs = visit.inputs
        targets = inputs @ weights + bias.reshape(groups, 1, -1) if visit.targets is None else visit.targets
        input_mean, target_mean = inputs.mean(axis=1, keepdims=True), targets.mean(axis=1, keepdims=True)
        inputs -= input_mean
        targets, grid = targets - target_mean, self.plan.weight_grid(layer)
        residual = targets - inputs @ weights
        for start in range(0, weights.shape[1], MAX_COLUMNS):
            own = slice(start, start + MAX_COLUMNS)
            system, before = System(inputs[..., own]), weights[:, own].copy()
            if not os.environ.get("NOREFIT"):
                weights[:, own] += system.refit(residual)
            if grid is None:
                energy = np.einsum("gnk,gnk->gk", inputs, inputs).reshape(groups, 1, *filters.shape[2:])
                grid = self._choose_grid(layer, weights.swapaxes(1, 2).reshape(filters.shape), energy)
            step = grid.scale.reshape(groups, 1, -1) if grid.scale.ndim else grid.scale
            weights[:, own] = system.round(weights[:, own] / step, grid.low, grid.high) * step
            if own.stop < weights.shape[1]:
                residual -= inputs[..., own] @ (weights[:, own] - before)
        assert grid is not None
        bias = (target_mean - input_mean @ weights).reshape(-1)
        self._assign(layer, weights.swapaxes(1, 2).reshape(filters.shape), bias, grid)
        some = slice(None, None, -(-inputs.shape[1] // 512))
        noise = np.square(inputs[:, some] @ weights - targets[:, some], dtype=np.float64).sum()
        signal = np.square(targets[:, some], dtype=np.float64).sum()
        self.plan.errors[layer.name] = float(10 * np.log10((signal + 1e-30) / (noise + 1e-30)))

    def _source(self, layer: Layer) -> Grid | None:
        return self.plan.grid(layer.input) if layer.name in self.plan.integer else None

    def _choose_grid(self, layer: Layer, filters: np.ndarray, energy: np.ndarray) -> Grid:
        limits = weight_limits(layer, self.bits[layer.name], self.rules, layer.name in self.plan.integer)
        energy = (energy / max(energy.mean(), 1e-30) + 1e-3).astype(np.float32)
        return weight_grid(layer, filters, energy, limits, self.rules, self._source(layer))

    def _assign(self, layer: Layer, filters: np.ndarray, bias: np.ndarray, grid: Grid) -> None:
        source = self._source(layer)
        for_bias = None if source is None else bias_grid(bias, source, grid, self.rules)
        layer.assign(filters, bias if for_bias is None else for_bias.snap(bias))
        self.plan.grids[name_of(input_of(layer.node, 1))] = grid
        if for_bias is not None:
            self.plan.grids[name_of(input_of(layer.node, 2))] = for_bias
