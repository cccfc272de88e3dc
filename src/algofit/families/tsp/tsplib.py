"""Parsing and formatting of TSPLIB files: symmetric instances and tours."""

import re
from collections.abc import Hashable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from algofit.core.errors import InputError
from algofit.families.tsp.instance import (
    MAX_CITIES,
    MAX_MAGNITUDE,
    Cities,
    EdgeWeightType,
    require_size,
)
from algofit.pieces.landscape import Floats
from algofit.readers.numbers import build_line_error, is_number, parse_integer

_WEIGHT_TYPES: tuple[EdgeWeightType, ...] = (
    "EUC_2D",
    "EUC_3D",
    "CEIL_2D",
    "ATT",
    "GEO",
    "EXPLICIT",
)
# In a symmetric matrix, the column-major lower triangle equals the row-major upper triangle.
_UPPER_FORMATS = ("UPPER_ROW", "UPPER_DIAG_ROW", "LOWER_COL", "LOWER_DIAG_COL")
_LOWER_FORMATS = ("LOWER_ROW", "LOWER_DIAG_ROW", "UPPER_COL", "UPPER_DIAG_COL")
_FORMATS = ("FULL_MATRIX", *_UPPER_FORMATS, *_LOWER_FORMATS)
_SECTIONS = ("NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION", "TOUR_SECTION")
_FIELDS = ("TYPE", "DIMENSION", "EDGE_WEIGHT_TYPE", "EDGE_WEIGHT_FORMAT")
_KEYWORD = re.compile(r"\n[ \t]*([A-Za-z]\w*)[ \t]*:?(.*)")
_COMMENT = re.compile(r"\n[ \t]*[#%].*")


class _Entry(NamedTuple):
    """A keyword's `line` number, the rest of that line, and the `body` up to the next keyword."""

    line: int
    value: str
    body: str


def is_tsplib(text: str) -> bool:
    """Return whether the start of `text` contains the TSPLIB keyword EDGE_WEIGHT_TYPE."""
    return bool(re.search(r"(?i)\bEDGE_WEIGHT_TYPE\b", text[:10_000]))


def read_tsplib(path: Path, text: str) -> Cities:
    """Parse `text`, a TSPLIB file whose TYPE is TSP. `path` is used in error messages."""
    entries = _split_entries(path, text)
    if "TYPE" in entries:
        _parse_choice(path, entries, "TYPE", ("TSP",))
    for key in (key for key in entries if key.endswith("_SECTION") and key not in _SECTIONS):
        raise build_line_error(
            path, entries[key].line, f"{key[:40]} is not supported; give a standard symmetric TSP"
        )
    weight_type = _WEIGHT_TYPES[_parse_choice(path, entries, "EDGE_WEIGHT_TYPE", _WEIGHT_TYPES)]
    line, value, _ = _require_entry(path, entries, "DIMENSION")
    count = parse_integer(value, path, line, "DIMENSION", range(1, MAX_CITIES + 1))
    require_size(count, str(path), explicit=weight_type == "EXPLICIT")
    if weight_type != "EXPLICIT":
        nodes = _require_entry(path, entries, "NODE_COORD_SECTION")
        ids, coordinates = _parse_nodes(path, nodes, count, 3 if weight_type == "EUC_3D" else 2)
        return Cities.from_coordinates(coordinates, weight_type, ids, str(path))
    weight_format = _FORMATS[_parse_choice(path, entries, "EDGE_WEIGHT_FORMAT", _FORMATS)]
    matrix = _parse_matrix(
        path, _require_entry(path, entries, "EDGE_WEIGHT_SECTION"), count, weight_format
    )
    display_points = None
    if display_section := entries.get("DISPLAY_DATA_SECTION"):
        ids, points = _parse_nodes(path, display_section, count, 2)
        display_points = points[np.argsort(ids)]
    return Cities.from_distances(matrix, range(1, count + 1), str(path), display_points)


def format_tsplib(coordinates: np.ndarray) -> str:
    """Return the text of an EUC_2D file with the integer `coordinates`."""
    head = f"TYPE : TSP\nDIMENSION : {len(coordinates)}\nEDGE_WEIGHT_TYPE : EUC_2D\n"
    nodes = "".join(f"{k} {x} {y}\n" for k, (x, y) in enumerate(coordinates.tolist(), 1))
    return f"NAME : random\n{head}NODE_COORD_SECTION\n{nodes}EOF\n"


def format_tour(ids: Sequence[Hashable]) -> str:
    """Return the text of a TSPLIB tour file that visits `ids` in order."""
    cities = "".join(f"{name}\n" for name in ids)
    return f"NAME : tour\nTYPE : TOUR\nDIMENSION : {len(ids)}\nTOUR_SECTION\n{cities}-1\nEOF\n"


