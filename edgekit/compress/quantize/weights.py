"""Putting each layer's weights on a grid: to the nearest step, or by the layerwise fit."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from edgekit.compress.calibrate import Sketch
from edgekit.compress.feeds import Feeds
from edgekit.compress.fit.problem import Problem
from edgekit.compress.fit.solve import System
from edgekit.compress.fit.walk import Depth, Visit, walk
from edgekit.compress.plan import Grid, Plan
from edgekit.compress.quantize.grids import bias_grid, weight_grid, weight_limits
from edgekit.compress.quantize.literal import literal_model
from edgekit.graph.layers import Layer, layers_of
from edgekit.graph.nodes import input_of, name_of
from edgekit.target.quantization import Quantization

# At 8 bits the errors are small, and more data gains nothing. At 4 bits it does.
_DEPTH_8 = Depth(samples=96, patches=4096, patches_per_column=0, columns=576)
_DEPTH_4 = Depth(samples=256, patches=8192, patches_per_column=6, columns=2304)
_SEARCH_WORK = 2**32  # multiply-adds that a layer may spend on trying scales
_MOST_SCALES = 24
_SPREAD = 1.08  # passing errors on spreads the weights, so they want a wider grid than plain rounding does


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
        depth = _DEPTH_8 if self.plan.precision == "int8" else _DEPTH_4
        for visit in walk(
            literal_model(self.plan, self.rules.ties == "up"),
            teacher,
            feeds.augmented(depth.samples),
            self.layers,
            depth,
        ):
            layer = self.layers[visit.layer.name]
            self._fit_layer(layer, visit, depth.columns)
            visit.layer.assign(layer.filters, layer.bias)
            del visit  # or its patches would still be held while the next are drawn

    def _fit_layer(self, layer: Layer, visit: Visit, most_columns: int) -> None:
        filters, bias = self._float[layer.name]
        problem, grid = Problem(visit, filters, bias), self.plan.weight_grid(layer)
        for system, own in problem.stretches(most_columns):
            weights = problem.weights[:, own]
            weights += system.refit(problem.residual)
            shares = np.ones(1, np.float32)
            if grid is None:
                grid = self._choose_grid(
                    layer, problem.filters, problem.energy if self.bits[layer.name] < 8 else 1.0
                )
                grid = replace(grid, scale=grid.scale * np.float32(_SPREAD if grid.bits <= 4 else 1))
                if weights.size == filters.size and grid.scale.ndim:
                    shares = _scale_shares(weights.shape, grid.bits)
            last, source = own.stop >= problem.weights.shape[1], self._source(layer)
            coarse = (
                source and self.rules.bias == "int8" and bias_grid(problem.bias, source, grid, self.rules)
            )
            if last and coarse:
                system = problem.hold_bias(coarse.snap(problem.bias), own)
            grid = _round(system, weights, grid, shares)
        assert grid is not None
        self._assign(layer, problem.filters, problem.bias, grid)
        self.plan.errors[layer.name] = problem.sqnr()

    def _source(self, layer: Layer) -> Grid | None:
        return self.plan.grid(layer.input) if layer.name in self.plan.integer else None

    def _choose_grid(self, layer: Layer, filters: np.ndarray, energy: np.ndarray | float) -> Grid:
        limits = weight_limits(layer, self.bits[layer.name], self.rules, layer.name in self.plan.integer)
        relative = np.asarray(energy / max(np.mean(energy), 1e-30) + 1e-3, np.float32)
        return weight_grid(layer, filters, relative, limits, self.rules, self._source(layer))

    def _assign(self, layer: Layer, filters: np.ndarray, bias: np.ndarray, grid: Grid) -> None:
        source = self._source(layer)
        for_bias = None if source is None else bias_grid(bias, source, grid, self.rules)
        layer.assign(filters, bias if for_bias is None else for_bias.snap(bias))
        self.plan.grids[name_of(input_of(layer.node, 1))] = grid
        if for_bias is not None:
            self.plan.grids[name_of(input_of(layer.node, 2))] = for_bias


def _scale_shares(shape: tuple[int, ...], bits: int) -> np.ndarray:
    """Other scales worth trying. The fewer weights a filter has, the more one lucky scale can gain."""
    groups, columns, outputs = shape
    count = int(np.clip(_SEARCH_WORK // (groups * columns**2 * outputs), 1, _MOST_SCALES))
    if count < 3 or (bits > 4 and columns > 32):
        return np.ones(1, np.float32)
    reach = 0.3 if count > 8 else 0.12
    return np.linspace(1 - reach if bits <= 4 else 1, 1 + reach, count, dtype=np.float32)


def _round(system: System, weights: np.ndarray, grid: Grid, shares: np.ndarray) -> Grid:
    """Round `weights` in place, each output on the best of its scale's `shares`."""
    groups, columns, outputs = weights.shape
    scales = (grid.scale.reshape(groups, 1, 1, -1) if grid.scale.ndim else grid.scale) * shares.reshape(
        1, 1, -1, 1
    )
    steps = weights[:, :, None] / scales
    whole, error = system.round(steps.reshape(groups, columns, -1), grid.low, grid.high)
    if len(shares) == 1:
        weights[:] = whole * scales[:, 0]
        return grid
    best = (error.reshape(groups, 1, -1, outputs) * scales**2).argmin(axis=2, keepdims=True)
    weights[:] = np.take_along_axis(whole.reshape(steps.shape) * scales, best, axis=2)[:, :, 0]
    return replace(grid, scale=np.take_along_axis(scales, best, axis=2).reshape(grid.scale.shape))
