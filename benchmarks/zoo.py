"""The example segmenters, compressed: the table of docs/zoo.md. Needs ../shared/data.

python -m benchmarks.zoo [--recover MINUTES] [--networks NAME...] [--timings]
"""

import argparse
import json
import runpy
from functools import partial

import cv2

import edgekit
from benchmarks import common
from edgekit.project import open_project
from edgekit.runtime import Model
from edgekit.runtime.class_map import argmax_planes
from edgekit.runtime.images import find_files

EXAMPLES = common.HERE.parent / "examples"
DATA = common.HERE.parent.parent / "shared" / "data"
BOARDS = {"erf-pspnet": "jetson-tx1", "paving": "atlas310"}
CUT = 0.3
DEEP_CUTS = {"erf-pspnet": 0.55, "paving": 0.87}  # for three times the speed within one point
BUILDS = {"cpu": "int8", "cpu-cut": "cut by 30%", "cpu-deep": "cut deep"}


def data_of(name):
    """Training images to calibrate and recover on, and the held-out ones."""
    if name == "erf-pspnet":
        training = find_files(DATA / "camvid/images/train")
        return common.linked(common.WORK / "camvid128", training[::3]), DATA / "camvid/images/test"
    photos = common.WORK / "photos"
    if not photos.exists():
        split = runpy.run_path(str(EXAMPLES / "paving/split.py"))["main"]
        split(DATA / "zebra", DATA / "tactile_paving", DATA / "imagenet_like/calib", photos)
    training = [file for folder in sorted(photos.glob("*-train/images")) for file in find_files(folder)]
    return common.linked(photos / "calib", training), photos / "zebra_crossing-test/images"


def bundle_of(name, label):
    return common.WORK / "zoo" / f"{name}-{label}"


def compile_row(name, label, **options):
    calib, val = data_of(name)
    bundle, config = bundle_of(name, label), EXAMPLES / name / "edgekit.toml"
    edgekit.compile(config=config, calib=calib, val=val, output=bundle, prepare_only=True, **options)
    manifest = json.loads((bundle / "manifest.json").read_text())
    figures = manifest["figures"]
    before, after = (figures["accuracy"][key]["value"] for key in ("float", "compressed"))
    removed = figures.get("pruning", {}).get("removed", 0)
    build = manifest["target"]["name"], manifest["settings"]["precision"], f"{removed:.0%}"
    common.row(name, *build, f"{before:.2f}", f"{after:.2f}", f"{before - after:.2f}")


def float_predictor(name, threads):
    """The exported file in ONNX Runtime, with the usual steps around it in OpenCV and NumPy."""
    project = open_project(None, EXAMPLES / name / "edgekit.toml")
    session, image = common.session(project.source, threads), project.processing["image"]

    def predict(frame):
        size = image["width"], image["height"]
        blob = cv2.dnn.blobFromImage(frame, 1 / image["std"][0], size, image["mean"])
        ids = argmax_planes(session.run(None, {"image": blob})[0][0])
        return cv2.resize(ids, frame.shape[1::-1], interpolation=cv2.INTER_NEAREST)

    return predict


def timing_row(name):
    frame, cells = cv2.imread(str(find_files(data_of(name)[1])[0])), []
    for threads in (1, 2):
        models = [Model(bundle_of(name, label), threads) for label in BUILDS]
        runs = [
            partial(each, frame) for each in (float_predictor(name, threads), *(m.predict for m in models))
        ]
        cells += [f"{ratio:.2f}x" for ratio in common.speedups(*runs, rest=0.1 * (threads > 1))]
    common.row(name, *cells)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo", description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=BOARDS, default=list(BOARDS))
    parser.add_argument("--recover", type=float, default=3, help="minutes for each cut")
    parser.add_argument("--timings", action="store_true", help="only time the bundles of an earlier run")
    arguments = parser.parse_args()
    if not DATA.is_dir():
        parser.error(f"{DATA} is absent. It holds third-party images, which edgekit cannot ship.")
    if not arguments.timings:
        common.table("Accuracy", "Network", "Target", "Precision", "Cut", "Float mIoU", "Compiled", "Drop")
        for name in arguments.networks:
            compile_row(name, "board", target=BOARDS[name])
            compile_row(name, "cpu")
            compile_row(name, "cpu-cut", prune=CUT, recover=arguments.recover, max_drop="none")
            compile_row(name, "cpu-deep", prune=DEEP_CUTS[name], recover=arguments.recover, max_drop="none")
    headers = [f"{build}, {threads}" for threads in ("1 thread", "2 threads") for build in BUILDS.values()]
    common.table("Frame to class map on cpu, speed over the float model", "Network", *headers)
    for name in arguments.networks:
        timing_row(name)


if __name__ == "__main__":
    main()
