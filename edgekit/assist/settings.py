"""An aid's settings: a NamedTuple of typed defaults, changed by name from Python or a command line."""

import difflib
import math
from typing import Any, Dict, Iterable, List, Mapping, Sequence, Tuple

from edgekit.runtime.errors import InputError

Limits = Mapping[str, Tuple[Any, ...]]  # a number's (least, most), or a word's choices

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True}
_TRUTHS.update({"false": False, "no": False, "off": False, "0": False})


def nearest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name."""
    names = list(known)
    close = difflib.get_close_matches(name.lower(), names, 1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(names)}."


def pairs(items: Iterable[str], option: str) -> Dict[str, str]:
    """A command line's `KEY=VALUE` items."""
    found = {}
    for item in items:
        key, equals, value = item.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{option} takes KEY=VALUE, not {item!r}.")
        if key.strip() in found:
            raise InputError(
                f"{option} gives {key.strip()} twice. Give it once; list several classes as a,b."
            )
        found[key.strip()] = value.strip()
    return found


def changed(groups: Sequence[Any], changes: Mapping[str, Any], limits: Limits) -> List[Any]:
    """Each NamedTuple of `groups` with its share of the changes. A value may be given as text."""
    defaults = {key: value for group in groups for key, value in group._asdict().items()}
    values = {}
    for given, value in changes.items():
        key = given.lower().replace("-", "_")
        if key not in defaults:
            raise InputError(f"There is no setting named {given!r}. {nearest(key, defaults)}")
        values[key] = _within(key, _typed(key, value, defaults[key]), limits.get(key))
    return [group._replace(**{k: v for k, v in values.items() if k in group._fields}) for group in groups]


def _typed(key: str, value: Any, default: Any) -> Any:
    """The value in its default's type. A default of None stands for a number that is not set."""
    if value is None and default is None:
        return None
    text = str(value).strip().lower()
    if isinstance(default, str):
        return text
    if isinstance(default, bool):
        if text not in _TRUTHS:
            raise InputError(f"The setting {key} is true or false, not {value!r}.")
        return _TRUTHS[text]
    whole = isinstance(default, int)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (whole and not number.is_integer()):
        raise InputError(f"The setting {key} is a {'whole ' * whole}number, not {value!r}.")
    return int(number) if whole else number


def _within(key: str, value: Any, limits: Any) -> Any:
    if isinstance(value, str):
        if limits and value not in limits:
            raise InputError(f"The setting {key} cannot be {value!r}. {nearest(value, limits)}")
    elif value is not None:
        least, most = limits or (0, math.inf)
        if not least <= value <= most:
            allowed = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
            raise InputError(f"The setting {key} should be {allowed}, not {value:g}.")
    return value
