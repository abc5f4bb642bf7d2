"""One bundle, or one aid, on one device, from the first contact to the last sample."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from edgekit import progress
from edgekit.lab import agreement, aids
from edgekit.lab.build import finish
from edgekit.lab.device import Device
from edgekit.lab.examine import numpy_for_aids, require_board
from edgekit.lab.figures import Figures
from edgekit.lab.inputs import Inputs
from edgekit.lab.link import LOADING_PATIENCE_S, WORKER, Link
from edgekit.lab.meter import Meter
from edgekit.lab.recording import END, READY, Phase, Recording, Trace
from edgekit.lab.settings import Settings
from edgekit.lab.transfer import send_bundle
from edgekit.runtime.board.timing import COLUMNS
from edgekit.runtime.board.wire import Message, pack, unpack
from edgekit.runtime.bundle import Bundle
from edgekit.runtime.errors import ToolError

if TYPE_CHECKING:
    from edgekit.lab.accuracy import Reference

_FAST_PERIOD_S, _FAST_SECONDS = 0.002, 0.6
_SETTLE_SHARE = 0.3  # of the idle time passes before it counts, since sensors average over the past
_CLOCK_PINGS = 8
_MOST_STREAMS = 4


@dataclass(frozen=True)
class Job:
    bundles: list[Bundle]  # one, unless they are an aid's
    settings: Settings
    inputs: Inputs | aids.AidJob
    sensor_specs: list[dict[str, Any]]
    reference: Reference | None

    @property
    def aid(self) -> aids.AidJob | None:
        return self.inputs if isinstance(self.inputs, aids.AidJob) else None


@dataclass
class Observations:
    """Filled in as the run goes, so that whatever ends it leaves what was seen so far."""

    recording: Recording = field(default_factory=Recording)
    board: dict[str, str] = field(default_factory=dict)
    no_sensor: str = "the run ended before it began"
    streams: int = 1
    agreements: list[Figures] = field(default_factory=list)  # one for each bundle
    accuracy: Figures | None = None
    log: str = ""


class Measurement:
    def __init__(self, job: Job, device: Device, meter: list[str] | None, cancel: threading.Event) -> None:
        self._job, self._settings = job, job.settings
        self.seen = Observations()
        self._recording = self.seen.recording
        self._link = Link(
            device, job.settings.timeout, self._observe, cancel, aids.WORKER if job.aid else WORKER
        )
        self._meter_command = meter
        self._meter: Meter | None = None
        self._clocks: list[tuple[float, float]] = []  # this machine's time, and the board's lead over it
        self._polling_fast = False
        self._view: Callable[[float, str], None] = lambda done, text: None
        self._doing, self._live, self._done_s, self._step_began = "", dict[str, str](), 0.0, 0.0

    def run(self) -> None:
        try:
            with self._link:
                self._prepare()
                self._measure()
                if self._job.reference:
                    self.seen.accuracy = self._job.reference.score_on(self._link)
        finally:
            self.seen.log = self._link.log
            self._place_meter_on_board_clock()

    def _prepare(self) -> None:
        link, bundles, inputs = self._link, self._job.bundles, self._job.inputs
        self.seen.board = dict(link.board)
        for versions in [require_board(link, bundle) for bundle in bundles] or [require_board(link, None)]:
            self.seen.board |= versions
        if isinstance(inputs, aids.AidJob) and not (numpy := numpy_for_aids(self.seen.board)).ok:
            raise ToolError(f"{numpy.detail}. {numpy.remedy}")
        link.lock()
        for bundle in (finish(link, bundle) for bundle in bundles):
            self.seen.board |= self._load("load", folder=send_bundle(link, bundle))["details"]
            outputs = unpack(link.request("infer", pack(bundle.probe("input")))[1])
            self.seen.agreements.append(agreement.compare(bundle, outputs))
        if isinstance(inputs, aids.AidJob):
            inputs.start_on(link)
            return
        for item in inputs.items:
            link.request("input", pack(item))
        self.seen.streams = self._settings.streams or max(2, min(int(link.board["cores"]), _MOST_STREAMS))

    def _load(self, kind: str, **fields: Any) -> Message:
        threads = self._settings.threads or 0
        return self._link.request(kind, threads=threads, patience=LOADING_PATIENCE_S, **fields)[0]

    def _measure(self) -> None:
        settings = self._settings
        modes = ["single"] + ["pipelined"] * (self.seen.streams > 1) + ["camera"] * bool(settings.rate)
        total = settings.duration * settings.repeat * len(modes)
        with progress.bar(self._link.device.name, total) as self._view, contextlib.ExitStack() as meter:
            self._find_sensor()
            if self._meter_command:
                self._start_meter(
                    meter.enter_context(Meter(self._meter_command, settings.period, settings.timeout))
                )
            self._link.request("sample", period=settings.period)
            if self._recording.sensor or self._meter:
                self._idle()
            self._phase("warm_up", settings.warm_up_limit)
            for mode in modes:
                # Only now, so that a board without the memory for them still gives its single stream.
                for _ in range(self.seen.streams if mode == "pipelined" else 0):
                    self._load("add_stream", streams=self.seen.streams)
                for _ in range(settings.repeat):
                    self._phase(mode, settings.duration)
            self._link.request("sample", period=None)
            self._align_clocks()
            self._meter = None
        self._view = lambda done, text: None

    def _find_sensor(self) -> None:
        found, _ = self._link.request("sensors", specs=self._job.sensor_specs)
        if "reason" in found:
            self.seen.no_sensor = found["reason"] if self._job.sensor_specs else "--sensor none was given"
            return
        self._recording.sensor = Trace(found["name"], found["covers"], found["rails"], found["total"])
        # Under load a reading moves with every refresh, so polling fast shows how often that is.
        self._polling_fast = True
        self._link.request("sample", period=_FAST_PERIOD_S)
        self._link.request("measure", mode="single", seconds=_FAST_SECONDS)
        self._link.request("sample", period=None)
        self._polling_fast = False

    def _start_meter(self, meter: Meter) -> None:
        self._align_clocks()
        self._meter, self._doing = meter, "waiting for the meter"
        covers = "whatever the meter is wired to, such as the wall socket"
        self._recording.meter = Trace("meter", covers, ["meter"], ["meter"], meter.rows)
        while not meter.rows:
            self._link.pause(0.05)

    def _idle(self) -> None:
        self._doing, seconds = "idle", self._settings.idle_seconds
        self._link.pause(seconds * _SETTLE_SHARE)
        start = self._link.request("clock")[0]["time"]
        self._link.pause(seconds * (1 - _SETTLE_SHARE))
        self._recording.idle = start, self._link.request("clock")[0]["time"]

    def _phase(self, mode: str, seconds: float) -> None:
        rate = self._settings.rate if mode == "camera" else None
        phase = Phase(mode, rate=rate or 0.0)
        self._recording.phases.append(phase)
        self._doing, self._step_began = mode.replace("_", "-"), time.monotonic() * (mode != "warm_up")
        reply, _ = self._link.request(
            "measure", mode=mode, seconds=seconds, rate=rate, patience=1 / (rate or 1e9)
        )
        phase.steady, phase.offered = reply.get("steady"), reply.get("offered", 0)
        self._done_s += seconds * (mode != "warm_up")

    def _align_clocks(self) -> None:
        """The board read its clock within the quickest round trip, so it is known to half of that."""
        trips = []
        for _ in range(_CLOCK_PINGS if self._meter_command else 0):
            sent = time.monotonic()
            board_time = self._link.request("clock")[0]["time"]
            back = time.monotonic()
            trips.append((back - sent, (sent + back) / 2, board_time))
        if trips:
            _, middle, board_time = min(trips)
            self._clocks.append((middle, board_time - middle))

    def _place_meter_on_board_clock(self) -> None:
        """Aligned before and after the run, which also takes out the drift between the two clocks."""
        if trace := self._recording.meter:
            when, lead = zip(*self._clocks, strict=True)
            trace.rows = [[t + float(np.interp(t, when, lead)), watts] for t, watts in trace.rows]

    def _observe(self, message: Message, payload: bytes) -> None:
        recording = self._recording
        if message["kind"] == "frames" and payload and not self._polling_fast:
            recording.phases[-1].blocks.append(payload)
            recording.phases[-1].stages += message.get("stages", [])
            recording.phases[-1].unknown += message.get("unknown", [])
            rows = np.frombuffer(payload, "<f8").reshape(-1, len(COLUMNS))
            latency = np.mean(rows[:, END] - rows[:, READY])
            self._live["speed"] = f"{latency * 1e3:.1f} ms a frame"
        if recording.sensor and message.get("power"):
            trace = recording.sensor
            (trace.fast_rows if self._polling_fast else trace.rows).extend(message["power"])
            if trace.total:
                watts = dict(zip(trace.rails, message["power"][-1][1:], strict=True))
                self._live["power"] = f"{sum(watts[rail] for rail in trace.total):.2f} W"
        if values := message.get("conditions"):
            recording.conditions.append((message["time"], values))
            if heat := [value for name, value in values.items() if name.startswith("celsius/")]:
                self._live["heat"] = f"{max(heat):.0f} °C"
        if self._meter:
            self._meter.check()
            if self._meter.rows:
                self._live["meter"] = f"meter {self._meter.rows[-1][1]:.2f} W"
        elapsed = time.monotonic() - self._step_began if self._step_began else 0
        self._view(
            self._done_s + elapsed, "  ".join([self._link.device.name, self._doing, *self._live.values()])
        )
