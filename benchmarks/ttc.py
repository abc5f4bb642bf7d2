"""SimpleTTC and the ttc aid: the tables of examples/simple-ttc/README.md and docs/aids/ttc.md.

python -m benchmarks.ttc [network] [warnings] [lidar] [timing]
"""

import argparse
import collections
import functools
import tempfile
from pathlib import Path

import numpy as np

import edgekit
from benchmarks.common import HERE, WORK, config_of, row, session, table
from edgekit.assist.ranging import box_depths
from edgekit.assist.sources import Recording
from edgekit.assist.ttc.aid import TimeToCollision
from edgekit.assist.ttc.readings import HORIZON
from edgekit.data import kitti, tracks
from edgekit.data.scenes.walks import KINDS, Rig, course, observe, stroll
from edgekit.data.scenes.walks.encounters import REACH, TEST_ENCOUNTERS, Encounter, visible_boxes
from edgekit.runtime.decode import Detections
from edgekit.runtime.model import Model
from edgekit.runtime.nms import overlaps
from edgekit.zoo.ttc.samples import compare, detected
from edgekit.zoo.ttc.splits import TEST_SEQUENCES, VALIDATION_ENCOUNTERS

EXAMPLE = HERE.parent / "examples" / "simple-ttc"
SHARED = HERE.parent.parent / "shared" / "data"
COMPILED = [("cpu", "fp32"), ("jetson-tx1", "fp32"), ("jetson-tx1", "fp16"), ("cpu", "int8")]
CAR = {"reach": kitti.REACH, "width": 2.0}


@functools.cache
def bundle(config, target="cpu", precision=None):
    folder = Path(tempfile.mkdtemp(prefix="ttc-", dir=_scratch().name)) / "bundle"
    edgekit.compile(config=config, target=target, precision=precision, output=folder, max_drop="none")
    return folder


@functools.cache
def _scratch():
    WORK.mkdir(exist_ok=True)
    return tempfile.TemporaryDirectory(dir=WORK)


def predictor(file):
    model = session(file, threads=1)
    return lambda frames: np.array([model.run(None, {"frames": one[None]})[0].item() for one in frames])


def network(seeds):
    sets = {"Rendered walks": detected([track for seed in seeds for track in Encounter(seed).tracks()])}
    if (labels := SHARED / "kitti_tracking" / "label_02").is_dir() and seeds is TEST_ENCOUNTERS:
        sets["KITTI"] = detected(
            [t for name in TEST_SEQUENCES for t in kitti.read_tracks(labels / f"{name}.txt")]
        )
    else:
        print("KITTI: not measured (it needs ../shared/data, and the test seeds)")
    for name, samples in sets.items():
        figures = compare(samples, predictor(EXAMPLE / "simple-ttc.onnx"))
        for target, precision in COMPILED:
            file = bundle(EXAMPLE / "edgekit.toml", target, precision) / "simulated.onnx"
            figures[f"compiled for {target}, {precision}"] = samples.errors(predictor(file)(samples.fitted))
        columns = list(figures["SimpleTTC"])
        table(f"{name}: mean error in seconds over {samples.arriving.sum()} sightings", "", *columns)
        for method, errors in figures.items():
            row(method, *(f"{errors[c]:.1%}" if c == "false alarms" else f"{errors[c]:.3f}" for c in columns))


def detections(view, rng):
    """The true boxes with a detector's noise, and which body each one is."""
    indices, boxes = visible_boxes(view)
    noisy = boxes + tracks.EDGE_NOISE * np.tile(boxes[:, 2:] - boxes[:, :2], 2) * rng.normal(size=boxes.shape)
    kinds, kept = (
        np.array([view.way.bodies[i].kind for i in indices], int),
        rng.random(len(boxes)) >= tracks.MISSED,
    )
    return Detections(noisy[kept], np.full(kept.sum(), 0.9), kinds[kept]), indices, boxes


