"""Each of our readers, on seeded damage to a good file: it gives a result or an InputError, and no crash."""

import json
import random
import re

import numpy as np
import pytest

import edgekit
from edgekit.assist.calibration import camera_of, read_calibration
from edgekit.assist.sensor_files import read_scan
from edgekit.backends import backend_for
from edgekit.config import load_config
from edgekit.data.arrays import open_arrays
from edgekit.data.boxes import read_coco, read_yolo
from edgekit.data.classes import class_ids, read_classes
from edgekit.data.pairing import Header
from edgekit.data.tables import Table
from edgekit.graph.load import fix_shapes, read_model
from edgekit.runtime.images import read_image
from edgekit.target import load_target
from edgekit.target.profile import profile_paths
from tests.compiling import classifier
from tests.projects import save, solid
from tests.tiny import CONFIG, compile_tiny

ROUNDS = 60
WORDS = [b"", b"-1", b"0", b"1e999", b"NaN", b"null", b"9" * 30, b"9" * 5000, b"[]", b"{}", b'""', b"true"]
WORDS += [b"\0", b"\xff", b'"', b"\n", b"[" * 3000, b"1.5", "\N{SUPERSCRIPT TWO}".encode(), b'"\\u0000"']
OUTPUT = {"classes": None, "class_count": 2}
RIG = "fov: 70\nimage_width = 640\nheight: 1.2\nlaser_to_camera: 0 -1 0 0 0 0 -1 0 1 0 0 0\n"
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "height": 8, "width": 12}, {"id": 2, "file_name": "b.png"}],
    "categories": [{"id": 1, "name": "cat"}, {"id": 3, "name": "dog"}],
    "annotations": [{"image_id": 1, "category_id": 3, "bbox": [1, 2, 3, 4], "iscrowd": 0}],
}


def damaged(content, seed):
    """Half the time one word is replaced, as that passes the parser and reaches the code behind it."""
    draw = random.Random(seed)
    if draw.random() < 0.5:
        start, stop = draw.choice([word.span() for word in re.finditer(rb'"[^"\n]*"|[\w.-]+', content)])
        return content[:start] + draw.choice(WORDS) + content[stop:]
    at, byte = draw.randrange(len(content)), draw.randbytes(1)
    ends = [b"", byte + content[at + 1 :], byte + content[at + 1 :], content[at + 1 :], content[at // 2 :]]
    return content[:at] + draw.choice(ends)


def readers(folder):
    """For each kind of file: a good one, and what reads it."""
    images = [save(folder / name, solid(0), orientation=3) for name in ("a.png", "b.png")]
    np.save(folder / "a.npy", np.ones((2, 3), np.float32))
    np.savez_compressed(folder / "a.npz", x=np.ones((2, 3)))
    (folder / "yolo").mkdir()

    def file(name, content):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    def arrays(path):
        return [(array.whole(), next(array.rows([0]))) for array in open_arrays(path).values()]

    def labels(path):
        return class_ids(Table(images, path).classes([]).values(), None, 2, path, [])

    def profile(name):
        return file(f"{name}.toml", profile_paths()[name].read_bytes()), lambda p: backend_for(load_target(p))

    def picture(name):
        return save(folder / name, solid(1), orientation=6), lambda p: (read_image(p), Header.of(p).upright)

    return {
        "config": (file("edgekit.toml", CONFIG + '[matrix]\ntargets = ["cpu"]\nprune = [0.3]'), load_config),
        "cpu profile": profile("cpu"),
        "dpu profile": profile("kv260"),
        "classes": (file("classes.txt", "0 cat\n1 dog\n"), read_classes),
        "class table": (file("classes.csv", "Pets\nname;id\ncat;0\ndog;1\n"), read_classes),
        "class json": (file("classes.json", '{"cat": 0, "dog": 1}'), read_classes),
        "labels": (file("labels.csv", "file,label\na.png,0\nb.png,1\n"), labels),
        "numbers": (file("n.csv", "file;x\na.png;1,5\nb.png;2\n"), lambda p: Table(images, p).numbers(1, [])),
        "coco": (file("coco.json", json.dumps(COCO)), lambda path: read_coco(images, path, OUTPUT, [])),
        "yolo": (
            file("yolo/a.txt", "1 0.5 0.5 0.2 0.2\n"),
            lambda p: read_yolo(images, p.parent, OUTPUT, []),
        ),
        "calibration": (file("rig.txt", RIG), lambda path: camera_of(read_calibration(path, {}), (48, 64))),
        "calibration json": (file("rig.json", '{"fov": 70, "pitch": 5}'), lambda p: read_calibration(p, {})),
        "scan": (file("scan.csv", "angle,range\n-0.5,1.25\n0.5,inf\n"), read_scan),
        "scan json": (file("scan.json", '{"ranges": [1, null], "angles": [0, 0.5]}'), read_scan),
        "npy": (folder / "a.npy", arrays),
        "npz": (folder / "a.npz", arrays),
        "png": picture("c.png"),
        "jpeg": picture("c.jpg"),
        "onnx": (
            file("m.onnx", classifier(width=1).SerializeToString()),
            lambda p: fix_shapes(read_model(p), {}),
        ),
    }


def bundle_readers(folder):
    bundle = compile_tiny(folder, precision="fp32")
    return {
        "manifest": (bundle / "manifest.json", lambda _: (edgekit.verify(bundle), edgekit.report(bundle))),
        "image": (edgekit.package(bundle, format="oci").path, edgekit.verify),
        "pictures": (bundle / "worst-images.json", lambda _: edgekit.report(bundle)),
    }


def crashes(path, read, seeds):
    good, found = path.read_bytes(), {}
    read(path)
    for seed in seeds:
        path.write_bytes(damaged(good, seed))
        try:
            read(path)
        except edgekit.InputError:
            continue
        except Exception as error:
            found[seed] = error
    path.write_bytes(good)
    return found


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [readers, bundle_readers])
def test_no_damage_crashes_a_reader(tmp_path, make):
    found = {kind: crashes(*reader, range(ROUNDS)) for kind, reader in make(tmp_path).items()}
    assert {kind: errors for kind, errors in found.items() if errors} == {}
