"""The obstacles aid: its tracker and ranging on KITTI, its warnings on rendered walks, and its time.

python -m benchmarks.obstacles [--parts kitti walks safety timings] [--tune]
"""

import argparse
import itertools
import time
from collections import Counter, defaultdict

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

import edgekit
from benchmarks.common import HERE, WORK, config_of, row, table
from edgekit.assist.calibration import camera_of, read_calibration
from edgekit.assist.events import Unknown
from edgekit.assist.guard import Guard, Safety
from edgekit.assist.observation import Observation
from edgekit.assist.obstacles import Obstacles
from edgekit.assist.ranging import depth_from_size, usual_size
from edgekit.assist.signals import RATE
from edgekit.assist.sources import Recording
from edgekit.assist.tracking import Tracker
from edgekit.config import load_config
from edgekit.data.scenes.walks import KINDS, TEST_COURSES, Rig, course, observe, walk
from edgekit.data.scenes.walks.encounters import visible_boxes
from edgekit.runtime.decode import Detections
from edgekit.runtime.model import Model
from edgekit.runtime.nms import overlaps

DATA = HERE.parent.parent / "shared" / "data"
NAMES = ["car", "van", "truck", "tram", "pedestrian", "cyclist"]
JITTER, MISSED = 0.04, 0.15  # a detector's faults: each edge's error as a share of the box, and boxes lost
TEST_WALKS, TUNING_WALKS = TEST_COURSES[:30], range(12)
IN_TIME = 1.0  # seconds before a collision


def detected(boxes, labels, rng):
    """True boxes as a detector would give them, and which were kept."""
    kept = np.flatnonzero(rng.random(len(boxes)) >= MISSED)
    sizes = np.tile(boxes[kept, 2:] - boxes[kept, :2], 2)
    noisy = boxes[kept] + rng.normal(0, JITTER, sizes.shape) * sizes
    return Detections(noisy, rng.uniform(0.4, 0.95, len(kept)), np.asarray(labels, int)[kept]), kept


def kitti_sequences(tune):
    """Every other sequence is for tuning. A row: id, class, box, h, w, l, x, y, z, yaw."""
    for path in sorted((DATA / "kitti_tracking/label_02").glob("*.txt"))[0 if tune else 1 :: 2]:
        frames = defaultdict(list)
        for frame, track, kind, _, _, _, *numbers in map(str.split, path.read_text().splitlines()):
            if kind.lower() in NAMES:
                frames[int(frame)].append([int(track), NAMES.index(kind.lower()), *map(float, numbers)])
        camera = camera_of(read_calibration(path.parent.parent / "calib" / path.name, {}), (375, 1242))
        rng = np.random.default_rng(int(path.stem))
        truths = [np.array(frames[number]).reshape(-1, 13) for number in range(max(frames) + 1)]
        yield camera, [(truth, *detected(truth[:, 2:6], truth[:, 1], rng)) for truth in truths]


def own_tracker():
    tracker, clock = Tracker(), itertools.count(0, 0.1)
    return lambda found: [(t.id, t.box) for t in tracker.update(next(clock), found) if t.seen]


def overlap_tracker():
    """The usual baseline: the best assignment to each track's last box, which is kept for a second."""
    last, fresh, frames = {}, itertools.count(), itertools.count()

    def update(found):
        now = next(frames)
        live = [key for key, (frame, _) in last.items() if now - frame <= 10]
        fit = overlaps(np.array([last[key][1] for key in live]).reshape(-1, 4), found.boxes)
        pairs = zip(*linear_sum_assignment(-fit), strict=True)
        owners = {column: live[index] for index, column in pairs if fit[index, column] > 0.1}
        ids = [owners[index] if index in owners else next(fresh) for index in range(len(found.boxes))]
        last.update({key: (now, box) for key, box in zip(ids, found.boxes, strict=True)})
        return list(zip(ids, found.boxes, strict=True))

    return update


def byte_tracker():
    import supervision

    tracker = supervision.ByteTrack(frame_rate=10)

    def update(found):
        given = supervision.Detections(found.boxes, confidence=found.scores, class_id=found.classes)
        tracked = tracker.update_with_detections(given)
        return list(zip(tracked.tracker_id, tracked.xyxy, strict=True))

    return update


def owner(box, boxes):
    fit = overlaps(np.asarray(box, float)[None], boxes)[0]
    return int(fit.argmax()) if fit.any() else None


