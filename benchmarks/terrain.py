"""The terrain and paving aids: the tables of docs/aids/terrain.md and docs/aids/paving.md.

python -m benchmarks.terrain [--parts PART...] [--segmenters NAME...] [--tune]
"""

import argparse
import itertools
import json
import time
from collections import defaultdict

import numpy as np

import edgekit
from benchmarks import paving, terrain_area, terrain_courses, terrain_sound
from benchmarks.common import HERE, WORK, calibration, config_of, linked, row, table
from edgekit.assist.paving import Paving
from edgekit.assist.signals import RATE
from edgekit.assist.sources import Recording
from edgekit.assist.terrain import Terrain
from edgekit.data.scenes.walks import TEST_COURSES
from edgekit.runtime.images import find_files
from edgekit.runtime.model import Model

DATA = HERE.parent.parent / "shared" / "data"
CONFIGS = {
    "ERF-PSPNet": HERE.parent / "examples/erf-pspnet/edgekit.toml",
    "ESPNet": config_of("espnet"),
    "paving": HERE.parent / "examples/paving/edgekit.toml",
    "example": HERE.parent / "edgekit.toml",
}
SEGMENTERS = "ERF-PSPNet", "ESPNet"
PARTS = "courses", "model-courses", "stairs", "area", "sound", "streets", "paving", "timings"
FRAME_RATE = 30


def bundle_of(name):
    """Compiled to int8 for this CPU, once."""
    folder = WORK / "aids" / name
    if not folder.exists():
        edgekit.compile(
            config=CONFIGS[name], calib=_calib(name), output=folder, effort="fast", max_drop="none"
        )
    return folder


def _calib(name):
    if name == "paving":
        files = find_files(DATA / "zebra/images")[::8] + find_files(DATA / "tactile_paving/images")
        return linked(WORK / "paving-calib", files)
    return calibration("espnet") if name in SEGMENTERS else None


def model_of(name):
    return Model(bundle_of(name), threads=1)


def timings(segmenters):
    stages = "Network, ms", "Of which its tail", "Input", "Decoding", "Aid"
    columns = "Frames", *stages, "Outside / network", "Sound / its length"
    table("CPU time a frame on one thread, medians", "Aid", *columns)
    rgbd = list(Recording(DATA / "gmrp_rgbd", camera=terrain_area.CAMERA))
    for name in segmenters:
        row(f"terrain, {name}", "1280x720", *_timed(Terrain, name, rgbd))
    for name in ("tactile_paving", "zebra"):
        frames = list(itertools.islice(Recording(DATA / name), 30))
        row(f"paving, {name}", "{1}x{0}".format(*frames[0].camera.size), *_timed(Paving, "paving", frames))


def _timed(aid_class, name, frames, count=90):
    model, spent = model_of(name), defaultdict(list)

    def counted(stage, function):
        def call(*arguments):
            start = time.thread_time()
            result = function(*arguments)
            spent[stage].append(1000 * (time.thread_time() - start))
            return result

        return call

    # The tail is the compiled model's last layers, which run in NumPy: here the enlarging of its scores.
    model.engine.run, model.tail = counted("engine", model.engine.run), counted("tail", model.tail)
    model.preprocess = counted("input", model.preprocess)
    model.postprocess = counted("decode", model.postprocess)
    aid = aid_class([model])
    step = counted("all", lambda frame: [json.dumps(event.to_json()) for event in aid.step(frame)])
    sound = counted("sound", aid.sound)
    for number, frame in enumerate(itertools.islice(itertools.cycle(frames), count)):
        step(frame._replace(time=number / FRAME_RATE))
        sound(RATE // FRAME_RATE)
    ms = {stage: np.array(times) for stage, times in spent.items()}
    network = ms["engine"] + ms["tail"]
    outside = ms["all"] - network
    own = outside - ms["input"] - ms["decode"]
    parts = network, ms["tail"], ms["input"], ms["decode"], own, outside / network
    playing = np.median(ms["sound"]) * FRAME_RATE / 1000
    return *(f"{np.median(part):.2f}" for part in parts), f"{playing:.4f}"


def _on_rgbd(segmenters):
    terrain_area.area({name: model_of(name) for name in segmenters}, DATA)
    terrain_sound.recording(bundle_of(segmenters[0]), DATA)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.terrain", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--segmenters", nargs="+", choices=SEGMENTERS, default=SEGMENTERS)
    parser.add_argument("--tune", action="store_true", help="walk other courses than the test's")
    arguments = parser.parse_args()
    seeds, segmenters = range(120, 220) if arguments.tune else TEST_COURSES, arguments.segmenters
    rendered = {
        "courses": lambda: terrain_courses.courses(seeds),
        "model-courses": lambda: terrain_courses.courses(seeds[:30], model_of("example")),
        "stairs": lambda: terrain_courses.missed_flights(seeds[:20]),
        "sound": terrain_sound.cues,
        "streets": lambda: paving.rendered(model_of("example")),
    }
    real = {
        "area": lambda: _on_rgbd(segmenters),
        "paving": lambda: paving.real(model_of("paving"), DATA),
        "timings": lambda: timings(segmenters),
    }
    if real.keys() & arguments.parts and not DATA.is_dir():
        parser.error(f"{DATA} is absent. The parts that need no real data are {', '.join(rendered)}.")
    WORK.mkdir(exist_ok=True)
    for part in arguments.parts:
        (rendered | real)[part]()


if __name__ == "__main__":
    main()
