"""Is `edgekit bench` itself accurate? Run on an idle machine, from the repository's root:

    python -m benchmarks.harness BUNDLE [sampling] [sampling_cost] [latency]

BUNDLE is a `cpu` bundle that keeps every core busy, such as ResNet-18's. It takes under three minutes.
"""

import contextlib
import csv
import itertools
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

import edgekit
from edgekit.lab.agreement import probe
from edgekit.lab.device import Device
from edgekit.lab.figures import speed
from edgekit.lab.inputs import timing_inputs
from edgekit.lab.link import Link
from edgekit.lab.power import sensor_specs
from edgekit.lab.recording import Phase
from edgekit.runtime.board.wire import pack
from edgekit.runtime.bundle import Bundle
from tests.runtime import sysfs

PERIOD = 0.05
TURN, PAIRS = 0.5, 40
WAVE = ((9.0, 0.111), (3.0, 0.259))  # watts and seconds; its period is no multiple of the sampler's


def play_wave(file: Path, stop: threading.Event) -> None:
    due = time.monotonic()
    for watts, seconds in itertools.cycle(WAVE):
        file.with_name("next").write_text(str(round(watts * 1000)))
        file.with_name("next").replace(file)
        due += seconds
        if stop.wait(due - time.monotonic()):
            return


def sampling(bundle: Bundle, scratch: Path) -> None:
    root, stop = sysfs.tx1(scratch / "tx1"), threading.Event()
    threading.Thread(target=play_wave, args=(root / sysfs.TX1_TOTAL, stop), daemon=True).start()
    (run,) = edgekit.bench(
        bundle.folder, device=f"local?sysroot={root}", duration=60, streams=1, output=scratch
    ).runs
    stop.set()
    with open(run["files"]["power"]) as file:
        times = np.array([float(row["time_s"]) for row in csv.DictReader(file) if row["phase"] == "single"])
    off_grid = (times - times[0] + PERIOD / 2) % PERIOD
    drift = np.median(off_grid[-200:]) - np.median(off_grid[:200])
    true_joules = run["seconds"] * sum(w * s for w, s in WAVE) / sum(s for _, s in WAVE)
    print(f"mean period / asked period     {np.diff(times).mean() / PERIOD:.4f}  ({len(times)} samples)")
    print(f"drift over 60 s                {drift * 1e3:+.2f} ms")
    print(
        f"energy / true energy           {run['power']['joules_per_frame'] * run['frames'] / true_joules:.4f}"
    )


@contextlib.contextmanager
def loaded(bundle: Bundle, root: Path) -> Iterator[tuple[Link, Callable[[], dict[str, Any]]]]:
    """The link of a `bench` run, and a function that gives the figures of one short single stream.

    The checks below compare many short turns, so that a slow spell of the machine hits both sides.
    """
    phases: list[Phase] = []

    def keep(message: dict[str, Any], payload: bytes) -> None:
        if message["kind"] == "frames":
            phases[-1].blocks.append(payload)

    def turn() -> dict[str, Any]:
        phases.append(Phase("single"))
        link.request("measure", mode="single", seconds=TURN)
        return speed(phases[-1:])

    with Link(Device.parse(f"local?sysroot={root}"), observe=keep) as link:
        link.request("load", folder=str(bundle.folder.resolve()), threads=0)
        link.request("input", pack(timing_inputs(bundle, None, []).items[0]))
        yield link, turn


def report(name: str, ratios: list[float]) -> None:
    low, median, high = np.percentile(ratios, [25, 50, 75])
    print(f"{name:30} {median:.4f}  (quartiles {low:.3f} and {high:.3f} of {len(ratios)} pairs)")


def sampling_cost(bundle: Bundle, scratch: Path) -> None:
    with loaded(bundle, sysfs.zcu102(scratch / "zcu102", "bridge")) as (link, turn):
        assert len(link.request("sensors", specs=sensor_specs(None))[0]["rails"]) == 17

        def fps(period: float | None) -> float:
            link.request("sample", period=period)
            return turn()["fps"]

        report("FPS with / without sampling", [fps(PERIOD) / fps(None) for _ in range(PAIRS)])


def latency(bundle: Bundle, scratch: Path) -> None:
    session = ort.InferenceSession(bundle.file(bundle.deploy["binary"]), providers=["CPUExecutionProvider"])
    feed = probe(bundle, "input")

    def bare() -> float:
        times = [time.perf_counter()]
        while times[-1] - times[0] < TURN:
            session.run(None, feed)
            times.append(time.perf_counter())
        return float(np.median(np.diff(times))) * 1e3

    with loaded(bundle, scratch) as (_, turn):
        report(
            "inference p50 / bare loop's",
            [turn()["stages_ms"]["inference"]["p50"] / bare() for _ in range(PAIRS)],
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for check in (sampling, sampling_cost, latency):
            if check.__name__ in sys.argv[2:] or not sys.argv[2:]:
                check(Bundle(sys.argv[1]), Path(folder))
