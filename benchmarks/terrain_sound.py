"""The terrain aid's sound, measured from WAV files."""

import numpy as np

import edgekit
from benchmarks import listening
from benchmarks.common import WORK, row, table
from benchmarks.terrain_area import CAMERA
from edgekit.assist.outputs import Destinations, Outputs
from edgekit.assist.signals import RATE
from edgekit.assist.sound import Cue, GuidanceSound, Target

CLARINET, DROPLET, XYLOPHONE, HORN = (380, 510), (850, 1200), (2900, 3400), (250, 340)  # Hz


class _Playing:
    """In an aid's place, so that the product's own writer makes the file."""

    def __init__(self, cue):
        guidance = GuidanceSound()
        guidance.cue, self.sound = cue, guidance.render


def heard(cue, seconds=4.0):
    path = WORK / "cue.wav"
    outputs = Outputs(_Playing(cue), Destinations(sound=path), rate=10, live=False)
    outputs.sound_until(seconds, 0)
    outputs.close()
    return listening.read_wav(path)


def cues():
    table("Clarinet and droplets by direction", "Degrees", "Pitch, Hz", "Level, dB", "Pan", "Droplets, dB")
    full, loudest = listening.peak(heard(Cue(30)), *CLARINET)[1], np.abs(heard(Cue(0, 9.5))).max()
    for degrees in (-30, -15, -5, 0, 5, 15, 30):
        clarinet = heard(Cue(degrees))
        pitch, level, pan = listening.peak(clarinet, *CLARINET)
        tone = (
            (f"{pitch:.1f}", f"{level - full:.1f}", f"{pan:+.2f}") if clarinet.any() else ("silent", "", "")
        )
        droplets = np.abs(heard(Cue(degrees, 9.5)) - clarinet).max() / loudest
        row(degrees, *tone, f"{20 * np.log10(droplets):.1f}" if droplets else "silent")

    table("Intervals, s", "Metres", "Droplets", "Xylophone", "Horn")
    for metres in (1, 3, 5, 9.5):
        at = Target(0, metres)
        voices = (Cue(0, metres), DROPLET), (Cue(xylophone=at), XYLOPHONE), (Cue(horn=at), HORN)
        row(metres, *(f"{listening.interval(heard(cue), *band):.2f}" for cue, band in voices))

    table("Stairs", "Way", "Semitones a note, least to most", "Clarinet, dB")
    for name, climb in (("up", 1), ("down", -1)):
        stairs = Cue(bell=Target(0, 3), climb=climb)
        bell = heard(stairs)
        steps = listening.semitone_steps(bell)
        ducked = listening.peak(heard(stairs._replace(direction=30)) - bell, *CLARINET)[1] - full
        row(name, f"{steps.min():+.2f} to {steps.max():+.2f}", f"{ducked:.1f}")


def recording(bundle, data, seconds=4):
    """Each real frame is held for some seconds, and what is heard then is set beside its event."""
    events, path = [], WORK / "gmrp.wav"
    options = {"camera": CAMERA, "rate": 1 / seconds, "sound": path, "on_event": events.append}
    edgekit.assist("terrain", data / "gmrp_rgbd", [bundle], video=WORK / "gmrp", **options)
    sound = listening.read_wav(path)
    table("Sound on real frames", "Frame", "Degrees", "Metres", "Pitch, Hz", "Pan", "Droplets every, s")
    for event in (event for event in events if event.kind == "path"):
        part = sound[round((event.time + 0.3) * RATE) : round((event.time + seconds) * RATE)]
        pitch, level, pan = listening.peak(part, *CLARINET)
        tone = (f"{pitch:.1f}", f"{pan:+.2f}") if level > -50 else ("silent", "")
        every = listening.interval(part, 950, 1100)
        row(event.frame, event.bearing, f"{event.distance:.1f}", *tone, f"{every:.2f}" if every else "none")
    print(f"\nLoudest moment above 10 kHz: {listening.treble(sound):.0f} dB")