def hear(walk, aid):
    """By obstacle: each event that is about it, and by how much it misses the wearer when it arrives."""
    rng, heard, gaps = np.random.default_rng(walk.seed), collections.defaultdict(list), {}
    for frame in range(120):
        view, present = walk.view(frame)
        found, indices, boxes = detections(view, rng)
        for index, body in zip(present, view.way.bodies, strict=True):
            if walk.distances[index, frame] >= REACH:
                gaps[index] = abs(body.x) - body.size[0] / 2
        for event in aid.step(observe(view), detect=found):
            fit = overlaps(event.details["box"][None], boxes)[0] if event.kind == "collision" else np.zeros(0)
            if fit.max(initial=0) > 0.4:
                heard[present[indices[fit.argmax()]]].append(event)
    return heard, gaps


def warnings(seeds):
    """The whole aid, with its own tracker. What arrives within 0.25 m of the wearer's middle would hit."""
    leads, errors, beside = collections.defaultdict(list), collections.defaultdict(list), []
    model = Model(bundle(EXAMPLE / "edgekit.toml"), threads=1)
    for walk in map(Encounter, seeds):
        heard, gaps = hear(walk, TimeToCollision([model], classes=KINDS))
        for index, gap in gaps.items():
            group, events, way = walk.groups[index], heard[index], walk.distances[index]
            arrival = np.interp(0, REACH - way, walk.times, np.nan, np.inf) if way[-1] < way[0] else np.inf
            told = [(e.details["seconds"], arrival - e.time) for e in events]
            errors[group] += [abs(said - true) for said, true in told if said < HORIZON >= true > 0]
            if 2 < arrival < 12 and gap < 0.25:
                leads[group].append(arrival - next((e.time for e in events if e.say), np.inf))
            elif gap > 1:
                beside.append(any(e.state == "danger" for e in events))
    headers = "Obstacles", "Would hit", "Announced", "1 s ahead", "Median lead, s", "Error, s"
    table("The aid on rendered walks", *headers)
    for group, lead in sorted(leads.items()):
        counts = len(lead), sum(s > 0 for s in lead), sum(s >= 1 for s in lead)
        row(group, *counts, f"{np.median(lead):.1f}", f"{np.mean(errors[group]):.2f}")
    print(f"\nDanger for {sum(beside)} of the {len(beside)} obstacles that pass more than 1 m aside.")


def lidar_distance(observation):
    """To the car ahead, from the points in the lane alone: no detector and no tracker."""
    x, y, z = observation.points.T
    ahead = np.median(x[(np.abs(y) < 0.6) & (z > -1.3) & (z < -0.7) & (x > 2) & (x < 12)])
    return ahead + observation.laser[2, 3]


def timed_run(aid, observations, **fed):
    """Each frame's events, and the median milliseconds by stage."""
    events, stages = [], collections.defaultdict(list)
    for index, observation in enumerate(observations):
        events.append(aid.step(observation, **{task: values[index] for task, values in fed.items()}))
        for stage, seconds in aid.times.items():
            stages[stage].append(seconds * 1e3)
    return events, {stage: np.median(times) for stage, times in stages.items()}


@functools.cache
def drives():
    frames = list(Recording(SHARED / "kitti_lidar"))
    configs = [config_of("yolox_nano"), EXAMPLE / "edgekit.toml", config_of("tcmonodepth")]
    detector, network, depth = (Model(bundle(c, "cpu", "fp32"), threads=1) for c in configs)
    # The scale is stated as a user would find it: from one known distance, here the car's in the first frame.
    first = frames[0]
    boxes = detector.predict(first.image).boxes
    car = boxes[np.abs(boxes[:, ::2].mean(1) - first.camera.cx).argmin()]
    scale = lidar_distance(first) * box_depths(first._replace(depth=depth.predict(first.image).depth), car)[0]
    names = (SHARED / "coco128" / "classes.txt").read_text().splitlines()
    camera_only = [frame._replace(points=None) for frame in frames]
    with_model = TimeToCollision([detector, network, depth], CAR | {"depth_scale": scale}, names)
    return frames, {
        "lidar": timed_run(TimeToCollision([detector, network], CAR, names), frames),
        f"depth model, scale {scale:.1f}": timed_run(with_model, camera_only),
    }


