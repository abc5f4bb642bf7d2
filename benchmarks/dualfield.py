"""The dual-field aid's figures: the tables of docs/aids/dual-field.md."""

import argparse
import time
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import islice
from unittest import mock

import cv2
import numpy as np
from scipy import optimize, special

from benchmarks import dualfield_scores as models
from benchmarks import dualfield_walks as walks
from benchmarks.common import HERE, row, table
from edgekit.assist.dualfield import DualField, views
from edgekit.assist.dualfield.cues import CUES
from edgekit.assist.dualfield.farfield import on_fan
from edgekit.assist.dualfield.geometry import in_picture, pixels_of
from edgekit.assist.dualfield.ground import GROUND, MISSING, OBJECT
from edgekit.assist.dualfield.kinds import KINDS
from edgekit.assist.observation import Camera
from edgekit.assist.sources import Recording
from edgekit.data.scenes.walks import Kind, Material, observe, stroll, walk

DATA = HERE.parent.parent / "shared" / "data"
TUNING_SEEDS = range(30, 34)
ROC = (models.OURS, models.PAPER, models.TOP, models.PERSPECTIVE)
THROUGH_CHANGE = (models.OURS, models.FROZEN, models.PAPER, models.PAPER_FROZEN)
TRUE_POSITIVES = (0.5, 0.7, 0.8, 0.9, 0.96, 0.98)
# The paper's Table 6, in milliseconds, under the names of our stages.
PAPER_MS = {
    "ground fitting": 8.74 + 6.82,
    "profile separation": 10.57,
    "object types": 41.98,
    "top-view mapping": 10.47,
    "appearance matching": 56.34,
    "spatial propagation": 35.24,
    "appearance updating": 21.42,
    "spatial updating": 16.82,
}


def percent(share):
    return f"{100 * share:.1f}%"


def with_laser(view):
    return observe(view, image=True, depth=False, scan=True)


