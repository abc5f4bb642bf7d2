"""Class lists, and the step from a data set's class names to the model's ids."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from edgekit.config import read_json, read_text
from edgekit.data.samples import some
from edgekit.runtime.errors import InputError

_NUMBERED = re.compile(r"(\d{1,9})\s*[\s:,;=]\s*(\S.*)")


def read_classes(path: Path) -> list[str]:
    """Names in id order, from a JSON list or object, or from text with a name (or `id name`) on each line."""
    if path.suffix.lower() == ".json":
        lines = _json_lines(path)
    else:
        lines = [line.strip() for line in read_text(path).splitlines()]
        lines = [line for line in lines if line and not line.startswith("#")]
    if not lines:
        raise InputError(f"{path} names no classes. Write one name on each line.")
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    by_id = {int(match[1]): match[2] for match in numbered}
    if len(numbered) == len(lines) and sorted(by_id) == list(range(len(lines))):
        lines = [by_id[index] for index in range(len(lines))]
    return [line.strip("\"',") for line in lines]


def _json_lines(path: Path) -> list[str]:
    content = read_json(path)
    if isinstance(content, dict) and all(isinstance(value, int) for value in content.values()):
        content = {str(index): name for name, index in content.items()}
    if isinstance(content, dict):
        content = [content.get(str(index)) for index in range(len(content))]
    if not isinstance(content, list) or not all(isinstance(name, str) for name in content):
        raise InputError(f"{path} should hold a list of class names, or names by id counted from 0.")
    return content


def ids_by_name(labels: Collection[str], classes: Sequence[str] | None) -> dict[str, int]:
    """The id of each label that names one of `classes`, whatever its letter case and spacing."""
    ids: dict[str, int] = {}
    for index, name in enumerate(classes or ()):
        ids.setdefault(_plain(name), index)
        if synset := re.match(r"n\d{8}\b", name):  # ImageNet's lists read "n01440764 tench"
            ids[synset[0]] = index
            ids.setdefault(_plain(name[synset.end() :]), index)
    exact = {name: index for index, name in enumerate(classes or ())}
    return {label: exact.get(label, ids[_plain(label)]) for label in labels if _plain(label) in ids}


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def class_ids(
    labels: Collection[str], classes: Sequence[str] | None, count: int | None, source: Path, notes: list[str]
) -> dict[str, int]:
    """The model's id for each folder name or CSV label: by name, as a number, or by sorted order."""
    labels = sorted(set(labels))
    named = ids_by_name(labels, classes)
    if len(named) == len(labels):
        return named
    if all(re.fullmatch(r"-?\d{1,18}(\.0*)?", label) for label in labels):
        ids = {label: int(float(label)) for label in labels}
        require_in_range(dict.fromkeys(ids.values(), source), count)
        return ids
    if classes:
        unknown = [repr(label) for label in labels if label not in named]
        raise InputError(
            f"{source}: {len(unknown)} of {len(labels)} classes are not among the model's: {some(unknown)}. "
            f"Rename them, or correct [output] classes ({some(classes)})."
        )
    if len(labels) != count:
        raise InputError(
            f"{source} has {len(labels)} classes ({some(labels)}) and the model has {count}, so their ids "
            "cannot "
            "be told from their order. List all the model's classes in [output] classes, or name them by id."
        )
    notes.append(
        f"Class ids follow the sorted names: {some(labels)}. If the model's do not, set [output] classes."
    )
    return {label: index for index, label in enumerate(labels)}


def require_in_range(places: dict[int, object], count: int | None, way_out: str = "") -> None:
    """Refuses ids that the model cannot predict. `places` has a place where each id was seen."""
    wrong = [f"{i} (in {place})" for i, place in sorted(places.items()) if i < 0 or (count and i >= count)]
    if wrong:
        span = f"0 to {count - 1}" if count else "counted from 0"
        raise InputError(
            f"The model's class ids are {span}, but the labels use {len(wrong)} more: {some(wrong)}. "
            f"Correct the labels{way_out}."
        )