def is_ahead(event):
    """Whether it is about the car ahead, which alone covers this pixel throughout."""
    left, top, right, bottom = event.details["box"]
    return left < 630 < right and top < 280 < bottom


def lidar(_):
    frames, runs = drives()
    times, distance = np.array([(frame.time, lidar_distance(frame)) for frame in frames]).T
    truth = np.maximum(np.interp(0, kitti.REACH - distance, times) - times, 0)
    speed = (distance[:-2] - distance[2:]) / 0.2
    columns = {
        "True": truth[2:],
        "Distance over speed": np.clip((distance[2:] - kitti.REACH) / np.maximum(speed, 1e-6), 0, HORIZON),
    }
    for name, (events, _) in runs.items():
        timed = [[e for e in each if e.kind == "collision"] for each in events]
        seconds = [next((e.details["seconds"] for e in each if is_ahead(e)), HORIZON) for each in timed]
        columns[f"Aid, {name}"] = np.minimum(seconds, HORIZON)[2:]
        said = [
            f"{e.time:.1f} s {e.say}{' (ahead)' * bool(is_ahead(e))}" for each in timed for e in each if e.say
        ]
        print(f"\n{name}: {'; '.join(said)}")
    table(f"Seconds until the car ahead is {kitti.REACH:g} m away", "Time, s", "Distance, m", *columns)
    for index in range(2, len(times), 4):
        row(
            f"{times[index]:.1f}",
            f"{distance[index]:.2f}",
            *(f"{c[index - 2]:.2f}" for c in columns.values()),
        )
    row("Mean error", "", *(f"{np.abs(c - truth[2:]).mean():.2f}" for c in columns.values()))


def timing(_):
    views, rng = list(stroll(course(3), Rig((480, 640), pitch=0.15, rate=10)))[:60], np.random.default_rng(0)
    aid = TimeToCollision([Model(bundle(EXAMPLE / "edgekit.toml"), threads=1)], classes=KINDS)
    found = [detections(view, rng)[0] for view in views]
    runs = {"640x480 depth, boxes fed": timed_run(aid, [observe(v, image=True) for v in views], detect=found)}
    if SHARED.is_dir():
        runs |= {f"1242x375, {name}": run for name, run in drives()[1].items()}
    table(
        "Milliseconds a frame, one thread",
        "Input",
        "Networks",
        "Their input and decoding",
        "The aid",
        "Share outside",
    )
    for name, (_, stages) in runs.items():
        networks = sum(ms for stage, ms in stages.items() if stage.endswith("network"))
        around = sum(ms for stage, ms in stages.items() if stage.endswith(("input", "decode")))
        own = sum(stages.values()) - networks - around
        share = f"{(own + around) / networks:.2f}" if around else ""
        row(name, f"{networks:.2f}", f"{around:.2f}", f"{own:.2f}", share)
    for name, (_, stages) in runs.items():
        print(f"\n{name}:", ", ".join(f"{stage} {ms:.2f}" for stage, ms in stages.items()))


def main():
    parts = {part.__name__: part for part in (network, warnings, lidar, timing)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ttc", description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--tuning", action="store_true", help="use the validation walks, not the test walks")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        if name not in parts:
            parser.error(f"there is no part {name!r}")
        if name == "lidar" and not SHARED.is_dir():
            print("lidar: not measured (../shared/data is absent)")
        else:
            parts[name](VALIDATION_ENCOUNTERS[:30] if arguments.tuning else TEST_ENCOUNTERS)


if __name__ == "__main__":
    main()
