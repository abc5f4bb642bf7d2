"""Compiling a small graph on ready tensors, and judging the bundle with ONNX Runtime."""

import numpy as np
import onnx

import edgekit
from edgekit.compress.feeds import Feeds
from edgekit.config import Config
from edgekit.data.tensors import TensorSamples
from edgekit.graph.load import signature_of
from tests.graphs import Net, run, sqnr

# On graphs this small the cost model would leave most layers in float, and the tests would prove little.
ALL_INTEGER = {"quantization": {"only_where_faster": False}}


def pictures(count=24, shape=(3, 16, 16), seed=0):
    """Smooth, as pictures are, so that neighbouring inputs predict each other."""
    noise = np.random.default_rng(seed).normal(size=(count, *shape))
    for axis in range(2, noise.ndim):
        noise = noise + np.roll(noise, 1, axis) + np.roll(noise, 2, axis)
    return (noise / noise.std()).astype(np.float32)


def classifier(seed=0, width=32):
    net = Net(seed=seed)
    stem = net.Relu(net.conv(net.x, 3, width, name="stem"))
    inner = net.Relu(net.conv(stem, width, width, name="inner"))
    block = net.Relu(net.Add(stem, net.conv(inner, width, width, name="outer")))
    last = net.Relu(net.conv(block, width, width, strides=[2, 2], name="last"))
    return net.proto(net.gemm(net.Flatten(net.GlobalAveragePool(last)), width, 10, name="head"))


def compile_proto(folder, proto, samples=None, overrides=ALL_INTEGER, config=None, **options):
    folder.mkdir(exist_ok=True)
    onnx.save(proto, folder / "model.onnx")
    np.save(folder / "calib.npy", pictures() if samples is None else samples)
    options = {"max_drop": "none", "output": folder / "bundle", "prepare_only": True} | options
    config = Config(target=overrides, **(config or {}))
    return edgekit.compile(folder / "model.onnx", calib=folder / "calib.npy", config=config, **options)


def outputs(model, samples, index=0):
    return np.concatenate([run(model, {"x": sample[None]})[index] for sample in samples])


def closeness(proto, result, samples=None):
    """SQNR of the simulation on samples that calibration never saw."""
    samples = pictures(6, seed=9) if samples is None else samples
    return sqnr(outputs(proto, samples), outputs(result.bundle / "simulated.onnx", samples))


def feeds_for(folder, model, samples):
    np.save(folder / "feeds.npy", samples)
    return Feeds.all_of(TensorSamples(folder / "feeds.npy", signature_of(model).inputs))
