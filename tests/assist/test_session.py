"""Whole runs: the command, a board's entry, the outputs, and a live source's watchdog."""

import json
import shutil
import subprocess
import threading
import time
import wave
from pathlib import Path

import cv2
import numpy as np
import pytest

import edgekit
from edgekit.assist import speech
from edgekit.assist.events import Event
from edgekit.assist.loop import Loop, paced
from edgekit.assist.outputs import Destinations, Outputs
from edgekit.assist.signals import RATE
from edgekit.cli import main
from tests.assist.scenes import AllClear, red_detector, seen, write_recording
from tests.runtime.bundles import BOARD_PYTHON, needs_board_python, write_bundle

ROOT = Path(__file__).parents[2]
needs_espeak = pytest.mark.skipif(not shutil.which(speech.PROGRAM), reason="espeak-ng is not installed")


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [str(red_detector(tmp_path / "bundle")), str(write_recording(tmp_path / "walk"))]


def samples(path):
    with wave.open(str(path)) as file:
        assert file.getparams()[:3] == (2, 2, RATE)
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, 2) / 32767


def test_the_command_streams_events_and_writes_sound_and_video_of_one_length(paths, capfd):
    assert main(["assist", "obstacles", *paths, "--sound", "out/a.wav", "--video", "out/a.mp4"]) == 0
    printed = capfd.readouterr()
    first, status = map(json.loads, printed.out.splitlines())
    assert (first["say"], status["details"]["vibration"]) == ("red, 1 o'clock, 3 metres", 1)
    assert first["bearing"] == pytest.approx(np.degrees(np.arctan(0.425)), abs=0.01)
    assert first["distance"] == pytest.approx(3 * np.hypot(1, 0.425), abs=0.01)
    assert "6 frames, 0 unknown" in printed.err
    sound = samples("out/a.wav")
    assert len(sound) == 0.6 * RATE and sound[:, 1].max() > 2 * sound[:, 0].max()
    assert cv2.VideoCapture("out/a.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 6

    assert main(["assist", "obstacles", paths[0], "out/a.mp4", "--json", "--frames=2", "--video=stills"]) == 0
    assert json.loads(capfd.readouterr().out)["frames"] == len(list(Path("stills").iterdir())) == 2


@needs_board_python
def test_a_board_gives_the_hosts_events_and_a_raw_stream(paths):
    host = edgekit.assist("obstacles", paths[1], paths[0], sound="host.wav")
    command = [BOARD_PYTHON, "-B", "-m", "edgekit.assist", "obstacles", *paths, "--video", "b.mp4"]
    options = {"env": {"PYTHONPATH": str(ROOT), "LANG": "C.UTF-8"}, "capture_output": True, "check": True}
    printed = subprocess.run([*command, "--sound", "board.raw"], **options).stdout
    assert list(map(json.loads, printed.splitlines())) == host.to_json()["events"]
    np.testing.assert_allclose(
        np.fromfile("board.raw", "<i2") / 32767, samples("host.wav").ravel(), atol=1e-4
    )
    every = "from edgekit.assist.catalog import *; list(map(aid_class, AIDS))"
    subprocess.run([BOARD_PYTHON, "-B", "-c", every], **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "dangr=1"], "Did you mean danger"),
        (["--set", "danger"], "KEY=VALUE"),
        (["--set", "danger=9"], "danger <= caution"),
        (["--role", "ignore=rde"], "Did you mean red"),
        (["--camera", "fov=1.2"], "degrees"),
        (["--events", "walk/calib.txt"], "should end in"),
        (["--video", "walk/images/new"], "into the input"),
        (["--events", "-", "--sound", "-"], "place of their own"),
        (["--video", "keep.wav/a.mp4"], "cannot be written"),
        (["--frames", "0"], "at least 1"),
        (["bundle"], "Give the input last"),
    ],
)
def test_bad_input_is_one_error_and_writes_nothing(paths, capsys, options, message):
    Path("keep.wav").write_text("mine")
    before = sorted(Path().rglob("*"))
    assert main(["assist", "obstacles", *paths, "--sound", "keep.wav", *options]) == 2
    assert message in capsys.readouterr().err
    assert sorted(Path().rglob("*")) == before and Path("keep.wav").read_text() == "mine"


def test_the_wrong_bundles_are_refused(paths, tmp_path):
    for bundles, message in (
        ([], "takes a detect bundle"),
        (write_bundle(tmp_path / "s"), "task is segment"),
    ):
        with pytest.raises(edgekit.InputError, match=message):
            edgekit.assist("obstacles", paths[1], bundles)


def test_an_aid_that_refuses_its_first_frame_replaces_nothing(paths):
    Path("keep.jsonl").write_text("mine")
    millimetres = [seen(depth=np.ones((96, 144), np.uint16))]
    with pytest.raises(edgekit.InputError, match="in metres"):
        edgekit.assist("obstacles", millimetres, "bundle", events="keep.jsonl", sound="a.wav", video="stills")
    assert (
        Path("keep.jsonl").read_text() == "mine"
        and not Path("a.wav").exists()
        and not Path("stills").exists()
    )


