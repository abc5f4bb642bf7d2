"""Fit the `cpu` profile's rates to generated chains of layers on this machine; score it on real networks.

    python -m benchmarks.cost.cpu [--write] [MODEL.onnx ...]

ONNX Runtime runs on one thread, and the clock is that thread's CPU time, so other work disturbs it little.
"""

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

LAYER_CHAINS, REPEATS = 120, 3
WIDTHS = (3, 8, 12, 16, 19, 24, 32, 40, 48, 58, 64, 72, 96, 116, 128, 144, 192, 240, 256, 384, 512)
LAYER_RATES = {
    "mac_ps": 5,
    "depthwise_ps": 15,
    "ragged_mac_ps": 1,
    "ragged_depthwise_ps": 30,
    "launch_us": 1,
    "gather_tap_ns": 0.5,
    "gather_element_ns": 0.05,
    "activation_ns": 0.05,
    "weight_ns": 0.05,
}
START = LAYER_RATES | {f"integer.{key}": value for key, value in LAYER_RATES.items()} | {"conversion_ns": 0.3}


def depthwise(net, x, kernel=3, stride=1, act=None):
    return net.conv(x, width(x), kernel, stride, act, group=width(x))


def shuffled(net, x):
    halves = net.op("Reshape", x, net.constant(np.array([1, 2, width(x) // 2, *shape_of(x)[2:]])))
    swapped = net.op("Transpose", halves, perm=[0, 2, 1, 3, 4])
    return net.op("Reshape", swapped, net.constant(np.array(shape_of(x))))


def swapped_halves(net, x):
    return net.join(*(depthwise(net, half) for half in net.op("Split", x, axis=1, outputs=2)))


def normalised(net, x):
    both = net.join(x, x)  # or it would fold into the layer before
    return net.op("Relu", net.op("BatchNormalization", both, *[net.zeros(width(both)) for _ in range(4)]))


LAYERS = [
    lambda net, x: x,
    lambda net, x: net.conv(x, width(x), 3),
    lambda net, x: depthwise(net, x, act="Relu"),
    lambda net, x: depthwise(net, x, 5, act="Relu"),
]
# In order: each is timed as what it adds to a chain of layers, less what the earlier ones explain.
OPERATORS = {
    "Add": lambda net, x: net.op("Add", x, net.op("Add", x, net.op("Add", x, depthwise(net, x)))),
    "Mul": lambda net, x: net.op("Mul", x, depthwise(net, x)),
    "Sigmoid": lambda net, x: net.op("Mul", x, net.op("Sigmoid", x)),
    "HardSigmoid": lambda net, x: net.op("Mul", x, net.op("HardSigmoid", x, alpha=1 / 6)),
    "LeakyRelu": lambda net, x: net.op("LeakyRelu", x),
    "Concat": lambda net, x: net.join(x, x),
    "Split": swapped_halves,
    "Transpose": shuffled,
    "MaxPool": lambda net, x: net.pool(x, 3, 1, 1),
    "AveragePool": lambda net, x: net.pool(x, 3, 1, 1, "AveragePool"),
    "GlobalAveragePool": lambda net, x: net.op("Mul", x, net.op("GlobalAveragePool", x)),
    "Resize": lambda net, x: depthwise(net, net.up(x), stride=2),
    "LinearResize": lambda net, x: depthwise(net, net.up(x, "linear"), stride=2),
    "Softmax": lambda net, x: net.op("Softmax", x),
    "PRelu": lambda net, x: net.op("PRelu", x, net.zeros(width(x), 1, 1)),
    "BatchNormalization": normalised,
    "ConvTranspose": lambda net, x: depthwise(
        net,
        net.op("ConvTranspose", x, net.zeros(width(x), 16, 2, 2), net.zeros(16), strides=[2, 2]),
        stride=2,
    ),
}


def chain(narrow, wide, elements, step, kernel=1, act="Relu"):
    """Thrice: a layer up to `wide` channels, the step, and a layer back down."""
    rng, net = np.random.default_rng(0), Net(int(np.clip((elements / wide) ** 0.5, 7, 180)), channels=narrow)
    x = net.x
    for _ in range(REPEATS):
        x = net.conv(step(net, net.conv(x, wide, kernel, act=act)), narrow)
    model = fix_shapes(net.model(x), {})
    for value in model.graph.initializers.values():  # on zeros, branches would all be foreseen
        if value.shape.rank() > 1 and (array := constant(value)).dtype == np.float32:
            store(value, rng.standard_normal(array.shape, np.float32) / np.float32(array[0].size / 2) ** 0.5)
    return model


def fit_layers(target):
    rng, columns, times = np.random.default_rng(0), [], []
    for index in range(LAYER_CHAINS):
        narrow, wide = sorted(int(rng.choice(some)) for some in (WIDTHS, WIDTHS[: 5 if index % 3 else None]))
        kernel = 3 if narrow < 24 and rng.random() < 0.6 else 1
        model = chain(narrow, wide, 10 ** rng.uniform(4.3, 6), LAYERS[index % len(LAYERS)], kernel)
        for integer, ms in each_way(model, target, mixed=True):
            columns.append(column(target, START, model, integer))
            times.append(ms)
    return dict(zip(START, fit(columns, times, list(START.values()), pull=0.05), strict=True))


def fit_operator(target, op, plain):
    """The operator's rate in float and, if it has that form, in integers: a median over several sizes."""
    rates = {rate: [] for rate in (f"operator_ns.{op}", f"integer.operator_ns.{op}")}
    for sizes, base, base_runs in plain:
        model = chain(*sizes, OPERATORS[op], act=None)
        for rate, (integer, ms), (base_integer, base_ms) in zip(
            rates, each_way(model, target), base_runs, strict=True
        ):
            table = target.cost.rates(rate.startswith("integer")).operator_ns
            if op in table and (slope := column(target, [rate], model, integer)[0]) > 1e-9:
                explained = (
                    estimate(model, target, "int8", integer).total_ms
                    - estimate(base, target, "int8", base_integer).total_ms
                )
                rates[rate].append(table[op] + (ms - base_ms - explained) / slope)
    return {rate: max(np.median(found), 0.01) for rate, found in rates.items() if found}


def refit():
    write_rates("cpu", fit_layers(load_target("cpu")))
    sizes = [(16, wide, elements) for wide in (32, 48, 72, 96, 144) for elements in (1e5, 6e5)]
    bases = [chain(*size, LAYERS[0], act=None) for size in sizes]
    plain = [
        (size, base, each_way(base, load_target("cpu"))) for size, base in zip(sizes, bases, strict=True)
    ]
    for op in OPERATORS:
        write_rates("cpu", fit_operator(load_target("cpu"), op, plain))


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
        (set(), timed(backend_for(target).simulate(Plan(model, "fp32")))),
        *((plan.integer, timed(backend_for(target).simulate(plan))) for plan in plans),
    ]


def main():
    if "--write" in sys.argv:
        refit()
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
