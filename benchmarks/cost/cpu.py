"""Fit the `cpu` profile's rates to generated chains of layers on this machine; score it on real networks.

    python -m benchmarks.cost.cpu [--write] [MODEL.onnx ...]

ONNX Runtime runs on one thread, and the clock is that thread's CPU time, so other work disturbs it little.
"""

import functools
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.cost.fitting import column, fit, write_rates
from benchmarks.cost.networks import Net, width
from edgekit.backends import backend_for
from edgekit.backends.storage import to_bytes
from edgekit.compress.plan import Grid, Plan
from edgekit.graph.cost import can_be_integer, estimate
from edgekit.graph.edit import Builder, redirect, store
from edgekit.graph.layers import as_layer
from edgekit.graph.load import fix_shapes, read_model
from edgekit.graph.nodes import constant, is_float, is_op, shape_of, sole_consumer
from edgekit.graph.session import Session
from edgekit.target import load_target

CHAINS, REPEATS = 324, 3
WIDTHS = (4, 8, 12, 16, 24, 32, 40, 48, 58, 64, 72, 96, 116, 128, 144, 192, 240, 256, 384, 512)
OWN_RATE = ("Sigmoid", "HardSigmoid", "Mul", "Add", "Concat", "Split", "Transpose", "Resize", "LeakyRelu")
POOLS = ("MaxPool", "AveragePool", "GlobalAveragePool")
LAYER_RATES = {"mac_ps": 5, "depthwise_ps": 30, "ragged_mac_ps": 1, "ragged_depthwise_ps": 30, "launch_us": 1}
SHARED = (
    LAYER_RATES
    | {"activation_ns": 0.05, "weight_ns": 0.05}
    | {f"operator_ns.{op}": 0.1 for op in OWN_RATE + POOLS}
)
FLOAT_ONLY = {f"operator_ns.{op}": 0.3 for op in ("PRelu", "BatchNormalization", "ConvTranspose", "Softmax")}
START = (
    SHARED | FLOAT_ONLY | {f"integer.{key}": value for key, value in SHARED.items()} | {"conversion_ns": 0.3}
)


