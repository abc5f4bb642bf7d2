"""The table of exact rewrites. A profile's `rules` names those that its target needs, in order.

Each module offers `RULES`, a dict from such a name to the rules that it stands for.
"""

import difflib
from collections.abc import Sequence

import onnx_ir as ir

from edgekit.backends.rules import (
    channels,
    convolutions,
    depthwise,
    layout,
    newer,
    resampling,
    space,
)
from edgekit.graph.rewrite import Rewrite, Rule, rewrite
from edgekit.runtime.errors import InputError

TABLE: dict[str, tuple[Rule, ...]] = {
    **channels.RULES,
    **convolutions.RULES,
    **depthwise.RULES,
    **layout.RULES,
    **newer.RULES,
    **resampling.RULES,
    **space.RULES,
}


def rules_named(names: Sequence[str]) -> list[Rule]:
    for name in names:
        if name not in TABLE:
            near = "".join(f" Did you mean '{match}'?" for match in difflib.get_close_matches(name, TABLE, 1))
            raise InputError(f"The profile names an unknown rule, '{name}'.{near} Known: {', '.join(TABLE)}.")
    return list(dict.fromkeys(rule for name in names for rule in TABLE[name]))


def apply_in_order(model: ir.Model, names: Sequence[str]) -> list[Rewrite]:
    """Each name's rules run to their end before the next start, so list cheap rewrites before dear ones."""
    return [done for name in names for done in rewrite(model, rules_named([name]))]
