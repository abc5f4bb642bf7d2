"""The stereo sound of the terrain and paving aids, made a block at a time.

`instruments` holds the timbres, `voices` plays them without clicks, and `guidance` decides what is played.
"""

from edgekit.assist.sound.guidance import Cue, GuidanceSound, Target

__all__ = ["Cue", "GuidanceSound", "Target"]
