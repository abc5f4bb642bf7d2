"""Fit the boards' latency rates to published timings, and score each network by a fit that left it out.

python -m benchmarks.cost.boards [--write]
"""

import sys

import numpy as np

from benchmarks.cost.fitting import column, fit, write_rates
from benchmarks.cost.networks import NETWORKS
from edgekit.graph.layers import layers_of
from edgekit.target import load_target

RATES = ("mac_ps", "depthwise_ps", "activation_ns", "weight_ns", "launch_us", "frame_ms")
PULL = 0.1  # a rate 2.7 times its start weighs as much as one timing missed by a tenth


def start(tera_macs, depthwise_share, gigabytes, element_bytes):
    """The data sheet's rates, and a guess for the two that no data sheet has."""
    traffic = element_bytes / gigabytes
    return [1 / tera_macs, 1 / tera_macs / depthwise_share, traffic, traffic, 10, 0.2]


def from_fps(table):
    return {name: {batch: 1e3 * batch / fps for batch, fps in row.items()} for name, row in table.items()}


def single(table):
    return {name: {1: ms} for name, ms in table.items()}


# FPS of one chip in float16 by batch size: Ascend/ModelZoo-PyTorch, ACL_PyTorch.
ATLAS = {
    "ResNet-18": {1: 788, 4: 1103, 16: 1510},
    "ResNet-101": {1: 248, 4: 331, 16: 401},
    "VGG-16": {1: 115, 4: 209, 16: 260},
    "MobileNetV1": {1: 1138, 4: 1684, 16: 1735},
}
# ms in TensorRT FP16: Nota-NetsPresso/netspresso-trainer, and for VGG-16 NVIDIA-AI-IOT/torch2trt.
JETSON_NETWORKS = ("ResNet-18", "ResNet-34", "ResNet-50", "MobileNetV3-large", "MobileNetV3-small", "YOLOX-s")
NANO = dict(zip(JETSON_NETWORKS, (10.9, 19.5, 29.3, 11.3, 5.0, 95.9), strict=True)) | {"VGG-16": 85.1}
ORIN_NANO = dict(zip(JETSON_NETWORKS, (2.0, 3.5, 4.8, 2.5, 1.6, 15.5), strict=True))
# FPS with one thread: the Vitis AI 3.0 model zoo's spreadsheet.
DPU_NETWORKS = (
    "ResNet-50",
    "Inception-v3",
    "VGG-16",
    "SqueezeNet",
    "MobileNetV1",
    "MobileNetV2",
    "YOLOv3",
    "YOLOv5n",
)
ZCU102 = dict(zip(DPU_NETWORKS, (79.9, 60.7, 20.5, 572.1, 330.8, 270.0, 13.6, 73.1), strict=True))
KV260 = dict(zip(DPU_NETWORKS, (85.5, 64.6, 21.8, 610.1, 356.7, 290.0, 14.5, 78.1), strict=True))

# The board that was timed: the profile whose structure it shares, its timings and starting rates.
BOARDS = {
    "Ascend 310": ("atlas310", from_fps(ATLAS), start(5.5, 1 / 16, 51.2, 2)),
    "Jetson Nano": ("jetson-tx1", single(NANO), start(0.236, 1 / 8, 25.6, 2)),
    "Jetson Orin Nano": ("jetson-orin", single(ORIN_NANO), start(5, 1 / 16, 68, 2)),
    "ZCU102": ("zcu102", single({n: 1e3 / fps for n, fps in ZCU102.items()}), start(0.575, 1 / 32, 5.3, 1)),
    "KV260": ("kv260", single({n: 1e3 / fps for n, fps in KV260.items()}), start(0.614, 1 / 32, 5.3, 1)),
}
TX1_OVER_NANO = 2.17  # in arithmetic; their memory is the same


def network(name, batch):
    make, operations = NETWORKS[name]
    model = make(batch) if batch > 1 else make()
    found = 2e-9 * sum(layer.macs for layer in layers_of(model)) / batch
    assert abs(found / operations - 1) < 0.05, (
        f"{name} has {found:.2f} GOP here, and {operations} as published"
    )
    return model


def for_profile(profile, rates):
    if profile == "jetson-tx1":
        return rates | {key: rates[key] / TX1_OVER_NANO for key in ("mac_ps", "depthwise_ps")}
    if profile in (
        "atlas310",
        "jetson-orin",
    ):  # with no INT8 timing at hand: twice the peak, half the weight bytes
        return rates | {f"integer.{key}": rates[key] / 2 for key in ("mac_ps", "weight_ns")}
    return rates


def main():
    print("| Board | Network | Published, ms | Estimated without it, ms | Error |\n|---|---|---|---|---|")
    errors = {}
    for board, (profile, timings, first) in BOARDS.items():
        target = load_target(profile)
        cases = [(name, batch) for name, row in timings.items() for batch in row]
        columns = np.array([column(target, RATES, network(*case)) for case in cases])
        measured = np.array([timings[name][batch] for name, batch in cases])
        for name, row in timings.items():
            others = [case[0] != name for case in cases]
            guess = columns[cases.index((name, 1))] @ fit(columns[others], measured[others], first, PULL)
            errors.setdefault(board, []).append(guess / row[1] - 1)
            print(f"| {board} | {name} | {row[1]:.3g} | {guess:.3g} | {errors[board][-1]:+.0%} |")
        if "--write" in sys.argv:
            write_rates(
                profile,
                for_profile(profile, dict(zip(RATES, fit(columns, measured, first, PULL), strict=True))),
            )
    errors["all"] = np.concatenate(list(errors.values()))
    print(
        "\nMedian error:",
        ", ".join(f"{board} {np.median(np.abs(found)):.0%}" for board, found in errors.items()),
    )
    return int(np.median(np.abs(errors["all"])) > 0.25)


if __name__ == "__main__":
    sys.exit(main())