def far_field(tuning):
    """One pass gives the ROC, the accuracy through changes of ground, and the object types."""
    frames, changes, types, told = [], defaultdict(list), Counter(), Counter()
    for seed in TUNING_SEEDS if tuning else walks.FAR_FIELD_SEEDS:
        aid, course = models.compared_aid(), walks.open_course(seed)
        for view in stroll(course, walks.RIG):
            events = aid.step(with_laser(view))
            if view.time < walks.WARM_UP_S:
                continue
            pixels, _, ground = (values[::3] for values in walks.far_field_truth(view))
            scores = models.pixel_scores(aid, pixels)
            frames.append((seed, scores, ground))
            for stretch in course.way.stretches[1:]:
                changes[(stretch.y - view.camera.position[1]) // 2].append(_accuracies(scores, ground))
            told.update({event.kind for event in events} | {events[0].details.get("fields")})
            types.update([] if aid.unknown else _typed(aid.reading, view))
    _roc(f"Far field: {len(frames)} frames", frames)
    print(f"Frames unknown: {told['status']}; on the near field alone: {told['near']};", end=" ")
    print(f"with a false step: {told['step']}.")
    each = [_false_positives([f for f in frames if f[0] == seed]) for seed in sorted({f[0] for f in frames})]
    print("\nedgekit at 96%, walk by walk:", ", ".join(map(percent, each)))
    _through_change(changes, np.array([_accuracies(*frame[1:]) for frame in frames]))
    table("Object types, by what the laser met", "", *KINDS)
    for truth in (kind for kind in KINDS if any(types[kind, other] for other in KINDS)):
        row(truth, *(types[truth, kind] for kind in KINDS))


def _accuracies(scores, ground):
    return [np.mean((scores[name] > 0) == ground) for name in THROUGH_CHANGE]


def _pooled(frames, name):
    return np.concatenate([frame[1][name] for frame in frames]), np.concatenate(
        [frame[2] for frame in frames]
    )


def _false_positives(frames):
    return models.false_positives(*_pooled(frames, models.OURS), 0.96)


def _roc(title, frames):
    table(title, "False positives at true positives of", *(f"{share:.0%}" for share in TRUE_POSITIVES))
    for name in ROC:
        row(
            name,
            *(percent(models.false_positives(*_pooled(frames, name), share)) for share in TRUE_POSITIVES),
        )
    scores, ground = _pooled(frames, models.OURS)
    rates = percent(np.mean(scores[ground] > 0)), percent(np.mean(scores[~ground] > 0))
    print(f"\nAt its own threshold: {rates[0]} true and {rates[1]} false. Ground: {percent(ground.mean())}.")


def _through_change(changes, accuracies):
    table("Accuracy through a change of ground", "The change lies", "Frames", *THROUGH_CHANGE)
    for step in range(6, -3, -1):
        where = (
            f"{2 * step} to {2 * step + 2} m ahead"
            if step >= 0
            else f"{-2 * step - 2} to {-2 * step} m behind"
        )
        row(where, len(changes[step]), *map(percent, np.mean(changes[step], axis=0)))
    row("Frames over 90%", len(accuracies), *map(percent, np.mean(accuracies > 0.9, axis=0)))
    row("Worst frame", "", *map(percent, accuracies.min(axis=0)))


def _typed(reading, view):
    """The true and the given type of each object. The seven types hold no vehicles."""
    for thing in reading.things:
        middle = thing.points[len(thing.points) // 2]
        angle = np.arctan2(middle[1], np.hypot(middle[0], middle[2] - view.rig.height))
        beam = np.abs(view.rig.laser_angles - angle).argmin()
        kind, index = view.laser_truth.mask[beam], view.laser_truth.body[beam]
        if kind in (Kind.WALL, Kind.PERSON):
            yield Kind(kind).name.lower(), thing.kind
        elif kind == Kind.OBSTACLE:
            body = view.way.bodies[index]
            thin = body.size[0] <= 0.25 or body.material == Material.BARK
            yield "pole" if thin else "barrier" if body.size[0] >= 1.2 else "block", thing.kind


def walker(tuning):
    seeds = TUNING_SEEDS if tuning else walks.WALKER_SEEDS
    headers = (
        "Mean time",
        "Median",
        "Reached",
        "Collisions, standing",
        "with people and vehicles",
        "Sooner on",
    )
    table(f"The walker on {len(seeds)} courses of each kind", "Courses", "Fields", *headers)
    for name, make in (("open", walks.open_course), ("barred", walks.barred_course)):
        outcomes = [
            [
                walk(make(s), walks.Follower(DualField(settings={"far_field": far})), walks.WALKER_RIG)
                for s in seeds
            ]
            for far in (False, True)
        ]
        seconds = np.array([[outcome.seconds for outcome in each] for each in outcomes])
        for fields, each, own, other in zip(("near", "both"), outcomes, seconds, seconds[::-1], strict=True):
            hit = Counter(kind in ("person", "vehicle") for outcome in each for kind in outcome.hit)
            times = f"{own.mean():.1f} s", f"{np.median(own):.1f} s"
            row(
                name,
                fields,
                *times,
                sum(o.reached for o in each),
                hit[False],
                hit[True],
                np.sum(own < other - 0.01),
            )
        saved = np.random.default_rng(0).choice(seconds[0] - seconds[1], (2000, len(seeds))).mean(axis=1)
        row(
            name,
            "saved, 95% interval",
            "{:.1f} to {:.1f} s".format(*np.percentile(saved, [2.5, 97.5])),
            *[""] * 5,
        )


def timing(_):
    """CPU time on one thread, which other work on the machine disturbs less than it does the clock."""
    aid, stages, decoding = DualField(), [], []
    for view in islice(stroll(walks.open_course(walks.FAR_FIELD_SEEDS[0]), walks.RIG), 120):
        observation = with_laser(view)
        jpeg = cv2.imencode(".jpg", observation.image)[1]
        start = time.process_time()
        image = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
        decoding.append(time.process_time() - start)
        with mock.patch("time.perf_counter", time.process_time):
            aid.step(observation._replace(image=image))
        if not aid.unknown:
            stages.append(aid.times)
    table(f"CPU time for a frame, over {len(stages)} frames", "Stage", "edgekit", "The paper")
    for name in stages[0]:
        paper = f"{PAPER_MS[name]:.2f} ms" if name in PAPER_MS else ""
        row(name, f"{1e3 * np.mean([times[name] for times in stages]):.2f} ms", paper)
    totals = 1e3 * np.array([sum(times.values()) for times in stages])
    row("whole frame", f"{totals.mean():.1f} ms; slowest {totals.max():.1f} ms", "197.93 ms")
    row("decoding its JPEG", f"{1e3 * np.mean(decoding):.2f} ms", "")
    row("ratio to decoding", f"{totals.mean() / 1e3 / np.mean(decoding):.1f}", "")


def real(_):
    if not DATA.is_dir():
        print(f"\nReal recordings: not measured, since {DATA} is absent.")
        return
    _gmrp(DATA / "gmrp_rgbd")
    _camvid(DATA / "camvid")
    _kitti(DATA / "kitti_lidar")


def _far_pixels(camera, reach):
    pixels = np.arange(0, camera.size[0] * camera.size[1], 3)
    ahead, left = models.on_ground(camera, pixels, reach)
    return pixels[(ahead >= 1) & (ahead <= walks.AHEAD[1] / 4) & (np.abs(left) <= walks.ASIDE / 4)]


def _gmrp(folder):
    """Five unrelated frames, so each has a new aid with nothing learned."""
    frames, upright, beams_right = [], [], []
    recording = Recording(folder, camera={"focal": 1367.665, "max_depth": 10})
    for observation, path in zip(recording, sorted((folder / "labels").iterdir()), strict=True):
        aid, mask = models.compared_aid(), cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        drivable = mask == 1
        aid.step(observation._replace(time=0.0))
        beams = aid.reading.beams
        pixels = _far_pixels(beams.camera, aid.reading.grid.reach)
        frames.append((path, models.pixel_scores(aid, pixels), drivable.take(pixels)))
        # The masks leave out a road, grass, and paving beyond the depth's range, all of which are flat.
        rays = beams.camera.rays(pixels % drivable.shape[1], pixels // drivable.shape[1])
        depth = observation.depth.take(pixels)
        small = mask.take(pixels) == 2
        sure = frames[-1][2] | small | ((depth > 0) & (beams.camera.height + depth * rays[:, 2] > 0.1))
        upright.append((path, models.pixel_scores(aid, pixels[sure]), frames[-1][2][sure]))
        places = pixels_of(beams.camera, beams.points)
        read = in_picture(beams.camera, places) & (beams.labels != MISSING)
        beams_right.append(
            (beams.labels[read] == GROUND) == drivable[tuple(places[read].astype(int).T[::-1])]
        )
    _roc("GMRP, five frames", frames)
    print("Far-field accuracy by frame:", ", ".join(percent(_accuracies(*frame[1:])[0]) for frame in frames))
    print("Beams labelled as the mask has them:", percent(np.concatenate(beams_right).mean()))
    _roc("GMRP, drivable against small obstacles and what stands 10 cm high", upright)


def _camvid(folder):
    """With no laser and no calibration, the true labels stand in for the near field and give the horizon."""
    frames = []
    for path in sorted((folder / "images" / "test").iterdir()):
        truth = cv2.imread(str(folder / "labels" / "test" / f"{path.stem}.png"), cv2.IMREAD_GRAYSCALE)
        ground = np.isin(truth, (3, 4))
        rows = np.flatnonzero(ground.sum(axis=1) > 8)
        if len(rows) < 100:
            continue
        camera, reach = Camera(truth.shape, 400.0, 400.0, 239.5, rows[0] - 10.0, 1.0, 0.0), 4.2
        level = views.level_view(cv2.imread(str(path)), camera, reach)
        labels = (
            views.level_view(np.where(ground, GROUND, OBJECT).astype(np.uint8), camera, reach).image
            * level.seen
        )
        labels[: round(views.HORIZON + views.ROWS_PER_NEARNESS)] = MISSING
        model, pixels = models.Compared(), _far_pixels(camera, reach)
        model.interpret(level, views.top_view(level.image), labels, 0.0)
        pixels = pixels[truth.take(pixels) != 11]
        frames.append((path, model.at(*models.on_ground(camera, pixels, reach)), ground.take(pixels)))
    _roc(f"CamVid, {len(frames)} test frames", frames)


def _kitti(folder):
    """It has no labels, but the whole cloud places the car ahead, of which the aid sees one slice."""
    aid, errors, frames = DualField(), [], 0
    for observation in Recording(folder):
        frames += aid.step(observation)[0].kind == "direction"
        x, y, z = observation.points.T
        car = (
            np.percentile(x[(x > 2) & (np.abs(y) < 0.4) & (z > -1.4) & (z < 0)], 5) + observation.laser[2, 3]
        )
        errors.append(aid.reading.way.ahead + aid.settings.width / 2 - car)
    print(f"\n## KITTI\n\n{frames} of {len(errors)} frames give a direction.")
    print(f"The car ahead is placed within {np.median(np.abs(errors)):.2f} m in the median frame,", end=" ")
    print(f"and within 0.3 m in {np.sum(np.abs(errors) < 0.3)}; at worst it is {max(errors):.2f} m too far.")


def fit(_):
    """The far field's weights, by logistic regression on tuning walks that are open, barred or very wide."""
    evidence, truth = [], []
    for seed in range(24):
        course = (walks.barred_course if seed % 4 == 2 else walks.open_course)(seed)
        if seed % 4 == 3:
            course = replace(course, way=replace(course.way, width=4.0 * seed))
        aid = DualField()
        for view in stroll(course, replace(walks.RIG, rate=1.1)):
            aid.step(with_laser(view))
            if not aid.unknown:
                pixels, _, ground = (values[::97] for values in walks.far_field_truth(view))
                reading = aid.reading
                level = views.in_level(*models.on_ground(reading.beams.camera, pixels, reading.grid.reach))
                evidence.append(
                    [*(models.sampled(e, *on_fan(*level)) for e in reading.far.evidence), ground * 0 + 1]
                )
                truth.append(ground)
    x, y = np.concatenate(evidence, axis=1).T, np.concatenate(truth)

    def loss(weights):
        odds = x @ weights
        return np.mean(np.logaddexp(0, odds) - y * odds), x.T @ (special.expit(odds) - y) / len(y)

    table("The far field's weights", "equation 11", *CUES, "bias")
    row(*optimize.minimize(loss, np.zeros(x.shape[1]), jac=True).x.round(2))


PARTS = {"far-field": far_field, "walker": walker, "real": real, "timing": timing, "fit": fit}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dualfield", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all but the last")
    parser.add_argument("--tuning", action="store_true", help="use tuning seeds, not the test walks")
    arguments = parser.parse_args()
    if strange := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part named {min(strange)}")
    cv2.setNumThreads(1)
    for part in arguments.parts or list(PARTS)[:-1]:
        PARTS[part](arguments.tuning)


if __name__ == "__main__":
    main()