def tracking(sequences):
    table("Tracking KITTI's boxes", "tracker", "boxes given an id", "id switches", "IDF1", "ms a frame")
    trackers = {"edgekit": own_tracker, "overlap only": overlap_tracker, "ByteTrack": byte_tracker}
    for name, make in trackers.items():
        switches = given = tracked = agreed = frames = seconds = 0
        try:
            updates = [make() for _ in sequences]
        except ImportError:
            row(name, "not measured: supervision is not installed", "", "", "")
            continue
        for update, (_, sequence) in zip(updates, sequences, strict=True):
            last, pairs = {}, Counter()
            for truth, found, kept in sequence:
                start = time.process_time()
                tracks = update(found)
                seconds, frames, given = seconds + time.process_time() - start, frames + 1, given + len(kept)
                for key, box in tracks:
                    real = truth[kept[owner(box, found.boxes)], 0]
                    switches += last.get(real, key) != key
                    last[real], pairs[real, key] = key, pairs[real, key] + 1
            reals, keys = (np.unique(side, return_inverse=True)[1] for side in zip(*pairs, strict=True))
            counts = np.zeros((reals.max() + 1, keys.max() + 1))
            counts[reals, keys] = list(pairs.values())
            agreed, tracked = agreed + counts[linear_sum_assignment(-counts)].sum(), tracked + counts.sum()
        idf1, milliseconds = 2 * agreed / (given + tracked), 1e3 * seconds / frames
        row(name, f"{tracked / given:.1%}", switches, f"{idf1:.1%}", f"{milliseconds:.2f}")


def footprint(truth):
    """The left and right edges of each true 3-D box, and the depth of its near side."""
    width, length, x, z, yaw = truth[:, [7, 8, 9, 11, 12]].T
    cos, sin = np.abs(np.cos(yaw)), np.abs(np.sin(yaw))
    across, along = (length * cos + width * sin) / 2, (length * sin + width * cos) / 2
    return x - across, x + across, z - along


def ranging(sequences):
    table("Distance from size, within 15 m", "class", "boxes", "median error", "too far by over 25%")
    for name, role in (("pedestrian", "person"), ("car", "vehicle")):
        size, ratios = usual_size(name, role), []
        for camera, sequence in sequences:
            for truth, found, kept in sequence:
                for box, label, depth in zip(
                    found.boxes, found.classes, footprint(truth[kept])[2], strict=True
                ):
                    if NAMES[label] == name and 1 < depth < 15:
                        ratios.append(depth_from_size(camera, box, size) / depth)
        errors = np.array(ratios) - 1
        row(name, len(errors), f"{np.median(np.abs(errors)):.1%}", f"{np.mean(errors > 0.25):.1%}")


def announcements(sequences):
    said, boxes, beside, stopped = Counter(), Counter(), {}, set()
    for number, (camera, sequence) in enumerate(sequences):
        aid = Obstacles(classes=NAMES)
        for frame, (truth, found, _) in enumerate(sequence):
            keys = [(number, track) for track in truth[:, 0]]
            for key, left, right, _ in zip(keys, *footprint(truth), strict=True):
                beside[key] = beside.get(key, True) and (left > 1 or right < -1)
            boxes.update(keys)
            for event in aid.step(Observation(frame / 10, None, camera), detect=found):
                if event.say:
                    key = keys[owner(event.details["box"], truth[:, 2:6])]
                    said[key] += 1
                    stopped |= {key} if event.state == "danger" else set()
    passing = {key for key, always in beside.items() if always}
    headers = "objects announced", "their boxes", "announcements", '"stop" for one that stays 1 m aside'
    table("Announcements on KITTI, by size alone", *headers)
    row(
        len(said),
        sum(boxes[key] for key in said),
        said.total(),
        f"{len(passing & stopped)} of {len(passing)}",
    )


def kitti(tune):
    sequences = list(kitti_sequences(tune))
    for part in (tracking, ranging, announcements):
        part(sequences)


class Listener:
    """One way of running the aid, beside a walker who heeds nothing."""

    def __init__(self, boxes, depth):
        self.boxes, self.depth, self.aid = boxes, depth, Obstacles(classes=KINDS)
        self.said, self.stops = Counter(), {}  # by body: how often it was announced, and when first as danger

    def hear(self, view, found, bodies, boxes):
        nothing = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))
        for event in self.aid.step(observe(view, depth=self.depth), detect=found if self.boxes else nothing):
            if event.kind == "obstacle":
                index = owner(event.details["box"], boxes)
                body = None if index is None else bodies[index]
                self.said[body] += 1
                if event.state == "danger":
                    self.stops.setdefault(body, view.time)


def walk_straight(seed, listeners):
    """When each body was hit, and how near the walker came to each."""
    rng, last_there, gaps = np.random.default_rng(seed), {}, defaultdict(lambda: np.inf)

    def guide(view):
        indices, boxes = visible_boxes(view)
        bodies = [view.way.bodies[index] for index in indices]
        found, _ = detected(boxes, [body.kind for body in bodies], rng)
        for body in view.way.bodies:
            last_there[body] = view.time
            gaps[body] = min(gaps[body], body.gap(*view.camera.position[:2], view.time))
        for listener in listeners:
            listener.hear(view, found, bodies, boxes)

    walk(course(seed, stairs=False), guide, Rig(rate=10))
    end = max(last_there.values())
    return {body: when for body, when in last_there.items() if when < end}, gaps


