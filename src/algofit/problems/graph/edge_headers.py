"""Detection of the title and header lines of an edge list."""

import re

import numpy as np

from algofit.problems.graph.vertex_ids import NOT_A_NUMBER, get_endpoints
from algofit.readers.number_formats import is_formatted_number
from algofit.readers.numbers import build_line_error, is_number
from algofit.readers.tables import normalize_heading
from algofit.readers.tokens import Ints, TokenRows

MAX_HEADER_LINES = 3

_SOURCE = re.compile(r"(source|from|src|start|tail)(node|vertex)?(id)?|(node|vertex|id)[1a]")
_TARGET = re.compile(
    r"(target|to|dst|dest|destination|end|head)(node|vertex)?(id)?|(node|vertex|id)[2b]"
)
_NUMBERS_ONLY = re.compile(r"[-+.]?\d[-+\d\s.,;eE_]*")
_LETTER_HEADERS = (["u", "v"], ["i", "j"])
_INDEX_HEADINGS = ("", "id", "index", "edge", "edgeid", "unnamed0")
_HEADER_HINT = "start the file with the header 'source target', in place of any other"


def is_column_header(cells: list[str]) -> bool:
    """Return whether `cells` begin with common headings for the source and target columns."""
    names = list(map(normalize_heading, cells[:2]))
    return names in _LETTER_HEADERS or (len(names) == 2 and bool(_SOURCE.fullmatch(names[0])))


def count_numbered_header_rows(rows: TokenRows, numbers: Ints) -> int | None:
    """Return how many rows precede the edges, or None if the vertices are names.

    `numbers` has each row's first two cells, from :func:`parse_vertex_numbers`.
    """
    non_numeric = np.flatnonzero((numbers == NOT_A_NUMBER).any(axis=1)).tolist()
    if 2 * len(non_numeric) > len(rows) + MAX_HEADER_LINES or len(non_numeric) == len(rows):
        return None
    for position, index in enumerate(non_numeric):
        line, cells = rows.get_row(index)
        is_header = not any(map(_NUMBERS_ONLY.fullmatch, cells[:2])) or (
            (not cells[0] and _is_default_header(cells[1:]) and len(cells) > 2)
            or is_column_header([" ".join(cells[:2]), ""])  # "Node 1" split at the space
        )
        if not (is_header and index == position < MAX_HEADER_LINES):
            if 2 * len(non_numeric) > len(rows):
                return None
            expected = (
                "an edge of two vertices" if len(cells) < 2 else "two vertex numbers, as elsewhere"
            )
            raise build_line_error(rows.path, line, f"expected {expected}")
    line, cells = rows.get_row(0)
    if not non_numeric and len(rows) > 2 and _is_default_header(cells):
        is_isolated = not np.isin(numbers[1:], (0, 1)).any()
        has_other_weights = len(cells) > 2 and all("." in cell for cell in rows[1:].get_tokens(2))
        if is_isolated or has_other_weights:
            raise build_line_error(
                rows.path, line, f"may be pandas' header or an edge; {_HEADER_HINT}"
            )
    return len(non_numeric)


def count_named_header_rows(rows: TokenRows) -> int:
    """Return the number of `rows` that precede the edges, given that the vertex ids are names."""
    title_count = int((rows.widths[:MAX_HEADER_LINES] > 1).argmax())
    line, cells = rows.get_row(title_count)
    others = rows[title_count + 1 :]
    vertices = get_endpoints(others)
    is_isolated = set(cells[:2]).isdisjoint(vertices)
    has_weight = len(cells) > 2 and (cells[2][:1] == "{" or is_formatted_number(cells[2]))
    if is_isolated and _is_default_header(cells) and not any(map(is_number, vertices)):
        return title_count + 1
    if has_weight or len(cells) < 2:
        return 0
    if is_column_header(cells) and is_isolated:
        return title_count + 1
    if is_column_header(cells) and _TARGET.fullmatch(normalize_heading(cells[1])):
        hint = "remove a repeated header, or write one whose words are not vertices: node1 node2"
        raise build_line_error(rows.path, line, f"may be a header or an edge; {hint}")
    if is_isolated and others and len(cells) == 2:
        cause = (
            f"may be a header or an edge, as {cells[0][:40]!r} and {cells[1][:40]!r} never recur"
        )
        raise build_line_error(rows.path, line, f"{cause}; {_HEADER_HINT}")
    return 0


def require_vertex_columns(header: TokenRows) -> None:
    """Raise :class:`InputError` if the last row of `header` puts the vertices in later columns."""
    if not header:
        return
    line, cells = header.get_row(len(header) - 1)
    names = list(map(normalize_heading, cells))
    if len(names) < 2:
        return
    is_target_later = not _TARGET.fullmatch(names[1]) and any(map(_TARGET.fullmatch, names[2:]))
    starts_with_index = len(names) > 2 and names[0] in _INDEX_HEADINGS
    if is_target_later or starts_with_index or "weight" in names[:2]:
        raise build_line_error(
            header.path, line, "the first two columns must be the vertices; move the others"
        )


def has_directed_type(header: TokenRows, rows: TokenRows) -> bool:
    """Return whether Gephi's ``Type`` column marks any of the `rows` as directed."""
    names = list(map(normalize_heading, header.get_row(len(header) - 1)[1])) if header else []
    return "type" in names and "directed" in map(
        str.lower, set(rows.get_tokens(names.index("type")))
    )


def _is_default_header(cells: list[str]) -> bool:
    """Return whether `cells` are 0, 1, 2 and so on, as pandas names columns."""
    return cells == list(map(str, range(len(cells))))
