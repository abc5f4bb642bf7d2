"""Labels in a CSV file: a class or some numbers beside each image's name."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgekit.config import read_text
from edgekit.data.classes import ids_by_name
from edgekit.data.pairing import ImageIndex
from edgekit.data.samples import some
from edgekit.runtime.errors import InputError

_LABEL_HEADERS = ("label", "class", "classid", "labelid", "classname", "category", "target", "truelabel", "y")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-")


class Table:
    """The rows that name an image. The separator, the file column and the header are found from those."""

    def __init__(self, images: Sequence[Path], path: Path) -> None:
        self._path, self._index = path, ImageIndex(images)
        text = read_text(path)
        readings = [self._read(text, separator) for separator in ",;\t| "]
        _, self._separator, self._file_column, rows = max(readings, key=lambda reading: reading[0])
        first = next((i for i, row in enumerate(rows) if self._names_image(row)), None)
        if first is None:
            raise InputError(
                f"{path} names none of the images (such as {images[0].name}). "
                "Each row needs an image's file name and its label."
            )
        # Rows above the first match that are spelled like it belong to images that are missing.
        suffix = Path(rows[first][self._file_column]).suffix
        while first and suffix and _cell(rows[first - 1], self._file_column).endswith(suffix):
            first -= 1
        header = rows[first - 1] if first else []
        self._rows = [row for row in rows[first:] if row != header and _cell(row, self._file_column)]
        filled = {i for row in self._rows for i, cell in enumerate(row) if cell and self._names_image(row)}
        self._columns = {
            i: _cell(header, i) or f"column {i + 1}" for i in sorted(filled - {self._file_column})
        }
        # pandas writes its row numbers under an empty heading.
        if len(self._columns) > 1 and header and not header[0]:
            self._columns.pop(0, None)

    def classes(self, notes: list[str]) -> dict[Path, str]:
        columns = list(self._columns)
        if len(columns) > 1:
            plain = {re.sub(r"[\W_]", "", name.lower()): i for i, name in self._columns.items()}
            columns = [plain[name] for name in _LABEL_HEADERS if name in plain][:1]
        if not columns:
            held = some(list(self._columns.values())) or "no other column"
            raise InputError(
                f"{self._path}: beside the file names it has {held}. Head the class column `label`."
            )
        return {image: cells[0] for image, cells in self._paired(columns, notes).items()}

    def numbers(
        self, count: int | None, notes: list[str], names: Sequence[str] = ()
    ) -> dict[Path, np.ndarray]:
        """The columns that are headed with the `names` of the model's values, or else those from the left."""
        columns, places = list(self._columns), ids_by_name(self._columns.values(), names)
        named = {places[heading]: i for i, heading in self._columns.items() if heading in places}
        if names and len(named) == len(names):
            columns = [named[place] for place in sorted(named)]
        if len(columns) != count:
            columns = [i for i in columns if any(_is_numeric(_cell(row, i)) for row in self._rows)]
        if len(columns) != (count or len(columns)) or not columns:
            raise InputError(
                f"{self._path} has {len(columns)} columns of numbers "
                f"({some([self._columns[i] for i in columns])}), "
                f"and the model predicts {count}. Keep one column for each value, in the model's order."
            )
        paired = self._paired(columns, notes)
        cells = [cell for row in paired.values() for cell in row]
        # "1,234" is a decimal only where some other cell proves that commas are decimal marks.
        decimal_comma = self._separator == ";" and not any("." in cell for cell in cells)
        decimal_comma |= any(re.fullmatch(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))", cell) for cell in cells)
        return {i: np.array([self._number(c, i, decimal_comma) for c in row]) for i, row in paired.items()}

    def _number(self, cell: str, image: Path, decimal_comma: bool) -> float:
        text = cell.replace("\N{MINUS SIGN}", "-")
        if decimal_comma:  # a point then groups thousands, or is a slip: it fails below
            text = text.replace(".", " ").replace(",", ".")
        try:
            if math.isfinite(value := float(text)):
                return value
        except ValueError:
            pass
        raise InputError(
            f"{self._path}: {cell!r} (for {image.name}) is not a plain number. Write them all like 1234.5."
        )

    def _paired(self, columns: list[int], notes: list[str]) -> dict[Path, list[str]]:
        labels = [(row[self._file_column], [_cell(row, i) for i in columns]) for row in self._rows]
        filled = [(name, cells) for name, cells in labels if not any(c.lower() in _MISSING for c in cells)]
        return self._index.pair(filled, self._path, notes)

    def _names_image(self, row: list[str]) -> bool:
        return bool(self._index.candidates(_cell(row, self._file_column)))

    def _read(self, text: str, separator: str) -> tuple[tuple[int, int], str, int, list[list[str]]]:
        """How well `separator` fits, with the file column and the rows that it gives."""
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            raise InputError(f"{self._path}, line {reader.line_num}: {error}. Check its quotes.") from None
        rows = [row for row in rows if any(row) and not row[0].startswith("#")]
        hits = {
            (i, cell)
            for row in rows
            if len(row) > 1
            for i, cell in enumerate(row)
            if self._index.candidates(cell)
        }
        counts, dotted = Counter(i for i, _ in hits), Counter(i for i, cell in hits if "." in cell)
        column = max(sorted(counts), key=lambda i: (dotted[i], counts[i]), default=0)
        return (dotted[column], counts[column]), separator, column, rows


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _is_numeric(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?", cell))
