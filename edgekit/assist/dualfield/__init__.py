"""The dual-field aid: a tilted laser and a camera explain the near field, which teaches the far field.

Near field: `scanner` and `cutting` give a scan, `ground` labels it, `gaps` checks it, `profiles` and `kinds`
find the objects, and `motion` and `memory` keep those that pass under the beam.
Far field: `views` and `snapshot` prepare a frame; `crossfield` is the paper's model, from `descriptors`,
`prototype` and `spatial`; `cues` and `colours` add to it, and `farfield` weighs the two.
Guidance: `fusion` makes the map and the direction, `road` and `fuzzy` the context, and `messages` the words.
"""

from edgekit.assist.dualfield.aid import DualField

__all__ = ["DualField"]
