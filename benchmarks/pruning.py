"""Pruning: accuracy with and without recovery, beside the peers, and what a cut is worth in speed."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import onnx

import edgekit
from benchmarks import common
from benchmarks.common import (
    compiled,
    config_of,
    few_images,
    float_file,
    macs,
    project_of,
    row,
    session,
    table,
)
from benchmarks.quantization import peer, quality, unlabelled
from edgekit.config import Config, load_config
from edgekit.metrics import score
from edgekit.project import open_project

CUTS = [("resnet18", 0.3), ("resnet18", 0.5), ("resnet50", 0.3), ("mobilenetv2_100", 0.3)]


def pruned(name, fraction, *options, calib=None):
    return compiled(
        name, "--prune", fraction, "--precision", "fp32", "--max-drop", "none", *options, calib=calib
    )


def top1(name, path):
    model = session(path)
    return score(
        lambda feed: model.run(None, {model.get_inputs()[0].name: next(iter(feed.values()))}),
        project_of(name).val,
    ).value


def cuts(names):
    table("Pruning in float, with no training", "Model", "Cut", "Float", "edgekit", "Speed", "Seconds")
    for name, fraction in (cut for cut in CUTS if cut[0] in names):
        result, usage = pruned(name, fraction)
        feed = next(project_of(name).calib.read([0]))
        paths = float_file(name), Path(result["bundle"], "simulated.onnx")
        (speed,) = common.speedups(*(functools.partial(session(path).run, None, feed) for path in paths))
        row(
            name,
            f"{result['figures']['pruning']['removed']:.1%}",
            *quality(result["figures"]),
            f"{speed:.2f}x",
            f"{usage.wall:.0f}",
        )
    if "resnet18" in names:
        quantizing, pruning = (
            unlabelled("resnet18"),
            unlabelled("resnet18", "--prune", 0.3, "--precision", "fp32"),
        )
        wall, cpu = pruning.wall / quantizing.wall, pruning.cpu / quantizing.cpu
        print(f"\nPruning ResNet-18 takes {wall:.1f} times as long as quantizing it ({cpu:.1f} in CPU time).")


def pruning_peers(names):
    table("The peers' pruning, with no training", "Model", "Tool", "Cut", "Top-1")
    for name, fraction in (cut for cut in CUTS if cut[0] in names):
        source = load_config(config_of(name)).model.removeprefix("timm:")
        paths = {
            f"Torch-Pruning, {scope}": peer(name, "torch-pruning", fraction, scope, source=source)[0]
            for scope in ("uniform", "global")
        }
        paths["onnxsim"] = peer(name, "onnxsim", fraction)[0]
        for tool, path in paths.items():
            row(name, tool, f"{1 - macs(path) / macs(float_file(name)):.1%}", f"{top1(name, path):.1f}")


def recovery(names):
    table("A 30% cut with --recover 10 on 128 images", "Model", "Cut", "Float", "edgekit", "Steps")
    for name in (name for name in ("resnet18", "espnet") if name in names):
        files = common.spread(load_config(config_of(name)).data.calib, 128)
        images = common.linked(common.WORK / f"{name}-128", files)
        figures = pruned(name, 0.3, "--recover", 10, calib=images)[0]["figures"]
        row(name, f"{figures['pruning']['removed']:.1%}", *quality(figures), figures["recovery"]["steps"])


def coverage(names):
    """Every network is cut, and the cut model is then compiled for every target. Few images serve here."""
    table("A 30% cut, then every target", "Model", "Cut", "Held by", "Compiles for")
    for name in [*names, "yolov8"]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            config, options = (
                few_images(name, folder),
                {"max_drop": "none", "effort": "fast", "prepare_only": True},
            )
            cut = edgekit.compile(
                config=config,
                target="jetson-tx1",
                prune=0.3,
                precision="fp32",
                output=folder / "cut",
                **options,
            )
            onnx.checker.check_model(model := cut.bundle / "simulated.onnx", full_check=True)
            np.save(
                folder / "few.npy",
                np.concatenate([*next(open_project(config=config).calib.read([0])).values()] * 2),
            )
            done = [
                target
                for target in ("cpu", "atlas310", "jetson-tx1", "jetson-orin", "zcu102")
                if edgekit.compile(
                    model,
                    config=Config(),
                    calib=folder / "few.npy",
                    target=target,
                    output=folder / target,
                    **options,
                ).exit_code
                == 0
            ]
            pruning = cut.manifest["figures"]["pruning"]
            row(name, f"{pruning['removed']:.1%}", pruning.get("limited_by", ""), ", ".join(done))
