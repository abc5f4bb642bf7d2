"""Each limit of docs/limits.md, on files that only claim to be large."""

import json
import os
import pickle
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import edgekit
from edgekit import InputError
from edgekit.graph.load import read_model
from tests.graphs import Net
from tests.projects import write_project
from tests.tiny import compile_tiny, edit_manifest, write_tiny

# One process for all the cases, which may take a gigabyte beyond what the imports do.
CAPPED = """
import json, resource, sys
import edgekit.checking, edgekit.pipeline, edgekit.running
from edgekit.cli import main
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
for arguments in json.loads(sys.argv[1]):
    main([*arguments, "--json"])
    print("\\0")
"""


def external(name, shape, location):
    tensor = onnx.TensorProto(name=name, data_type=onnx.TensorProto.FLOAT, dims=shape)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    return tensor


def saved(path, proto):
    path.write_bytes(proto.SerializeToString())
    return str(path)


def sparse(path, size):
    with path.open("ab") as file:
        file.truncate(size)
    return str(path)


def small():
    net = Net()
    return net.proto(net.Relu(net.x))


def many_readers_of_one_file(folder):
    sparse(folder / "weights.bin", 2**28)
    proto = small()
    proto.graph.initializer.extend(external(f"w{index}", [2**26], "weights.bin") for index in range(20))
    return saved(folder / "readers.onnx", proto)


def nested_functions(folder):
    """2**40 nodes in a few kilobytes."""
    proto = small()
    proto.opset_import.append(helper.make_opsetid("own", 1))
    for level in range(40):
        op, domain = (f"f{level - 1}", "own") if level else ("Relu", "")
        nodes = [helper.make_node(op, [a], [b], domain=domain) for a, b in ("ab", "bc")]
        proto.functions.append(
            helper.make_function("own", f"f{level}", ["a"], ["c"], nodes, proto.opset_import)
        )
    proto.graph.node[0].op_type, proto.graph.node[0].domain = "f39", "own"
    return saved(folder / "functions.onnx", proto)


def with_constant(folder, count):
    net = Net()
    total = net.ReduceSum(net.ConstantOfShape([count]))
    return saved(folder / f"constant{count}.onnx", net.proto(net.Add(net.x, total)))


def png_header(path, side):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(99))) + chunk(b"IEND", b"")
    )
    return str(path.parent)


def npy_header(path, shape, by_column=False):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": by_column, "shape": shape}
        )
    return str(path)


@pytest.mark.skipif(sys.platform != "linux", reason="caps its memory through /proc")
def test_what_is_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    wide = Net((1, 3, 40_000, 40_000))
    tiny = ["compile", "--config", str(write_tiny(tmp_path)), "-o", str(tmp_path / "out")]
    png_header(tmp_path / "masks/0.png", 20_000)
    cases = [
        (["check", sparse(tmp_path / "large.onnx", 2**31)], "over 2 GB"),
        (["check", many_readers_of_one_file(tmp_path)], "over 2 GB"),
        (["check", nested_functions(tmp_path)], "more than 100,000 nodes"),
        (["check", str(wide.save(tmp_path / "wide.onnx", wide.Relu(wide.x)))], "'x' would be [1, 3, 40000"),
        (["check", with_constant(tmp_path, 2**40)], "1,073,741,824 elements"),
        (["check", with_constant(tmp_path, 2**29)], "ConstantOfShape 'constantofshape0' makes is over 2 GB"),
        ([*tiny, "--calib", png_header(tmp_path / "huge/a.png", 30_000)], "170 megapixels"),
        ([*tiny, "--labels", str(tmp_path / "masks")], "170 megapixels"),
        ([*tiny, "--calib", npy_header(tmp_path / "many.npy", (10**10, 3, 16, 24))], "limit is 2,000,000"),
        ([*tiny, "--calib", npy_header(tmp_path / "whole.npy", (10**6, 3, 16, 24), True)], "read whole"),
        (["check", "--config", sparse(tmp_path / "large.toml", 2**31 + 1)], "over 2 GB"),
    ]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, json.dumps([arguments for arguments, _ in cases])],
        capture_output=True,
        text=True,
        cwd=Path(edgekit.__file__).parent.parent,
        env={**os.environ, "MALLOC_ARENA_MAX": "1"},
        timeout=300,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    for (_, cause), answer in zip(cases, done.stdout.split("\0")[:-1], strict=True):
        assert cause in json.loads(answer)["error"]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("way", ["absolute", "link", "folder link", "constant"])
def test_external_weights_stay_inside_the_models_folder(tmp_path, way):
    folder, outside, proto = tmp_path / "model", tmp_path / "outside.bin", small()
    folder.mkdir()
    outside.write_bytes(bytes(4))
    (folder / "link").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    places = {"absolute": str(outside), "link": "link", "folder link": "up/outside.bin"}
    if way == "constant":
        proto.graph.node.append(
            helper.make_node("Constant", [], ["w"], value=external("w", [1], "../outside.bin"))
        )
    else:
        proto.graph.initializer.append(external("w", [1], places[way]))
    with pytest.raises(InputError, match="leads outside its folder"):
        read_model(saved(folder / "model.onnx", proto))


class Marks:
    """Unpickling this makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_pickle_is_loaded(tmp_path):
    config, mark = write_project(tmp_path, "classify"), tmp_path / "mark"
    objects = np.array([Marks(mark)])
    np.save(tmp_path / "objects.npy", objects)
    np.savez(tmp_path / "objects.npz", image=objects)
    for name in ("plain.npy", "plain.npz", "model.pt"):
        (tmp_path / name).write_bytes(pickle.dumps(Marks(mark)))
    for name in ("objects.npy", "objects.npz", "plain.npy", "plain.npz"):
        with pytest.raises(InputError, match=name):
            edgekit.eval(config=config, val=tmp_path / name, labels=tmp_path / name)
    with pytest.raises(InputError, match="not an ONNX model"):
        edgekit.check(tmp_path / "model.pt", config=config)
    assert not mark.exists()
    np.load(tmp_path / "objects.npy", allow_pickle=True)
    assert mark.exists()


def test_only_commands_that_predict_run_a_bundles_decoder(tmp_path):
    mark, config = tmp_path / "mark", write_tiny(tmp_path, 'output.decoder = "own.py"')
    (tmp_path / "own.py").write_text(
        f"open({str(mark)!r}, 'w').close()\ndecode = lambda outputs, size: outputs[0]"
    )
    bundle = edgekit.compile(config=config, output=tmp_path / "bundle", precision="fp32").bundle
    mark.unlink()
    assert edgekit.verify(bundle).passed
    edgekit.report(bundle)
    assert edgekit.verify(edgekit.package(bundle, format="tar").path).passed
    assert not mark.exists()
    edgekit.eval(bundle)
    assert mark.exists()


def test_a_bundles_file_list_stays_inside_it(tmp_path):
    bundle = compile_tiny(tmp_path, precision="fp32")
    (bundle / "link").symlink_to(tmp_path / "tiny.onnx")
    files = json.loads((bundle / "manifest.json").read_text())["files"]
    for name in ("../tiny.onnx", str(tmp_path / "tiny.onnx"), "link"):
        edit_manifest(bundle, lambda manifest, name=name: manifest.update(files={**files, name: "0" * 64}))
        for command in (edgekit.verify, edgekit.package, edgekit.compile):
            with pytest.raises(InputError, match="outside the bundle"):
                command(bundle)