def _split_entries(path: Path, text: str) -> dict[str, _Entry]:
    fragments = iter(_KEYWORD.split(_COMMENT.sub("\n", "\n".join(["", *text.splitlines()]))))
    entries: dict[str, _Entry] = {}
    line = next(fragments).count("\n") + 1
    for word, value, body in zip(fragments, fragments, fragments, strict=True):
        if (key := word.upper()) == "EOF":
            break
        if key in entries and key in (*_FIELDS, *_SECTIONS):
            raise build_line_error(path, line, f"{key} is given twice; keep one")
        if body.strip() and not key.endswith("_SECTION"):
            message = f"numbers follow {word[:40]!r}; put them in a NODE_COORD_SECTION"
            raise build_line_error(
                path, line, f"{message} or EDGE_WEIGHT_SECTION, without other words"
            )
        entries[key] = _Entry(line, value.strip(), body)
        line += body.count("\n") + 1
    return entries


def _require_entry(path: Path, entries: dict[str, _Entry], key: str) -> _Entry:
    if key not in entries:
        raise InputError(f"{path}: has no {key}; add it, as in TSPLIB's files")
    return entries[key]


def _parse_choice(path: Path, entries: dict[str, _Entry], key: str, choices: Sequence[str]) -> int:
    """Return the index in `choices` of the first word in the value of `key`."""
    line, value, _ = _require_entry(path, entries, key)
    word = "".join(value.upper().split()[:1])
    if word not in choices:
        raise build_line_error(
            path, line, f"{key} {word[:40]!r} is not supported; use {', '.join(choices)}"
        )
    return choices.index(word)


def _parse_numbers(path: Path, section: _Entry, lines: list[str]) -> Floats:
    """Return all numbers in the `lines` of `section`, as a flat array."""
    try:
        numbers = np.fromiter(map(float, chain.from_iterable(map(str.split, lines))), float)
    except ValueError:
        numbers = np.array([np.nan])
    if not (np.abs(numbers) <= MAX_MAGNITUDE).all():
        for line, text in enumerate(lines, section.line):
            for word in (
                w for w in text.split() if not (is_number(w) and abs(float(w)) <= MAX_MAGNITUDE)
            ):
                raise build_line_error(path, line, f"has {word[:40]!r}; write a number like -12.5")
    return numbers


def _parse_nodes(
    path: Path, section: _Entry, count: int, axis_count: int
) -> tuple[list[int], Floats]:
    """Return the ids and the coordinates of the `count` cities in `section`."""
    lines = (section.value + section.body).split("\n")
    widths = np.fromiter(map(len, map(str.split, lines)), int)
    for row in np.flatnonzero((widths != 0) & (widths != axis_count + 1))[:1]:
        raise build_line_error(
            path, section.line + row, f"expected a city's number and {axis_count} coordinates"
        )
    table = _parse_numbers(path, section, lines).reshape(-1, axis_count + 1)
    if len(table) != count:
        message = f"has {len(table):,} cities but DIMENSION is {count:,}; repair the file"
        raise build_line_error(path, section.line, message)
    ids = table[:, 0].astype(np.int64)
    is_first_use = np.zeros(count, bool)
    is_first_use[np.unique(ids, return_index=True)[1]] = True
    for row in np.flatnonzero(widths)[~is_first_use | (ids != table[:, 0])][:1]:
        raise build_line_error(
            path, section.line + row, "expected a unique integer as the city's number"
        )
    return ids.tolist(), table[:, 1:]


def _parse_matrix(path: Path, section: _Entry, count: int, weight_format: str) -> Floats:
    numbers = _parse_numbers(path, section, (section.value + section.body).split("\n"))
    is_full, has_diagonal = weight_format == "FULL_MATRIX", "DIAG" in weight_format
    if is_full:
        expected_count = count * count
    else:
        expected_count = count * (count + 1 if has_diagonal else count - 1) // 2
    if len(numbers) != expected_count:
        cause = (
            f"has {len(numbers):,} distances, "
            f"but {weight_format} has {expected_count:,} for {count:,} cities"
        )
        raise build_line_error(path, section.line, f"{cause}; repair the file")
    if is_full:
        matrix = numbers.reshape(count, count)
    else:
        lower = np.tri(count, k=has_diagonal - 1, dtype=bool)
        matrix = np.zeros((count, count))
        matrix[lower if weight_format in _LOWER_FORMATS else lower.T] = numbers
        matrix = matrix + matrix.T
    np.fill_diagonal(matrix, 0)  # some files store a large number on the diagonal
    return matrix
