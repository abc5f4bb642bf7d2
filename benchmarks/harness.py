"""Is `edgekit bench` itself accurate? Run on an idle machine, from the repository's root:

    python -m benchmarks.harness BUNDLE

BUNDLE is a `cpu` bundle that keeps every core busy, such as ResNet-18's. It takes under three minutes.
"""

import csv
import itertools
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import onnxruntime as ort

import edgekit
from edgekit.lab.agreement import probe
from edgekit.lab.device import Device
from edgekit.lab.link import Link
from edgekit.lab.power import sensor_specs
from edgekit.lab.recording import Phase
from edgekit.runtime.board.wire import pack
from edgekit.runtime.bundle import Bundle
from tests.runtime import sysfs

PERIOD = 0.05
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


def sampling_cost(bundle: Bundle, scratch: Path) -> None:
    """One process, with the sampler on and off in turn, so that a slow spell of the machine hits both."""
    phases: list[Phase] = []

    def keep(message: dict[str, object], payload: bytes) -> None:
        if message["kind"] == "frames":
            phases[-1].blocks.append(payload)

    with Link(
        Device.parse(f"local?sysroot={sysfs.zcu102(scratch / 'zcu102', 'bridge')}"), observe=keep
    ) as link:
        link.request("load", folder=str(bundle.folder.resolve()), threads=0)
        link.request("input", pack(probe(bundle, "input")))
        rails = link.request("sensors", specs=sensor_specs(None))[0]["rails"]
        for period in [PERIOD, None] * 30:
            phases.append(Phase("single"))
            link.request("sample", period=period)
            link.request("measure", mode="single", seconds=0.5)
    fps = np.array([len(phase.rows) / np.ptp(phase.window) for phase in phases])
    print(f"FPS with / without sampling    {np.median(fps[::2] / fps[1::2]):.4f}  ({len(rails)} rails)")


def latency(bundle: Bundle, scratch: Path) -> None:
    ratios, feed = [], probe(bundle, "input")
    for _ in range(7):
        session = ort.InferenceSession(
            bundle.file(bundle.deploy["binary"]), providers=["CPUExecutionProvider"]
        )
        times = [time.perf_counter()]
        while times[-1] - times[0] < 2:
            session.run(None, feed)
            times.append(time.perf_counter())
        del session
        (run,) = edgekit.bench(bundle.folder, duration=1, streams=1, sensor="none", output=scratch).runs
        ratios.append(
            run["stages_ms"]["inference"]["p50"] / 1e3 / np.median(np.diff(times)[len(times) // 2 :])
        )
    print(f"inference p50 / bare loop's    {np.median(ratios):.4f}  ({min(ratios):.3f} to {max(ratios):.3f})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for check in (sampling, sampling_cost, latency):
            check(Bundle(sys.argv[1]), Path(folder))
