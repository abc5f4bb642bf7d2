"""From a float model to a DPU bundle, and the checks that every such bundle must pass."""

import hashlib

import numpy as np
import onnx

from edgekit.backends import backend_for
from edgekit.backends.storage import to_bytes
from edgekit.compress.feeds import Feeds
from edgekit.compress.quantize.quantizer import Quantizer
from edgekit.runtime import tail
from edgekit.target import load_target
from tests.backends.vitis.dpu import Xmodel
from tests.backends.vitis.vai_c_xir_standin import compile_model
from tests.graphs import random_feed, run

ZCU102 = backend_for(load_target("zcu102"))


class Listed(list):
    """Feeds in memory, as calibration samples."""

    @property
    def digest(self):
        return hashlib.sha256(
            b"".join(array.tobytes() for feed in self for array in feed.values())
        ).hexdigest()

    def read(self, indices):
        return (self[index] for index in indices)


def planned(model, feeds=None, precision="int8", effort="fast"):
    feeds, model = feeds or [random_feed(model, seed) for seed in range(4)], model.clone()
    legality = ZCU102.legalise(model)
    assert not legality.refused
    return Quantizer(
        model,
        Feeds.all_of(Listed(feeds)),
        ZCU102.target,
        precision,
        effort,
        legality.host,
        approximate=lambda model: ZCU102.approximate(model, legality.host),
        constrain=ZCU102.constrain,
    ).plan({})


def interpreted(folder, deploy, feed, names):
    """The model's outputs, from the written xmodel and the tail."""
    model, arrays = Xmodel(folder / deploy["model"]), []
    for port in model.inputs:
        (entry,) = [entry for entry in deploy["inputs"] if entry["tensor"] == port.name]
        array = feed[entry["name"]].astype(np.float64)
        array = array.transpose(0, 2, 3, 1) if entry.get("layout") == "nhwc" else array
        assert list(array.shape) == entry["shape"]
        arrays.append(
            np.floor(array * 2.0**port.fix_point + 0.5).clip(-128, 127).astype(np.int8).reshape(port.dims)
        )
    tensors = {}
    for port, array in zip(model.outputs, model.run(arrays), strict=True):
        (entry,) = [entry for entry in deploy["outputs"] if port.name.startswith(entry["name"])]
        tensors[entry["name"]] = array * np.float32(2.0**-port.fix_point)
    constants = dict(np.load(folder / tail.CONSTANTS)) if (folder / tail.CONSTANTS).exists() else {}
    return list(tail.Tail(deploy["tail"], constants, names)(tensors).values())


def assert_faithful(folder, deploy, simulated, feed):
    """One DPU subgraph, and the interpreter's integers in simulated.onnx. Returns the outputs."""
    log = compile_model(
        ["-x", "model.xmodel", "-a", "arch.json", "-o", "out", "-n", "out"], folder / "deploy"
    )
    assert "DPU subgraph number 1\n" in log and "CPU" not in log, log
    onnx.checker.check_model(simulated)
    names, expected = [output.name for output in simulated.graph.output], run(simulated, feed)
    # NumPy's and ONNX Runtime's float functions differ in the last bits, far under one step of int8.
    exact = {step["op"] for step in deploy["tail"]} <= {"Transpose", "Reshape", "Flatten", "Concat"}
    for ours, theirs in zip(expected, interpreted(folder, deploy, feed, names), strict=True):
        last_bit = max(
            1e-5, np.spacing(np.abs(ours).max())
        )  # a small coordinate is a difference of large ones
        np.testing.assert_allclose(
            ours, theirs, rtol=0 if exact else 1e-4, atol=0 if exact else last_bit, strict=True
        )
    return expected


def deployed(plan, folder, feed):
    deploy = ZCU102.lower(plan, {}, folder).deploy
    return assert_faithful(folder, deploy, onnx.load_from_string(to_bytes(ZCU102.simulate(plan))), feed)
