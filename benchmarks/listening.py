"""Measuring a stereo recording as a listener would: pitch, level, pan and rhythm."""

import wave

import numpy as np
from scipy import ndimage, signal

from edgekit.assist.signals import RATE


def read_wav(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, 2) / 32768


def peak(sound, low=20, high=8000):
    """The strongest partial between two pitches: its pitch, its level in dB, and its pan from -1 to 1."""
    window = np.hanning(len(sound))
    spectrum = np.abs(np.fft.rfft(sound * window[:, None], 8 * len(sound), axis=0)) * 2 / window.sum()
    pitches = np.fft.rfftfreq(8 * len(sound), 1 / RATE)
    power = np.hypot(*spectrum.T) * ((pitches > low) & (pitches < high))
    left, right = spectrum[power.argmax()]
    return (
        pitches[power.argmax()],
        20 * np.log10(power.max() + 1e-12),
        np.arctan2(right, left) * 4 / np.pi - 1,
    )


def onsets(sound, low, high):
    """The seconds at which notes between two pitches are struck."""
    band = signal.sosfiltfilt(
        signal.butter(6, (low, high), "bandpass", fs=RATE, output="sos"), sound.sum(axis=1)
    )
    envelope = ndimage.maximum_filter1d(np.abs(band), RATE // 200)
    if envelope.max() < 0.01:
        return np.empty(0)
    return signal.find_peaks(envelope, prominence=0.5 * envelope.max(), distance=0.15 * RATE)[0] / RATE


def interval(sound, low, high):
    struck = onsets(sound, low, high)
    return float(np.median(np.diff(struck))) if len(struck) > 1 else None


def semitone_steps(sound):
    """From each note of a Shepard scale to the next, the shorter way round the octave."""
    starts = (onsets(sound, 500, 1200) * RATE).astype(int)[:-1]
    pitches = [peak(sound[start : start + RATE // 10], 540, 1140)[0] for start in starts]
    return (np.diff(12 * np.log2(pitches)) + 6) % 12 - 6


def treble(sound):
    """The loudest moment above 10 kHz, in dB. No instrument reaches there, and any click does."""
    high = signal.sosfilt(signal.butter(8, 10000, "highpass", fs=RATE, output="sos"), sound, axis=0)
    return 20 * np.log10(np.abs(high).max() + 1e-12)
