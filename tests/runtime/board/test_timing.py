"""The loops, on a clock that only the test moves."""

import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from edgekit.lab import figures
from edgekit.lab.recording import Phase
from edgekit.runtime.board import sampler, timing


class Clock:
    now = 100.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += max(seconds, 0)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(timing, "time", clock)
    monkeypatch.setattr(sampler, "time", clock)
    return clock


def stream_into(phase, clock, inference_seconds):
    """Pre-processing takes 1 ms, the tail 2 ms and decoding 3 ms."""
    seconds = iter(inference_seconds)
    model = SimpleNamespace(
        bundle=SimpleNamespace(manifest={"processing": {"task": "segment"}}),
        preprocess=lambda frame: (clock.sleep(0.001), None),
        engine=SimpleNamespace(run=lambda feeds: clock.sleep(next(seconds))),
        tail=lambda outputs: clock.sleep(0.002),
        postprocess=lambda outputs, placement: clock.sleep(0.003),
    )
    return timing.Stream(model, ["frame"], 0, phase.blocks.append)


def test_stages_percentiles_and_fps(clock):
    phase = Phase("single")
    timing.back_to_back(stream_into(phase, clock, itertools.cycle([0.004] * 19 + [0.204])), 1.999)
    speed = figures.speed([phase])
    assert (speed["frames"], speed["fps"]) == (100, pytest.approx(50))
    assert speed["latency_ms"] == pytest.approx({"mean": 20, "p50": 10, "p90": 10, "p99": 210, "max": 210})
    means = {stage: times["mean"] for stage, times in speed["stages_ms"].items()}
    assert means == pytest.approx({"preprocess": 1, "inference": 14, "tail": 2, "postprocess": 3})


def test_warm_up_lasts_until_the_latency_has_settled(clock):
    phase, falling = Phase("warm_up"), np.linspace(0.1, 0.01, 40)
    assert timing.warm_up(stream_into(phase, clock, itertools.chain(falling, itertools.repeat(0.01))), 30)
    assert 40 < len(phase.rows) < 100
    assert not timing.warm_up(stream_into(phase, clock, 0.01 * 1.02 ** np.arange(999)), 3)


def test_a_slow_frame_is_late_and_costs_the_frames_that_it_hides(clock):
    phase = Phase("camera", rate=10)
    phase.offered = timing.at_camera_rate(stream_into(phase, clock, [0.01, 0.33, *[0.01] * 9]), 1, 10)
    assert figures.deadlines([phase]) == {"rate": 10, "offered": 10, "dropped": 2, "late": 1, "missed": 3}
    assert figures.speed([phase])["fps"] == pytest.approx(8)


def test_a_stream_that_fails_ends_the_pipelined_phase(clock):
    with pytest.raises(StopIteration):
        timing.pipelined([stream_into(Phase("pipelined"), clock, [0.01])], 1)


def test_ticks_keep_to_the_grid_however_long_each_takes(clock, monkeypatch):
    ticks, costs = [], iter([0.02, 0.06, 0.01, 0.17, 0.02, 0.02])
    done = threading.Event()

    class Stop:
        def wait(self, seconds):
            clock.sleep(seconds)
            return len(ticks) == 6 and not done.set()

    def tick():
        ticks.append(clock.now - 100)
        clock.sleep(next(costs))

    monkeypatch.setattr(sampler, "threading", SimpleNamespace(Event=Stop, Thread=threading.Thread))
    sampler.Ticker(0.05, tick)
    assert done.wait(10)
    assert ticks == pytest.approx([0, 0.05, 0.11, 0.15, 0.32, 0.35])
