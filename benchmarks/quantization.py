"""Quantization: default compiles for `cpu`, accuracy on the boards' arithmetic, time and memory."""

import functools
import json
import time
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnx_ir as ir

from benchmarks import common
from benchmarks.common import (
    WORK,
    calibration,
    compiled,
    float_file,
    measured,
    project_of,
    row,
    session,
    table,
)
from edgekit.graph.load import read_model
from edgekit.runtime import Model
from edgekit.runtime.images import find_files

BOARD_MODELS = ["resnet18", "mobilenetv2_100", "efficientnet_b0", "espnet", "yolox_nano", "picodet_s"]
BOARD_ROWS = {
    ("atlas310", "int8"): BOARD_MODELS,
    ("zcu102", "int8"): BOARD_MODELS,
    ("jetson-orin", "int8"): BOARD_MODELS[2:],
    ("atlas310", "w4a8"): BOARD_MODELS[:4],
    ("atlas310", "w4a4"): BOARD_MODELS[:1],
}


def raised(name):
    """The float model at opset 13 or later, which the peers need for per-channel weights."""
    if not (path := WORK / f"{name}.onnx").exists():
        ir.save(read_model(float_file(name)), path)
    return path


def peer(name, tool, *options, source=None):
    """The file that a peer writes, and what that took."""
    output, image = WORK / f"{name}.{'-'.join([tool, *map(str, options)])}.onnx", WORK / f"{name}.json"
    image.write_text(json.dumps(project_of(name).processing["image"]))
    return output, measured(
        "benchmarks.peers", tool, source or raised(name), calibration(name), image, output, *options
    )


def quality(figures):
    accuracy = figures["accuracy"]
    if "drop" not in accuracy:
        return "no labels", f"{figures['fidelity']['agreement']:.1%} of pixels agree"
    return tuple(f"{accuracy[side]['value']:#.4g}" for side in ("float", "compressed"))


def stored_bytes(path):
    graph = onnx.load(path).graph
    constants = [
        attribute.t for node in graph.node for attribute in node.attribute if node.op_type == "Constant"
    ]
    return sum(onnx.numpy_helper.to_array(tensor).nbytes for tensor in [*graph.initializer, *constants])


def cpu(names):
    table(
        "Default compile for cpu",
        "Model",
        "Float",
        "edgekit",
        "Speed",
        "Integer share",
        "Weights",
        "File",
        "Lifted",
        "Seconds",
    )
    for name in names:
        result, usage = compiled(name)
        simulated, feed = Path(result["bundle"], "simulated.onnx"), next(project_of(name).calib.read([0]))
        runs = [functools.partial(session(path).run, None, feed) for path in (float_file(name), simulated)]
        row(
            name,
            *quality(result["figures"]),
            f"{common.speedups(*runs)[0]:.2f}x",
            f"{result['figures']['integer_share']['value']:.0%}",
            f"{stored_bytes(simulated) / stored_bytes(float_file(name)):.0%}",
            f"{simulated.stat().st_size / float_file(name).stat().st_size:.0%}",
            len(result["lifted"]),
            f"{usage.wall:.0f}",
        )
        if name == "espnet":
            frame_speed = frame_to_class_map(result["bundle"])
    if "espnet" in names:
        print(
            f"\nESPNet from a decoded frame to its class map: {frame_speed:.2f}x the float model with NumPy."
        )


def frame_to_class_map(bundle):
    project, model = project_of("espnet"), session(float_file("espnet"))
    frame, image = cv2.imread(str(project.val.samples.files[0])), project.processing["image"]
    mean, std = np.float32(image["mean"]), np.float32(image["std"])

    def plain():
        tensor = np.ascontiguousarray(((frame.astype(np.float32) - mean) / std).transpose(2, 0, 1)[None])
        return model.run(None, {image["input"]: tensor})[0][0].argmax(axis=0)

    with Model(bundle) as ours:
        return common.speedups(plain, functools.partial(ours.predict, frame), rest=0.1)[0]


