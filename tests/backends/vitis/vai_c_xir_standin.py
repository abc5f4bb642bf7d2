"""A strict stand-in for AMD's `vai_c_xir`, written from its documented limits for a B4096 core.

Like the real one, it moves what the DPU cannot run to the CPU, warns, and still succeeds. It makes no
machine code: the file that it writes holds the same ops, sorted into subgraphs.
"""

import argparse
import hashlib
import json
import math
import shlex
import sys
from pathlib import Path

from tests.backends.vitis.dpu import CONVOLUTIONS, RECTIFIERS, Xmodel
from tests.backends.vitis.wire import encode

NAME, FINGERPRINT = "DPUCZDX8G_ISA1_B4096", 0x101000056010407


def install(folder):
    folder.mkdir(parents=True, exist_ok=True)
    root, python = shlex.quote(str(Path(__file__).parents[3])), shlex.quote(sys.executable)
    (folder / "vai_c_xir").write_text(f'#!/bin/sh\nPYTHONPATH={root} exec {python} -m {__name__} "$@"\n')
    (folder / "vai_c_xir").chmod(0o755)
    return folder


def window_rules(op, channels):
    left, right, top, bottom = op.attrs["pad"]
    return {
        "kernel or stride over 256": max(*op.attrs["kernel"], *op.attrs["stride"]) <= 256,
        "pad too large": max(left, top) <= 15 and max(right, bottom) <= 255,
        "more than 4096 channels": channels <= 4096,
    }


def rules(model, op):
    """What must hold for an op to stay on the DPU."""
    attrs, source = op.attrs, model.source(op) if op.args else None
    if op.type == "conv2d":
        (kw, kh), (dw, dh), pad, channels = attrs["kernel"], attrs["dilation"], attrs["pad"], source.dims[3]
        return {
            "kernel not in 1..16": max(kw, kh) <= 16,
            "stride not in 1..8": max(attrs["stride"]) <= 8,
            "pad too large": max(pad[:2]) <= (kw - 1) * dw and max(pad[2:]) <= (kh - 1) * dh,
            "weights exceed the bank": kw * kh * math.ceil(channels / 16) <= 2048,
            "too many channels": max(dw, dh) * channels <= 4096 and op.dims[3] <= 4096,
        }
    if op.type == "depthwise-conv2d":
        return {**window_rules(op, op.dims[3]), "weights exceed the bank": math.prod(attrs["kernel"]) <= 2048}
    if op.type == "transposed-conv2d":
        ratios = [kernel / stride for kernel, stride in zip(attrs["kernel"], attrs["stride"], strict=True)]
        return {
            "kernel/stride not in 1..16": min(ratios) >= 1 and max(ratios) <= 16,
            "too many channels": max(source.dims[3], op.dims[3]) <= 4096,
        }
    if op.type == "maxpool2d":
        return window_rules(op, op.dims[3])
    if op.type in RECTIFIERS:
        hosts = {"relu": (*CONVOLUTIONS, "add", "mul"), "relu6": CONVOLUTIONS, "leaky-relu": ("conv2d",)}
        return {
            "cannot be fused": source.type in hosts[op.type],
            "alpha": attrs.get("alpha", 26 / 256) == 26 / 256,
        }
    if op.type in ("add", "mul") and not model.is_factor(op):
        shapes = [model.ops[name].dims for name in op.args["input"]]
        allowed = [op.dims, [1, 1, 1, op.dims[3]]] if op.type == "mul" else [op.dims]
        return {"not two feature maps": len(shapes) == 2 and all(shape in allowed for shape in shapes)}
    if op.type == "resize":
        across, down = attrs["scale"]
        factors = (2, 4) if attrs["half_pixel_centers"] else (2, 4, 8)
        fits = across % 1 == down % 1 == 0 if attrs["mode"] == "NEAREST" else across == down in factors
        return {"scale": fits, "align_corners": not attrs["align_corners"]}
    if op.type == "concat":
        return {"not along the channels": attrs["axis"] == 3 and len(op.dims) == 4}
    if op.type == "pad":
        return {
            "mode": attrs["mode"] in ("CONSTANT", "SYMMETRIC") and not any(attrs.get("constant_values", []))
        }
    return {"no DPU operator": op.type in ("data", "const", "fix", "mul", "hard-sigmoid")}


def subgraph(name, ops, **attributes):
    values = {key: encode(8 if isinstance(value, int) else 11, value) for key, value in attributes.items()}
    entries = [encode(5, encode(1, key) + encode(2, value)) for key, value in values.items()]
    return encode(10, b"".join([encode(1, name), *(encode(3, op) for op in ops), *entries]))


def compile_model(argv, folder, also_on_cpu=()):
    """Returns the log. `also_on_cpu` are op types for a compiler that is stricter than its documents."""
    parser = argparse.ArgumentParser(prog="vai_c_xir")
    for flag in "xaon":
        parser.add_argument(f"-{flag}", required=True)
    options = parser.parse_args(argv)
    arch = json.loads((folder / options.a).read_text())
    fingerprint = {NAME: FINGERPRINT}[arch["target"]] if "target" in arch else int(arch["fingerprint"], 16)
    assert fingerprint >> 48 == 0x101, f"unknown fingerprint {fingerprint:#x}"
    model, log = Xmodel(folder / options.x), [f"[UNILOG][INFO] Target architecture: {NAME}"]
    model.check()
    runs = [("USER", [op.name for op in model.ops.values() if op.type == "data"])]
    for op in (op for op in model.ops.values() if op.type != "data"):
        broken = [text for text, holds in rules(model, op).items() if not holds or op.type in also_on_cpu]
        if broken:
            where = f"xir::Op{{name = {op.name}, type = {op.type}}}"
            log.append(f"[UNILOG][WARNING] {where} has been assigned to CPU: [{broken[0]}].")
        device = "CPU" if broken else "DPU"
        runs += [] if runs[-1][0] == device else [(device, [])]
        runs[-1][1].append(op.name)
    dpu = {"dpu_name": NAME, "dpu_fingerprint": fingerprint}
    children = [
        subgraph(f"subgraph_{ops[0]}", ops, device=on, **(dpu if on == "DPU" else {})) for on, ops in runs
    ]
    ops = [encode(5, op.raw) for op in model.ops.values()]
    content = b"".join([encode(1, options.n), *ops, encode(10, encode(1, "root") + b"".join(children))])
    out = folder / options.o
    out.mkdir(exist_ok=True)
    (out / f"{options.n}.xmodel").write_bytes(content)
    (out / "md5sum.txt").write_text(hashlib.md5(content).hexdigest())
    count = sum(device == "DPU" for device, _ in runs)
    log.append(f"[UNILOG][INFO] Total device subgraph number {len(runs)}, DPU subgraph number {count}")
    return "\n".join([*log, "[UNILOG][INFO] Compile done.\n"])


if __name__ == "__main__":
    try:
        print(compile_model(sys.argv[1:], Path()))
    except (AssertionError, KeyError, OSError) as error:
        sys.exit(f"[UNILOG][FATAL][XCOM_INVALID] {error}")
