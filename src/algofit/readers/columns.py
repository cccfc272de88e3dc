"""Reading of tables with arbitrary column names and an optional header."""

import csv
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from algofit.core.errors import InputError
from algofit.core.files import read_text
from algofit.readers.number_formats import is_formatted_number
from algofit.readers.numbers import build_line_error, is_comment, is_number
from algofit.readers.tables import (
    DELIMITERS,
    WHITE_SPACE,
    Table,
    detect_delimiter,
    normalize_heading,
    read_rows,
    reject_total_rows,
    split_cells,
)

_SAMPLE_LINES = 50
# Compared after normalize_heading, so "?" and "#N/A" also match.
_MISSING_VALUES = ("", "na", "nan", "null", "none", "inf")
_MAX_COINCIDENTAL_WIDTH = 3  # a wider first row of 0, 1, 2, 3 is pandas' header, not a point


def read_columns(path: Path, header_names: Collection[str]) -> Table:
    """Read all nonempty columns at `path`, keyed by heading, or by number from 1 without a header.

    A first row that contains one of `header_names` is a header even if its other cells are numbers.
    """
    lines = read_text(path).splitlines(keepends=True)
    header_keys = set(map(normalize_heading, header_names))
    start, delimiter = _find_first_row(path, lines)
    line_numbers, rows = read_rows(path, lines, start, delimiter)
    first = [cell.strip() for cell in rows[0]]
    commented = split_cells(delimiter, lines[start - 2].strip().lstrip("#%")) if start > 1 else []
    commented_keys = set(map(normalize_heading, commented)) - {""}
    if _has_named_header(first, rows[1], header_keys):
        names, line_numbers, rows = first, line_numbers[1:], rows[1:]
    elif len(commented) == len(first) and header_keys & commented_keys:
        names = commented  # as numpy.savetxt writes a header
    elif _has_numeric_header(path, start, first, rows[1:]):
        names, line_numbers, rows = first, line_numbers[1:], rows[1:]
    else:
        names = [str(number) for number in range(1, len(first) + 1)]
    cells: dict[str, list[str]] = {}
    for name, column in zip(names, zip(*rows, strict=True), strict=True):
        if any(stripped := list(map(str.strip, column))):
            if name in cells:
                raise build_line_error(path, start, f"two columns are named {name!r}; rename one")
            cells[name] = stripped
    reject_total_rows(path, line_numbers, list(cells.values())[:1])
    return Table(path, line_numbers, cells, delimiter)


def find_column(columns: Sequence[str], names: Collection[str]) -> str | None:
    """Return the column for the first of `names` that matches, ignoring case and punctuation."""
    columns_by_key = {normalize_heading(column): column for column in reversed(columns)}
    matches = (
        name if name in columns else columns_by_key.get(normalize_heading(name)) for name in names
    )
    return next((column for column in matches if column is not None), None)


