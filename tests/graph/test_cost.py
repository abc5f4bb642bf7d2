import subprocess
import sys
from pathlib import Path

import pytest

from edgekit.graph.cost import estimate, layer_size
from edgekit.graph.layers import layers_of
from edgekit.target import load_target
from edgekit.target.cost import Cost, LayerSize, Rates
from tests.graphs import Net

RATES = Rates(
    block=16, row_block=8, launch_us=10, mac_ps=1000, depthwise_ps=5000, activation_ns=2, weight_ns=3
)


def test_a_layer_by_hand():
    net = Net((1, 20, 10, 14))
    (layer,) = layers_of(net.model(net.conv(net.x, 20, 40, strides=[2, 2])))
    assert layer_size(layer) == LayerSize(20, 40, 1, 3, 3, 5, 7, 140, 35)
    nanoseconds = 10_000 + 8 * 7 * 48 * 9 * 32 + 2 * (20 * 140 + 40 * 35) + 3 * 20 * 40 * 9
    assert RATES.layer_ms(layer_size(layer)) == pytest.approx(nanoseconds / 1e6)


def test_thin_and_depthwise_layers_and_widths_that_are_padded_back():
    rates = Rates(block=16, mac_ps=1e9, depthwise_ps=5e9)
    size = LayerSize(3, 16, 1, 3, 3, 1, 1, 1, 1)
    assert rates.layer_ms(size) == pytest.approx(16 * 3 * 16)
    assert rates.layer_ms(size._replace(inputs=24, outputs=24, groups=24)) == pytest.approx(5 * 32 * 9)
    assert rates.layer_ms(size._replace(outputs=17)) == rates.layer_ms(size._replace(outputs=32))


def test_fusion_conversions_and_the_host():
    table = {
        "mac_ps": 1e-9,
        "launch_us": 1000,
        "frame_ms": 0.5,
        "conversion_ns": 1e6 / 1024,
        "fp32_factor": 2,
    }
    cost = Cost.model_validate(table | {"fused": {"Conv": ["Relu"]}, "integer": {"launch_us": 100}})
    target = load_target("cpu").model_copy(update={"cost": cost})
    net = Net((1, 4, 16, 16))
    y = net.Sigmoid(net.Relu(net.conv(net.x, 4, 4, name="conv"), name="relu"), name="gate")
    model = net.model(net.Flatten(y, name="flat"))
    assert estimate(model, target, "fp16").nodes == pytest.approx(
        {"conv": 1, "relu": 0, "gate": 1, "flat": 0}
    )
    assert estimate(model, target, "fp32").total_ms == pytest.approx(4.5)
    mixed = estimate(model, target, "int8", {"conv", "relu"})
    assert mixed.nodes == pytest.approx({"conv": 0.1 + 1, "relu": 0, "gate": 1 + 1, "flat": 0})
    assert estimate(model, target, "fp16", host={"gate", "flat"}).total_ms == pytest.approx(1.5)


def test_the_tx1_lies_between_the_nano_and_the_tx2_and_gains_nothing_from_int8():
    from benchmarks.cost.networks import NETWORKS

    target = load_target("jetson-tx1")
    for name, tx2, nano in [
        ("ResNet-18", 4.2, 10.9),
        ("ResNet-50", 11, 29.3),
        ("MobileNetV3-large", 5, 11.3),
    ]:
        model = NETWORKS[name][0]()
        assert (
            tx2 < estimate(model, target, "fp16").total_ms == estimate(model, target, "int8").total_ms < nano
        )


def test_published_timings_left_out_of_the_fit_are_met_within_a_quarter():
    subprocess.run(
        [sys.executable, "-m", "benchmarks.cost.boards"], cwd=Path(__file__).parents[2], check=True
    )
