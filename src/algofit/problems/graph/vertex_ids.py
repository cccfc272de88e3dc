"""The vertex ids of an edge list, which are numbers or names."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress

import numpy as np

from algofit.readers.names import (
    describe_name_conflict,
    find_name_conflict,
    parse_identifier,
)
from algofit.readers.numbers import build_line_error, is_number
from algofit.readers.tokens import Ints, TokenRows, encode_tokens

NOT_A_NUMBER = 2**62
"""Sentinel for a vertex id that is not an integer."""

# Integers as pandas and NumPy write them in a float column.
_FLOAT_FORMAT = re.compile(r"-?(0|[1-9]\d*)\.(0|00|0{4,})|-?\d\.\d+e[-+]\d\d")
_POWERS_OF_TEN = 10 ** np.arange(1, 19)
_SEPARATED_DIGITS = re.compile(r"-?\d+([\s,;]+[-\d.]+)+")


def get_endpoints(rows: TokenRows) -> list[str]:
    """Return the first two cells of all `rows` as one flat list."""
    return list[str](np.column_stack([rows.get_tokens(0), rows.get_tokens(1)]).ravel().tolist())


def parse_vertex_numbers(rows: TokenRows) -> Ints:
    """Return each row's first two cells as integers or :data:`NOT_A_NUMBER`, in shape (m, 2)."""
    cells = get_endpoints(rows)
    try:
        numbers = np.fromiter(map(int, cells), np.int64, len(cells))
    except ValueError, OverflowError:
        distinct, codes = encode_tokens(cells)
        numbers = np.array(list(map(_parse_vertex_number, distinct)), np.int64)[codes]
    is_in_range = (numbers > -NOT_A_NUMBER) & (numbers < NOT_A_NUMBER)
    return np.where(is_in_range, numbers, NOT_A_NUMBER).reshape(-1, 2)


def index_names(rows: TokenRows) -> tuple[list[str], Ints]:
    """Return the sorted vertex names, and the edges as indices into them."""
    endpoints = get_endpoints(rows)
    names, codes = encode_tokens(endpoints)
    for name in filter(_SEPARATED_DIGITS.fullmatch, names):
        hint = "use one delimiter, and no thousands separator"
        line = rows.lines[endpoints.index(name) // 2]
        raise build_line_error(
            rows.path, line, f"the vertex {name[:40]!r} is not one number; {hint}"
        )
    if conflict := find_name_conflict(names):
        line = rows.lines[endpoints.index(conflict[1]) // 2]
        raise build_line_error(rows.path, line, describe_name_conflict("vertex", *conflict))
    ranks = np.argsort(sorted(range(len(names)), key=names.__getitem__))
    return sorted(names), ranks[codes].reshape(-1, 2)


def index_numbers(rows: TokenRows, numbers: Ints) -> tuple[Sequence[Hashable], Ints]:
    """Return the ids in the order of their `numbers`, and the edges as indices into them.

    An id such as ``007`` or ``1_11`` keeps its text, and is distinct from ``7`` or ``111``.
    """
    values, edges = np.unique(numbers, return_inverse=True)
    cells = [rows.get_tokens(end).tolist() for end in (0, 1)]
    text = "".join(map("".join, cells))
    digit_counts = np.searchsorted(_POWERS_OF_TEN, values, side="right") + 1
    if text.isascii() and text.encode().isdigit() and len(text) == digit_counts[edges].sum():
        return values.tolist(), edges  # digits only, and no leading zero
    columns = list(map(set, cells))
    distinct_cells = columns[0] | columns[1]
    floats = set(filter(_FLOAT_FORMAT.fullmatch, distinct_cells))
    if all(isinstance(parse_identifier(text), int) for text in distinct_cells - floats):
        # One column may hold floats and the other integers, but no column both 1 and 1.0.
        if any(len(set(map(_parse_vertex_number, column))) < len(column) for column in columns):
            is_float = np.array([cell in floats for cell in get_endpoints(rows)]).reshape(-1, 2)
            message = "a vertex is written both with and without decimals; use one format"
            rows.reject_rows(is_float.any(axis=1), message)
        return values.tolist(), edges
    if len(distinct_cells) > len(values):
        return index_names(rows)
    return sorted(distinct_cells, key=_parse_vertex_number), edges


def _parse_vertex_number(cell: str) -> int:
    if not cell[:1].isalpha():
        with suppress(ValueError):
            return number if abs(number := int(cell)) < NOT_A_NUMBER else NOT_A_NUMBER
        if is_number(cell) and float(cell).is_integer() and abs(float(cell)) < 1e15:
            return int(float(cell))
    return NOT_A_NUMBER
