"""The options of `edgekit assist` and of a board's `python3 -m edgekit.assist`, worded once."""

from pathlib import Path
from typing import Any, Dict, List, Mapping

from edgekit.assist.settings import pairs
from edgekit.runtime.errors import InputError

HELP = {
    "paths": "The aid's bundles, then a video, a folder of images, a recording, or a camera's number or URL.",
    "set": "Change one of the aid's settings. Repeat for several.",
    "role": "Give classes a role, by name or id: walkable=road,3.",
    "calibration": "The camera's lens and mounting. Default: the recording's calib.txt.",
    "camera": "Set one key of the calibration: fov=70, height=1.4, pitch=15.",
    "rate": "Frames a second. Default: the source's own; 10 for images.",
    "live": "Play a recording at its own pace, and drop late frames.",
    "frames": "Stop after this many frames.",
    "events": "Write the JSON Lines to this file. Default: stdout.",
    "sound": "A .wav file, or - for `| aplay -f cd`.",
    "video": "An annotated .mp4 file, or a folder for annotated frames.",
    "speak": "Speak through espeak-ng: into --sound, or else aloud.",
}


def choices(given: Mapping[str, Any]) -> Dict[str, Any]:
    """The keywords `settings`, `roles` and `camera`, from the lists of `--set`, `--role` and `--camera`."""
    keywords = {"settings": "set", "roles": "role", "camera": "camera"}
    return {keyword: pairs(given[option] or [], f"--{option}") for keyword, option in keywords.items()}


def keywords(given: Mapping[str, Any], streaming: bool = True) -> Dict[str, Any]:
    """The arguments of `assist`. Events take stdout, unless the sound or one JSON object does."""
    paths: List[str] = given["paths"]
    if all(Path(paths[-1], name).exists() for name in ("manifest.json", "deploy")):
        raise InputError(
            f"{paths[-1]} is a bundle. Give the input last: a video, a folder or a camera's number."
        )
    if not streaming and "-" in (given["events"], given["sound"]):
        raise InputError("--json takes stdout for itself. Give --events and --sound a file.")
    events = given["events"] or ("-" if streaming and given["sound"] != "-" else None)
    plain = {key: given[key] for key in ("calibration", "rate", "live", "frames", "sound", "video", "speak")}
    return {"bundles": paths[:-1], "input": paths[-1], "events": events, **plain, **choices(given)}