def steps(net):
    """Each takes a map and gives one of the same size."""
    linear = functools.partial(net.conv, act=None)

    def cheap(x):  # a layer that does not hide the operator after it
        return linear(x, width(x), 3, group=width(x))

    def transposed(x):
        wide = net.op("ConvTranspose", x, net.zeros(width(x), 16, 2, 2), net.zeros(16), strides=[2, 2])
        return net.conv(wide, width(x), 1, 2)

    def shuffled(x):
        halves = net.op("Reshape", x, net.constant(np.array([1, 2, width(x) // 2, *shape_of(x)[2:]])))
        return net.op(
            "Reshape", net.op("Transpose", halves, perm=[0, 2, 1, 3, 4]), net.constant(np.array(shape_of(x)))
        )

    return [
        *[lambda x: x, lambda x: net.conv(x, width(x), 3)] * 2,
        *[
            lambda x: net.conv(x, width(x), 3, group=width(x)),
            lambda x: net.conv(x, width(x), 5, group=width(x)),
        ]
        * 2,
        lambda x: net.conv(x, width(x), 3, act="Sigmoid", group=width(x)),
        lambda x: net.conv(x, width(x), 3, act="HardSigmoid", group=width(x)),
        lambda x: net.op("Sigmoid", cheap(x)),
        lambda x: net.op("LeakyRelu", cheap(x)),
        lambda x: net.op("Add", x, cheap(x)),
        lambda x: net.op("Add", x, net.op("Add", x, cheap(x))),
        lambda x: net.op("Mul", x, net.op("Sigmoid", linear(net.op("GlobalAveragePool", x), width(x)))),
        lambda x: net.op("Mul", x, cheap(x)),
        lambda x: net.join(x, cheap(x)),
        lambda x: net.op("Add", *net.op("Split", x, axis=1, outputs=2)),
        lambda x: net.op("Softmax", x),
        shuffled,
        lambda x: net.pool(x, 3, 1, 1),
        lambda x: net.pool(x, 3, 1, 1, "AveragePool"),
        lambda x: net.conv(net.up(x), width(x), 1, 2),
        lambda x: net.conv(net.up(x, "linear"), width(x), 1, 2),
        lambda x: net.op("PRelu", x, net.zeros(width(x), 1, 1)),
        lambda x: net.op("Relu", net.op("BatchNormalization", x, *[net.zeros(width(x)) for _ in range(4)])),
        transposed,
    ]


def chain(index):
    rng = np.random.default_rng(index)
    narrow, wide = sorted(int(rng.choice(widths)) for widths in (WIDTHS, WIDTHS[: 6 if index % 2 else None]))
    size = int(np.clip(np.sqrt(10 ** rng.uniform(4.3, 6.0) / wide), 7, 180))
    net = Net(size, channels=narrow)
    x, choices = net.x, steps(net)
    for _ in range(REPEATS):
        x = net.conv(choices[index % len(choices)](net.conv(x, wide)), narrow)
    model = fix_shapes(net.model(x), {})
    for value in model.graph.initializers.values():  # on zeros, branches would all be foreseen
        if value.shape.rank() > 1 and (array := constant(value)).dtype == np.float32:
            store(value, rng.standard_normal(array.shape, np.float32) / np.float32(array[0].size / 2) ** 0.5)
    return model


def in_integers(model, target, floats=()):
    """All but `floats` in integers, as far as can be. Only the timing matters, so all grids are alike."""
    plan, scale = Plan(model.clone(), "int8"), np.asarray(0.02, np.float32)
    nodes = [
        node
        for node in plan.model.graph
        if node.name not in floats
        and can_be_integer(node, target, "int8")
        and all(map(is_float, node.inputs[: 1 + is_op(node, "Add", "Mul")]))
    ]
    plan.integer = {node.name for node in nodes}
    for node in nodes:
        if layer := as_layer(node):
            plan.grids[node.inputs[1].name] = Grid(
                np.full((layer.out_channels, *[1] * (layer.weight.ndim - 1)), scale), 0, -64, 64
            )
            plan.grids[node.inputs[2].name] = Grid(
                np.full(layer.out_channels, scale**2), 0, -(2**31), 2**31 - 1
            )
    for value in dict.fromkeys(
        value for node in nodes for value in [*node.inputs, *node.outputs] if is_float(value)
    ):
        producer, reader = value.producer(), sole_consumer(value)
        if producer in nodes and is_op(reader, *target.quantization.fused.get(producer.op_type, ())):
            continue
        build = Builder(producer, after=True) if producer else Builder(plan.model.graph[0])
        rounded = build.op("Identity", value)
        redirect(value, rounded, keep=[rounded.producer()])
        plan.grids[rounded.name] = Grid(scale, -128, -128, 127)
    return plan


def timed(model):
    session = Session(to_bytes(model), threads=1)
    feed = {
        value.name: np.random.default_rng(0).random(shape_of(value), np.float32)
        for value in model.graph.inputs
    }
    times = []
    for _ in range(8):
        began = time.thread_time()
        session(feed)
        times.append(time.thread_time() - began)
    return 1e3 * min(times)


def each_way(model, target, mixed=False):
    """The integer nodes and the time: in float, in INT8, and if `mixed` with some layers left in float."""
    names = [node.name for node in model.graph]
    firsts = {*names[:: len(names) // REPEATS], *names[1 :: len(names) // REPEATS]}
    plans = [in_integers(model, target, floats) for floats in [(), firsts][: 1 + mixed]]
    return [
        (set(), timed(model)),
        *((plan.integer, timed(backend_for(target).simulate(plan))) for plan in plans),
    ]


def main():
    target = load_target("cpu")
    if "--write" in sys.argv:
        runs = [
            (model, *run)
            for model in map(chain, range(CHAINS))
            for run in each_way(model, target, mixed=True)
        ]
        columns = [column(target, START, model, integer) for model, integer, _ in runs]
        rates = fit(columns, [ms for *_, ms in runs], list(START.values()), pull=0.05)
        write_rates("cpu", dict(zip(START, rates, strict=True)))
        target = load_target("cpu")
    print("| Network | Float, ms | Estimated | INT8, ms | Estimated |\n|---|---|---|---|---|")
    errors = []
    for path in (Path(argument) for argument in sys.argv[1:] if argument != "--write"):
        model = fix_shapes(read_model(path), {})
        backend_for(target).legalise(model)
        pairs = [
            (ms, estimate(model, target, "int8", integer).total_ms) for integer, ms in each_way(model, target)
        ]
        errors += [abs(guess / ms - 1) for ms, guess in pairs]
        print(f"| {path.stem} |", *(f"{ms:.3g} | {guess:.3g} |" for ms, guess in pairs))
    if errors:
        print(f"\nMedian error: {np.median(errors):.0%}")


if __name__ == "__main__":
    main()