def walks(tune):
    ways = {"boxes and depth": (True, True), "boxes alone": (True, False), "depth alone": (False, True)}
    counts = {name: Counter() for name in ways}
    for seed in TUNING_WALKS if tune else TEST_WALKS:
        listeners = [Listener(*way) for way in ways.values()]
        hits, gaps = walk_straight(seed, listeners)
        passed = [body for body, gap in gaps.items() if gap > 1]
        for count, heard in zip(counts.values(), listeners, strict=True):
            count["hits"] += len(hits)
            count["warned"] += sum(
                when - heard.stops.get(body, when) >= IN_TIME for body, when in hits.items()
            )
            count["passed"] += len(passed)
            count["false"] += sum(body in heard.stops for body in passed) + (None in heard.stops)
            count["said"] += heard.said.total()
            count["bodies"] += len(heard.said)
    headers = f'collisions with "stop" {IN_TIME:g} s before', '"stop" for what is passed by over 1 m'
    table("Walking straight through rendered courses", "fed with", *headers, "announcements a body")
    for name, c in counts.items():
        warned, false = f"{c['warned']} of {c['hits']}", f"{c['false']} of {c['passed']}"
        row(name, warned, false, f"{c['said'] / c['bodies']:.1f}")


def safety(_):
    """Real frames as they are, at a twentieth of their light, and behind a diffuser, with sensor noise."""
    rng, counts = np.random.default_rng(0), Counter()
    names = ["coco/val2017", "zebra", "tactile_paving", "gmrp_rgbd/images", "camvid/images/test"]
    for name in [*names, *(DATA / "walk_video").glob("*.mp4")]:
        for observation in Recording(DATA / name):
            small = cv2.resize(observation.image, (320, 240), interpolation=cv2.INTER_AREA)
            glow = cv2.resize(
                cv2.GaussianBlur(cv2.resize(small, (40, 30), interpolation=cv2.INTER_AREA), (0, 0), 12),
                (320, 240),
            )
            noise = 2 * rng.standard_normal(small.shape[:2], np.float32)[..., None]
            spoilt = {"as recorded": observation.image, "dimmed": small / 20 + noise, "covered": glow + noise}
            for kind, image in spoilt.items():
                frame = observation._replace(image=image.clip(0, 255).astype(np.uint8))
                try:
                    Guard(Safety()).check(frame, (), ())
                except Unknown:
                    counts[kind] += 1
            counts["all"] += 1
    table('Frames that are "unknown"', "frames", *spoilt)
    row(counts["all"], *(counts[kind] for kind in spoilt))


def timings(_):
    config = load_config(config_of("yolox_nano"))
    output = config.output.model_copy(update={"classes": DATA / "coco128/classes.txt"})
    config = config.model_copy(update={"output": output, "data": type(config.data)()})
    bundle = edgekit.compile(config=config, precision="fp32", output=WORK / "bundles/obstacles").bundle
    stages = ["detect network", "detect input", "detect decode", "safety", "ranging", "tracking", "urgency"]
    table("Median ms a frame, on one thread", "recording", *stages, "aid / network", "sound / its length")
    for name in ("kitti_lidar", "gmrp_rgbd", "walk_video/indoor_tactile_1.mp4"):
        recording, times = Recording(DATA / name), defaultdict(list)
        with Model(bundle, threads=1) as model:
            aid = Obstacles([model])
            frames = itertools.cycle(list(itertools.islice(recording, 40)))
            for number, observation in enumerate(itertools.islice(frames, 40)):
                aid.step(observation._replace(time=number / recording.rate))
                with aid.stage("sound"):
                    aid.sound(round(RATE / recording.rate))
                for stage, seconds in aid.times.items():
                    times[stage].append(seconds)
        ms = {stage: 1e3 * np.median(values) for stage, values in times.items()}
        own = sum(value for stage, value in ms.items() if not stage.startswith("detect"))
        shares = own / ms["detect network"], np.mean(times["sound"]) * recording.rate
        row(name, *(f"{ms[stage]:.2f}" for stage in stages), f"{shares[0]:.3f}", f"{shares[1]:.4f}")


def main():
    parts = {"kitti": kitti, "walks": walks, "safety": safety, "timings": timings}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.obstacles", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--tune", action="store_true", help="use the sequences and courses kept for tuning")
    arguments = parser.parse_args()
    for name in arguments.parts:
        if name == "walks" or DATA.is_dir():
            parts[name](arguments.tune)
        else:
            print(f"{name}: not measured ({DATA} is absent)")


if __name__ == "__main__":
    main()