def _find_first_row(path: Path, lines: list[str]) -> tuple[int, str]:
    """Return the number of the first line below any title, and the delimiter."""
    nonempty = [
        (number, line)
        for number, line in enumerate(lines[:_SAMPLE_LINES], 1)
        if line.strip(DELIMITERS + "\r\n ").strip()
    ]
    uncommented = [line for _, line in nonempty if not is_comment(line.split()[0])]
    delimiter = detect_delimiter(uncommented[-5:] or [line for _, line in nonempty])
    width = len(split_cells(delimiter, (uncommented or lines or [""])[-1]))
    nonempty = [
        (number, line)
        for number, line in nonempty
        if not is_comment(line.split()[0])
        or _is_marked_row(split_cells(delimiter, line), width, delimiter)
    ]
    if not nonempty:
        raise InputError(f"{path}: holds no table; remove the file")
    rows = csv.reader((line for _, line in nonempty), delimiter=delimiter, skipinitialspace=True)
    try:
        widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    except csv.Error as error:
        raise InputError(f"{path}: {error}; save it as a CSV table") from None
    median_width = sorted(widths)[len(widths) // 2]
    for (number, line), width in zip(nonempty, widths, strict=False):
        has_number = any(map(is_formatted_number, split_cells(delimiter, line)))
        is_title = (
            width < median_width and not line.startswith((delimiter, '""')) and not has_number
        )
        if not is_title:
            return number, delimiter
    return nonempty[0][0], delimiter


def _is_marked_row(cells: list[str], width: int, delimiter: str) -> bool:
    """Return whether `cells` that start with # or % are a full row of the table, not a comment."""
    if len(cells) != width or width < 2:
        return False
    if not cells[0].strip("#%"):  # the heading of a column of row numbers
        return delimiter != WHITE_SPACE and all(cells)
    return not cells[0][1].isspace() and any(map(is_formatted_number, cells[1:]))


def _has_named_header(first: list[str], second: list[str], header_keys: set[str]) -> bool:
    """Return whether the `first` row has one of the `header_keys`, or text above a number."""
    has_numbers = any(map(is_formatted_number, first))
    for heading, cell in zip(first, second, strict=True):
        if not heading or is_formatted_number(heading):
            continue
        is_mistyped_number = has_numbers and heading.lstrip("+-.")[:1].isdecimal()
        is_word = heading == "#" or not (
            normalize_heading(heading) in _MISSING_VALUES or is_mistyped_number
        )
        if normalize_heading(heading) in header_keys or (is_word and is_formatted_number(cell)):
            return True
    return False


def _has_numeric_header(path: Path, line: int, first: list[str], body: list[list[str]]) -> bool:
    """Return whether the `first` row names the columns by numbers; raise if that is ambiguous."""
    has_corner = not first[0] and all(cells[0].strip() for cells in body)  # pandas' unnamed index
    headings = first[has_corner:]
    is_range = len(headings) > 1 and headings == [str(number) for number in range(len(headings))]
    if has_corner:
        is_square = len(body) == len(headings)
        if is_range or is_square or _is_index([cells[0].strip() for cells in body]):
            return True
    elif is_range:
        if len(body) + 1 == len(headings):  # the first row of a matrix of distances
            return False
        is_matrix = len(body) == len(headings) and all(
            is_number(cells[index]) and not float(cells[index]) for index, cells in enumerate(body)
        )
        if is_matrix or len(headings) > _MAX_COINCIDENTAL_WIDTH or all(map(_has_fraction, body)):
            return True
    elif not _is_unlike_body(first, body[:_SAMPLE_LINES]):
        return False
    hint = "start the table with a header that gives every column a non-numeric name"
    raise build_line_error(path, line, f"this row may be a header of numbers, or data; {hint}")


def _is_index(cells: list[str]) -> bool:
    """Return whether `cells` are row labels: text, or a permutation of a range from 0 or 1."""
    if not any(map(is_formatted_number, cells)):
        return True
    return any(set(cells) == set(map(str, range(start, start + len(cells)))) for start in (0, 1))


def _has_fraction(cells: list[str]) -> bool:
    return any(("." in cell or "," in cell) and is_formatted_number(cell) for cell in cells)


def _is_unlike_body(first: list[str], body: list[list[str]]) -> bool:
    """Return whether the `first` row is a monotonic sequence, such as years, unlike the `body`."""
    rows = [[cell.replace(",", ".") for cell in cells] for cells in (first, *body)]
    columns = [column for column in zip(*rows, strict=True) if all(map(is_number, column))]
    if len(columns) < 2 or len(body) < 2:
        return False
    table = np.array(columns, float)
    if not (np.abs(table) < 1e100).all():
        return False
    headings, values, steps = table[:, 0], table[:, 1:], np.diff(table[:, 0])
    is_monotonic = (steps > 0).all() or (steps < 0).all()
    if not is_monotonic or (len(columns) == 2 and steps[0] != 1):
        return False
    margin = np.maximum(values.min(axis=1) - headings, headings - values.max(axis=1))
    is_integer_scale = len(columns) > 2 and np.ptp(steps) == 0 and not _has_fraction(first)
    has_only_fractions = all("." in cell for column in columns for cell in column[1:])
    return bool((margin > np.ptp(values)).all() or (is_integer_scale and has_only_fractions))
