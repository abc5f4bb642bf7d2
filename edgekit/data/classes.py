"""Class lists, and the step from a data set's class names to the model's ids."""

import csv
import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from edgekit.config import read_json, read_text
from edgekit.data.samples import some
from edgekit.runtime.errors import InputError

_NUMBERED = re.compile(r"(\d{1,9})\s*[\s:,;=]\s*(\S.*)")
_HEADERS = (  # of a table's ids, and of its names
    ("classid", "labelid", "id", "index", "idx", "number", "no", ""),
    ("name", "classname", "labelname", "displayname", "label", "class", "category"),
)


def read_classes(path: Path) -> list[str]:
    """Names in id order, from JSON, from a table with ids, or from text with a name (or `id name`) a line."""
    if path.suffix.lower() == ".json":
        lines = _json_lines(path)
    else:
        lines = [line.strip() for line in read_text(path).splitlines()]
        lines = [line for line in lines if line.strip(",;") and not line.startswith(("#", "```", "sep="))]
    if not lines:
        raise InputError(f"{path} names no classes. Write one name on each line.")
    numbered = [(match[1], match[2]) if (match := _NUMBERED.fullmatch(line)) else ("", "") for line in lines]
    by_id = _by_id(numbered)
    if len(by_id) < len(lines) and path.suffix.lower() != ".json":  # a header, a title or more columns
        by_id = _table(path, lines) or (by_id if len(by_id) > 1 else {})
    if sorted(by_id) == list(range(len(by_id))) and by_id:
        lines = [by_id[index] for index in range(len(by_id))]
    elif by_id and path.suffix.lower() in (".csv", ".tsv"):
        raise InputError(
            f"{path} has the ids {some(sorted(by_id))}. List every class of the model, counted from 0."
        )
    elif path.suffix.lower() in (".csv", ".tsv") and _plain(lines[0]).replace(" ", "") in _HEADERS[1]:
        lines = lines[1:]  # the heading of a single column
    return [line.strip("\"',") for line in lines]


def _by_id(rows: Sequence[tuple[str, str]]) -> dict[int, str]:
    """The last rows that each have an id of their own."""
    found: dict[int, str] = {}
    for number, name in reversed(rows):
        if (index := _whole_number(number)) is None or index in found:
            return {} if index in found else found
        found[index] = name
    return found


def _table(path: Path, lines: Sequence[str]) -> dict[int, str]:
    """The names in a table whose header has a column of ids."""
    for separator in ",;\t|":
        try:
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            continue
        for at, row in enumerate(rows):
            header = [_plain(cell).replace(" ", "") for cell in row]
            ids, names = (next((header.index(h) for h in known if h in header), None) for known in _HEADERS)
            if ids is None or names is None:
                continue
            cells = [(row + [""] * len(header)) for row in rows[at + 1 :] if row != rows[at]]
            found = _by_id([(row[ids].strip(), row[names].strip()) for row in cells])
            if not found or len(found) < len(cells) or not all(found.values()):
                raise InputError(
                    f"{path} should have a name and an id of its own in each row under its header."
                )
            return found
    return {}


def _whole_number(text: str) -> int | None:
    """Spreadsheets write 3 as 3.0, and NumPy's savetxt as 3.000000e+00."""
    spelled = re.fullmatch(r"-?\d{1,18}(\.\d*)?([eE][-+]?\d\d?)?", text)
    return int(float(text)) if spelled and float(text).is_integer() else None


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
    ids = {label: index for label in labels if (index := _whole_number(label)) is not None}
    if len(ids) == len(labels):
        require_in_range(dict.fromkeys(ids.values(), source), count)
        return ids
    if len(ids) > len(labels) / 2 and not named:
        odd = [repr(label) for label in labels if label not in ids]
        raise InputError(f"{source}: the labels are class ids, but for {some(odd)}. Correct those.")
    if classes:
        unknown = [repr(label) for label in labels if label not in named]
        raise InputError(
            f"{source}: {len(unknown)} of {len(labels)} classes are not among the model's: {some(unknown)}. "
            f"Rename them, or correct [output] classes ({some(classes)})."
        )
    if len(labels) != count:
        raise InputError(
            f"{source} has {len(labels)} classes ({some(labels)}) and the model has {count}, so their ids "
            "cannot be told from their order. List all the model's classes in [output] classes, or name "
            "them by id."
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
