import numpy as np
import pytest

from benchmarks import listening
from edgekit.assist.signals import RATE
from edgekit.assist.sound import Cue, GuidanceSound, Target


def heard(*cues, seconds=1.0, block=4410):
    sound, blocks, count = GuidanceSound(), [], round(seconds * RATE)
    for sound.cue in cues:
        blocks += [sound.render(min(block, count - start)) for start in range(0, count, block)]
    return np.concatenate(blocks)


@pytest.mark.parametrize(
    ("degrees", "semitones", "decibels"), [(-30, 2, 0), (15, 0, -6.02), (7.5, -1, -12.04)]
)
def test_the_clarinet_rises_swells_and_moves_aside_with_the_way(degrees, semitones, decibels):
    pitch, level, pan = listening.peak(heard(Cue(degrees)))
    assert pitch == pytest.approx(440 * 2 ** (semitones / 12), abs=0.5)
    assert level - listening.peak(heard(Cue(60)))[1] == pytest.approx(decibels, abs=0.1)
    assert pan == pytest.approx(degrees / 30, abs=0.01)


def test_straight_ahead_the_clarinet_is_100_db_down_and_with_no_cue_all_is_silent():
    assert np.abs(heard(Cue(0))).max() < 1.01e-5 * np.abs(heard(Cue(30))).max()
    assert not heard(Cue()).any()


def test_droplets_quicken_with_the_free_path_and_fade_in_a_turn():
    intervals = [
        listening.interval(heard(Cue(0, metres), seconds=3.5), 850, 1200) for metres in (0.5, 5, 9.5)
    ]
    assert intervals == pytest.approx([1.0, 0.6, 0.2], abs=0.005)
    turning = heard(Cue(15, 5)) - heard(Cue(15))
    assert np.abs(turning).max() == pytest.approx(np.abs(heard(Cue(0, 5))).max() / 2, rel=0.01)


@pytest.mark.parametrize("climb", [1, -1, 0])
def test_the_bell_climbs_or_falls_for_ever_and_ducks_the_guidance(climb):
    stairs = Cue(bell=Target(0, 3), climb=climb)
    bell = heard(stairs, seconds=5.0)
    steps = listening.semitone_steps(bell)
    assert len(steps) > 20
    np.testing.assert_allclose(steps, climb, atol=0.1)
    clarinet = heard(stairs._replace(direction=30)) - bell[:RATE]
    assert listening.peak(clarinet)[1] - listening.peak(heard(Cue(30)))[1] == pytest.approx(-12, abs=0.1)


def test_a_person_and_a_vehicle_are_heard_apart_and_on_their_own_sides():
    sound = heard(Cue(xylophone=Target(-15, 1), horn=Target(30, 5)), seconds=3.0)
    assert listening.peak(sound, 1030, 1060)[2] == pytest.approx(-0.5, abs=0.05)
    assert listening.peak(sound, 250, 340)[2] == pytest.approx(1, abs=0.05)
    assert listening.interval(sound[:, :1], 2900, 3400) == pytest.approx(0.25, abs=0.005)


def test_wild_changes_neither_click_nor_clip_nor_depend_on_the_blocks():
    rng = np.random.default_rng(0)

    def target():
        return Target(rng.uniform(-40, 40), rng.uniform(0, 5)) if rng.random() < 0.7 else None

    cues = [Cue(rng.uniform(-45, 45), rng.uniform(0, 10), target(), 1, target(), target()) for _ in range(60)]
    sound = heard(*cues, seconds=0.05)
    assert 0.4 < np.abs(sound).max() <= 1
    assert listening.treble(sound) < -55
    np.testing.assert_allclose(heard(*cues, seconds=0.05, block=313), sound, atol=2e-3)
    # The measure does hear a click: here, of a block that was lost.
    assert listening.treble(np.delete(sound, slice(5000, 5313), axis=0)) > -45