def test_a_gap_or_a_damaged_frame_in_a_recording_is_unknown(paths):
    Path("walk/times.txt").write_text("0\n0.1\n0.2\n2.2\n2.3\n2.4\n")
    Path("walk/images/13.png").write_text("damaged")
    result = edgekit.assist("obstacles", "walk", "bundle", sound="a.wav")
    unknown = [(event.time, event.details["reason"]) for event in result.events if event.state == "unknown"]
    assert unknown == [(pytest.approx(0.8), "camera stalled"), (2.4, "unreadable frame")]
    loudness = np.abs(samples("a.wav")[:, 0])
    assert loudness[RATE // 2 : RATE * 3 // 4].max() == 0 and loudness[RATE : 2 * RATE].max() > 0.4


def follow(aid, observations, on_event=None, **destinations):
    events = []
    listen = lambda event: (events.append(event), on_event and on_event(event))  # noqa: E731
    outputs = Outputs(aid, Destinations(on_event=listen, **destinations), 10, live=True)
    loop = Loop(aid, outputs, 10)
    try:
        loop.follow(observations)
    finally:
        outputs.close()
    return loop, events


def test_a_read_that_blocks_is_unknown_and_sounds_so_while_it_blocks(tmp_path):
    heard = threading.Semaphore(0)

    def camera():
        yield seen(0)
        assert heard.acquire(timeout=20) and heard.acquire(timeout=20)
        yield seen(5)

    aid = AllClear(settings={"stall_after": 0.3})
    stalled = lambda event: event.details == {"reason": "camera stalled"} and heard.release()  # noqa: E731
    _, events = follow(aid, camera(), stalled, sound=tmp_path / "a.wav")
    assert [event.say for event in events if event.say] == ["Unknown: camera stalled"]
    assert events[-1].frame is None and events[-1].time == 5
    assert np.abs(samples(tmp_path / "a.wav")[int(0.4 * RATE) :]).max() > 0.4


def test_a_slow_aid_takes_the_newest_frame_and_a_late_clear_is_withheld():
    started, all_read, late = threading.Event(), threading.Event(), threading.Event()

    class Slow(AllClear):
        def process(self, observation):
            started.set()
            assert all_read.wait(20) and late.wait(20)
            time.sleep(0.05)
            return super().process(observation)

    def camera():
        yield seen(0, frame=0)
        started.wait(20)
        yield from (seen(number / 10, frame=number) for number in range(1, 10))
        all_read.set()

    loop, events = follow(Slow(settings={"stall_after": 0.04}), camera(), lambda event: late.set())
    assert [event.frame for event in events if event.frame is not None] == [0, 9] and loop.dropped == 8
    assert {event.state for event in events} == {"unknown"}


def test_a_camera_that_fails_ends_on_unknown(monkeypatch):
    def camera():
        yield seen(0)
        raise edgekit.ToolError("unplugged")

    monkeypatch.setattr("edgekit.assist.loop._FAREWELL_S", 0)
    events = []
    with pytest.raises(edgekit.ToolError, match="unplugged"):
        follow(AllClear(), camera(), events.append)
    assert events[-1].details == {"reason": "stopped"}


def test_a_paced_recording_is_never_early():
    start = time.monotonic()
    assert all(time.monotonic() - start >= each.time - 7 for each in paced([seen(7), seen(7.05), seen(7.1)]))


def test_the_gravest_words_come_first_and_stale_ones_never():
    waiting = speech.Aloud()
    for state, words, when in [("caution", "old", 0), ("clear", "chat", 3), ("caution", "-w [[x]]\x01", 3)]:
        waiting.add(Event("x", state, say=words, time=when))
    assert waiting.take(3, busy=False) == b"-w   x   " and waiting.take(3, busy=True) is None
    waiting.add(Event("x", "danger", say="stop", time=3))
    assert [waiting.take(3, busy) for busy in (True, True, False, False)] == [b"stop", None, b"chat", None]


def test_speaking_aloud_does_not_wait_and_danger_cuts_in(tmp_path, monkeypatch):
    program = tmp_path / speech.PROGRAM
    program.write_text(f"#!/bin/sh\ncat >> {tmp_path}/said\nexec sleep 600\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    voice, said = speech.Aloud(), tmp_path / "said"
    said.touch()
    for state, expected in (("caution", "caution"), ("clear", "caution"), ("danger", "cautiondanger")):
        voice.add(Event("x", state, say=state))
        voice.tick(0)
        give_up = time.monotonic() + 20
        while said.read_text() != expected:
            assert time.monotonic() < give_up
            time.sleep(0.01)
    voice.close()


@needs_espeak
def test_speech_is_mixed_into_the_sound(paths):
    for name, speak in (("plain.wav", False), ("spoken.wav", True)):
        edgekit.assist("obstacles", "walk", "bundle", sound=name, speak=speak)
    plain, spoken = (np.abs(samples(name)[RATE // 4 :]).max() for name in ("plain.wav", "spoken.wav"))
    assert plain == 0 and spoken > 0.1