def timeit(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def peers(names):
    table("The peers on cpu, in a default session", "Model", "Tool", "Score", "Logit SQNR, dB")
    for name in (name for name in BOARD_MODELS if name in names):
        for title, *mode in [("ONNX Runtime min-max", "ort", "MinMax"), ("NNCF", "nncf")]:
            path, _ = peer(name, *mode)
            row(name, title, f"{common.score_file(path, project_of(name)):.2f}", logit_sqnr(name, path))


def logits(name, path):
    model = session(path)
    return np.concatenate([model.run(None, feed)[0] for feed in project_of(name).val.samples.read()])


float_logits = functools.cache(lambda name: logits(name, float_file(name)))


def logit_sqnr(name, path):
    if name not in common.CLASSIFIERS:
        return ""
    exact = float_logits(name)
    return f"{10 * np.log10(np.square(exact).sum() / np.square(logits(name, path) - exact).sum()):.1f}"


def board(target, precision, names):
    table(
        f"{target} {precision}, nothing lifted",
        "Model",
        "Float",
        "edgekit",
        "Logit SQNR, dB",
        "Integer share",
        "Peak MB",
    )
    for name in (name for name in BOARD_ROWS[target, precision] if name in names):
        result, usage = compiled(name, "--target", target, "--precision", precision, "--max-drop", "none")
        bundle = Path(result["bundle"])
        row(
            name,
            *quality(result["figures"]),
            logit_sqnr(name, bundle / "simulated.onnx")
            if (target, precision) == ("atlas310", "int8")
            else "",
            f"{result['figures']['integer_share']['value']:.0%}",
            f"{usage.megabytes:.0f}",
        )


def unlabelled(name, *options, images=None):
    """What a compile takes with calibration images alone, as the peers have, and an empty cache."""
    config, image = WORK / f"{name}.toml", project_of(name).processing["image"]
    keys = ("color", "mean", "std", "resize", "pad_value", "pad_at")
    config.write_text(
        "[input]\n"
        + "\n".join(
            f"{key} = {json.dumps(image[key])}"
            for key in keys
            if key[:3] != "pad" or image["resize"] == "letterbox"
        )
    )
    given = ["--config", config, "--calib", images or calibration(name), "-o", WORK / "bundles" / "timed"]
    return measured(
        "edgekit", "compile", float_file(name), *given, "--max-drop", "none", "--prepare-only", *options
    )


def float_pass(name):
    """Seconds for the float model over the calibration tensors, in a default session on all cores."""
    import onnxruntime

    model, feeds = onnxruntime.InferenceSession(float_file(name)), list(project_of(name).calib.read())
    return np.median([timeit(lambda: [model.run(None, feed) for feed in feeds]) for _ in range(3)])


def cost(names):
    table(
        "Seconds (and peak MB) for a whole process",
        "Model",
        "edgekit fast",
        "edgekit full",
        "ORT min-max",
        "ORT percentile",
        "NNCF",
    )
    for name in (name for name in ("resnet18", "mobilenetv2_100", "yolox_nano") if name in names):
        ours = [unlabelled(name, "--effort", effort) for effort in ("fast", "full")]
        modes = [("ort", "MinMax"), ("ort", "Percentile"), ("nncf",)]
        # Percentile holds every activation of every image: too much memory for the detector.
        theirs = [
            None if (name, mode[-1]) == ("yolox_nano", "Percentile") else peer(name, *mode)[1]
            for mode in modes
        ]
        row(
            name,
            *(f"{usage.wall:.1f} ({usage.megabytes:.0f})" if usage else "not run" for usage in ours + theirs),
        )


def race(names):
    """`fast` over ONNX Runtime's min-max. The two take turns, so that both meet the same machine."""
    for name in names:
        pairs = [(unlabelled(name, "--effort", "fast"), peer(name, "ort", "MinMax")[1]) for _ in range(3)]
        wall, cpu = np.median([(a.wall / b.wall, a.cpu / b.cpu) for a, b in pairs], axis=0)
        print(f"\n{name} at `fast` over ONNX Runtime's min-max: {wall:.2f} by the clock, {cpu:.2f} in CPU.")


def memory(names):
    if "resnet18" in names:
        many = common.linked(WORK / "images1280", find_files(calibration("resnet18")) * 10)
        for effort in ("fast", "full"):
            few, more = (unlabelled("resnet18", "--effort", effort, images=images) for images in (None, many))
            print(
                f"\nPeak memory at `{effort}`, 1,280 images over 128: {more.megabytes / few.megabytes:.2f}."
            )


def passes(names):
    if "resnet50" in names:
        one = float_pass("resnet50")
        for target in ("cpu", "atlas310"):
            usage = unlabelled("resnet50", "--target", target)
            print(
                f"\nResNet-50 for {target} at `full`: {usage.wall:.1f} s, or {usage.wall / one:.1f} "
                f"float passes; {usage.megabytes:.0f} MB."
            )
