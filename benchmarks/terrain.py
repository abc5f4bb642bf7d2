"""The terrain and paving aids: the tables of docs/aids/terrain.md and docs/aids/paving.md.

python -m benchmarks.terrain [--parts courses area sound paving timings] [--tune]
"""

import argparse
import itertools
import json
import time
from collections import defaultdict

import numpy as np

import edgekit
from benchmarks import paving, terrain_area, terrain_courses, terrain_sound
from benchmarks.common import HERE, WORK, config_of, row, table
from edgekit.assist.paving import Paving
from edgekit.assist.signals import RATE
from edgekit.assist.sources import Recording
from edgekit.assist.terrain import Terrain
from edgekit.data.scenes.walks import TEST_COURSES
from edgekit.runtime.model import Model

DATA = HERE.parent.parent / "shared" / "data"
CONFIGS = {
    "ERF-PSPNet": HERE.parent / "examples/erf-pspnet/edgekit.toml",
    "ESPNet": config_of("espnet"),
    "paving": HERE.parent / "examples/paving/edgekit.toml",
    "example": HERE.parent / "edgekit.toml",
}
PARTS = ("courses", "area", "sound", "paving", "timings")
FRAME_RATE = 30


def bundle_of(name):
    """Compiled for this CPU with the defaults, once."""
    folder = WORK / "aids" / name
    if not folder.exists():
        edgekit.compile(config=CONFIGS[name], output=folder)
    return folder


def model_of(name):
    return Model(bundle_of(name), threads=1)


def timings():
    columns = "Frames", "Network, ms", "Input", "Decoding", "Aid", "Outside / network", "Sound / its length"
    table("CPU time a frame on one thread, medians", "Aid", *columns)
    rgbd = list(Recording(DATA / "gmrp_rgbd", camera=terrain_area.CAMERA))
    row("terrain, ERF-PSPNet", "1280x720", *_timed(Terrain, "ERF-PSPNet", rgbd))
    row("terrain, ESPNet", "1280x720", *_timed(Terrain, "ESPNet", rgbd))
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

    model.engine.run = counted("network", model.engine.run)
    model.preprocess, model.postprocess = (
        counted("input", model.preprocess),
        counted("decode", model.postprocess),
    )
    aid = aid_class([model])
    step = counted("all", lambda frame: [json.dumps(event.to_json()) for event in aid.step(frame)])
    sound = counted("sound", aid.sound)
    for number, frame in enumerate(itertools.islice(itertools.cycle(frames), count)):
        step(frame._replace(time=number / FRAME_RATE))
        sound(RATE // FRAME_RATE)
    network, before, after, whole = (
        np.array(spent[stage]) for stage in ("network", "input", "decode", "all")
    )
    parts = network, before, after, whole - network - before - after, whole / network - 1
    return *(
        f"{np.median(part):.2f}" for part in parts
    ), f"{np.median(spent['sound']) * FRAME_RATE / 1000:.4f}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.terrain", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=(*PARTS, "model-courses"), default=PARTS)
    parser.add_argument("--tune", action="store_true", help="walk other courses than the test's")
    arguments = parser.parse_args()
    seeds, parts = range(120, 220) if arguments.tune else TEST_COURSES, set(arguments.parts)
    if parts != {"courses"} and not DATA.is_dir():
        parser.error(f"{DATA} is absent. Without it, only `--parts courses` runs.")
    if "courses" in parts:
        terrain_courses.courses(seeds)
    if "model-courses" in parts:
        terrain_courses.courses(seeds[:10], [model_of("ERF-PSPNet")])
    if "area" in parts:
        terrain_area.area({name: model_of(name) for name in ("ERF-PSPNet", "ESPNet")}, DATA)
    if "sound" in parts:
        terrain_sound.cues()
        terrain_sound.recording(bundle_of("ERF-PSPNet"), DATA)
    if "paving" in parts:
        paving.rendered(model_of("example"))
        paving.real(model_of("paving"), DATA)
    if "timings" in parts:
        timings()


if __name__ == "__main__":
    main()
