"""Edge lists with numeric or named vertices, an optional header and optional weights."""

import re
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from algofit.core.errors import InputError
from algofit.problems.graph.arcs import MAX_WEIGHT
from algofit.problems.graph.edge_headers import (
    MAX_HEADER_LINES,
    count_named_header_rows,
    count_numbered_header_rows,
    has_directed_type,
    is_column_header,
    require_vertex_columns,
)
from algofit.problems.graph.instance import MAX_VERTICES, Graph
from algofit.problems.graph.vertex_ids import (
    get_endpoints,
    index_names,
    index_numbers,
    parse_vertex_numbers,
)
from algofit.readers.number_formats import is_formatted_number, parse_numbers
from algofit.readers.numbers import build_line_error, is_comment, is_number
from algofit.readers.tables import WHITE_SPACE, detect_delimiter, normalize_heading, split_cells
from algofit.readers.tokens import Column, Ints, TokenRows

_DELIMITER_SAMPLE_LINES = 20
_TRAILING_TEXT = re.compile(r"\{.*|\s#.*")  # NetworkX's attributes, or a comment
_DECIMAL_COMMA_EDGE = re.compile(r"[^\s,;]+ +[^\s,;]+ +[-+]?[\d.]+,[\d,.]+|[^\t,;]*")
_INTEGERS = re.compile(r"\d+(\s+\d+)+")
_DIRECTED_COMMENT = re.compile(r"(?<!not )(?<!non-)\b(directed|asym|digraph)\b")
_WEIGHT_HEADING = re.compile(r"(edge)?weights?|w")
_THIRD_COLUMN_HEADING = re.compile(
    r"2|cost|length|dist(ance)?|value|score|capacity|similarity|count"
)
_DESCRIPTIVE_HEADINGS = ("type", "label", "id", "note")
_ATTRIBUTE = re.compile(r"""['"]weight['"]: *(?:np\.\w+\()?([^,)}]*)""")  # as NetworkX writes it
_MAX_NUMERIC_COLUMNS = 4  # two vertices, a weight and a time


class EdgeList(NamedTuple):
    """A parsed graph file, with its edges in file order, including loops and duplicates.

    Attributes
    ----------
    edges
        Shape (m, 2): indices into ``graph.ids``.
    get_weight_cells
        Returns the text of each edge's weight, which may be empty. It is lazy, so that a problem
        without edge weights neither parses them nor rejects a file because of them.
    is_directed
        Whether the file declares a directed graph, or None if it does not specify that.
    delimiter
        The cell delimiter of the file.
    """

    graph: Graph
    edges: ArrayLike
    get_weight_cells: Callable[[], Column]
    is_directed: bool | None = False
    delimiter: str = WHITE_SPACE

    def parse_weights(self, path: Path) -> list[float] | None:
        """Return the weight of each edge, or None if the file has no weights."""
        weight_cells = self.get_weight_cells()
        if not any(weight_cells.tokens):
            return None
        weights: list[float] = parse_weight_column(weight_cells, self.delimiter).tolist()
        return weights


def parse_weight_column(column: Column, delimiter: str = WHITE_SPACE) -> NDArray[np.float64]:
    """Parse `column` as finite signed numbers. The `delimiter` ``;`` suggests decimal commas."""
    path, lines, tokens = column
    values = parse_numbers(path, lines, tokens, expects_decimal_comma=delimiter == ";")
    for row in np.flatnonzero(~(np.abs(values) <= MAX_WEIGHT))[:1]:
        description = repr(tokens[row][:40]) if tokens[row] else "missing"
        raise build_line_error(
            path, lines[row], f"a weight is {description}; write a number like -12.5"
        )
    return values


def read_edge_list(path: Path, text: str) -> EdgeList:
    """Return the edges in the `text` of the file at `path`."""
    lines = [line.rstrip("\t ,;").lstrip(" ") for line in text.splitlines()]
    comments = {
        number: line
        for number, line in enumerate(lines, 1)
        if line[:1] in '#%"\t' and line and _is_comment_line(line)
    }
    for number in comments:
        lines[number - 1] = ""
    delimiter, rows = _split_rows(path, lines)

    numbers = np.concatenate(
        [parse_vertex_numbers(part) for part in (rows[:MAX_HEADER_LINES], rows[MAX_HEADER_LINES:])]
    )
    header_count = count_numbered_header_rows(rows, numbers)
    is_numbered = header_count is not None
    _reject_commented_edges(rows, comments, delimiter, is_numbered)
    if header_count is None:
        header_count = count_named_header_rows(rows)
    header, rows, numbers = rows[:header_count], rows[header_count:], numbers[header_count:]
    if not rows:
        raise InputError(f"{path}: holds no edges; remove the file")
    require_vertex_columns(header)
    is_missing = (rows.get_tokens(0) == "") | (rows.get_tokens(1) == "")
    rows.reject_rows(
        is_missing & (rows.widths > 1), "a vertex is missing; name both, or remove the line"
    )

    if is_numbered:
        has_columns = bool(header) and is_column_header(header.get_row(len(header) - 1)[1])
        rows, ids, edges = _index_numbered_edges(rows, numbers, may_have_counts=not has_columns)
    else:
        _require_edge_shape(rows, has_header=bool(header))
        ids, edges = index_names(rows)
    preamble = " ".join(line for number, line in comments.items() if number < rows.lines[0]).lower()
    is_directed = has_directed_type(header, rows) or (
        bool(_DIRECTED_COMMENT.search(preamble)) and "undirected" not in preamble
    )
    weight_cells = partial(_find_weight_cells, lines, header, rows, delimiter)
    return EdgeList(Graph(ids, edges), edges, weight_cells, is_directed or None, delimiter)


def _is_comment_line(line: str) -> bool:
    """Return whether `line` is a comment. A spreadsheet may have put one in quotes."""
    first_word = re.split(r"[\s,;]", line.lstrip(), maxsplit=1)[0]
    return first_word in ('"#', '"%') or (bool(first_word) and is_comment(first_word))


def _split_rows(path: Path, lines: list[str]) -> tuple[str, TokenRows]:
    """Return the delimiter of `lines`, and the cells of those that are not empty."""
    nonempty = list(filter(None, lines))
    if not nonempty:
        raise InputError(f"{path}: holds no graph; remove the file")
    sample = nonempty[min(MAX_HEADER_LINES, len(nonempty) - 1) :][-_DELIMITER_SAMPLE_LINES:]
    sample = [_TRAILING_TEXT.sub("", line) for line in sample]
    delimiter = detect_delimiter(sample, "\t;,")
    if delimiter == "," and all(map(_DECIMAL_COMMA_EDGE.fullmatch, sample)):
        delimiter = WHITE_SPACE
    if delimiter != WHITE_SPACE:  # the line of counts may still be separated by spaces
        lines = [
            line
            if delimiter in line or not _INTEGERS.fullmatch(line)
            else delimiter.join(line.split())
            for line in lines
        ]
    text = "".join(lines)
    if '"' in text or (delimiter != WHITE_SPACE and (" " in text or not text.isascii())):
        rows = TokenRows.from_lines(path, lines, partial(split_cells, delimiter))
    else:  # fast path that avoids a Python call per line
        separator = None if delimiter == WHITE_SPACE else delimiter
        rows = TokenRows.from_lines(path, lines, methodcaller("split", separator))
    if not (rows := rows[(rows.widths > 1) | (rows.get_tokens(0) != "")]):
        raise InputError(f"{path}: holds no graph; remove the file")
    return delimiter, rows


def _require_edge_shape(rows: TokenRows, has_header: bool) -> None:
    """Raise :class:`InputError` unless all `rows` have two vertices and an optional weight."""
    is_invalid, is_unexplained = rows.widths < 2, (rows.widths > 2) & (not has_header)
    third_cells = rows[is_unexplained].get_tokens(2)
    is_invalid[is_unexplained] = [not (c[:1] == "{" or is_formatted_number(c)) for c in third_cells]
    hint = ", or the headings source, target and weight" if is_invalid[0] and not has_header else ""
    rows.reject_rows(is_invalid, f"expected an edge: two vertices, and an optional weight{hint}")


def _reject_commented_edges(
    rows: TokenRows, comments: dict[int, str], delimiter: str, is_numbered: bool
) -> None:
    """Raise :class:`InputError` for a comment that may be an edge from a vertex such as ``#ml``.

    If `is_numbered`, the vertices are numbers, and ``#1 2`` is a disabled edge.
    """
    if not comments:
        return
    widths = set(np.unique(rows.widths).tolist())
    vertices = set() if is_numbered else set(get_endpoints(rows))
    for line, text in comments.items():
        cells = split_cells(delimiter, text)
        if len(cells) < 2 or is_column_header([cells[0].lstrip("#% "), *cells[1:]]):
            continue
        name = cells[0].lstrip("#%")
        is_edge = len(cells) in widths and bool(name[:1].strip())
        is_edge &= all(c[:1] == "{" or is_formatted_number(c) for c in cells[2:3])
        if is_numbered:
            is_edge &= line > rows.lines[0] and cells[1].isdecimal() and not is_number(name)
        if is_edge or cells[0] in vertices:
            hint = f'write a vertex in quotes, as "{cells[0][:40]}", and a comment as # text'
            raise build_line_error(rows.path, line, f"may be a comment or an edge; {hint}")


def _index_numbered_edges(
    rows: TokenRows, pairs: Ints, may_have_counts: bool
) -> tuple[TokenRows, Sequence[Hashable], Ints]:
    """Return the edge rows, the vertex ids, and the edges as indices into the ids.

    If `may_have_counts`, a leading ``VERTICES EDGES`` row is detected and dropped.
    """
    wide = rows[1:][(rows.widths[1:] > 4) & (rows.widths[1:] != rows.widths[-1])]
    are_numbers = np.fromiter(map(is_number, wide.get_tokens(4)), bool)
    wide.reject_rows(are_numbers, "looks like an adjacency list; write one edge per line")
    if may_have_counts and len(rows) > 1 and _is_count_line(rows, pairs):
        vertex_count, (ids, edges) = int(pairs[0, 0]), index_numbers(rows[1:], pairs[1:])
        if vertex_count == len(ids):
            return rows[1:], ids, edges
        if vertex_count > MAX_VERTICES:
            message = f"declares {vertex_count:,} vertices; use at most {MAX_VERTICES:,}"
            raise build_line_error(rows.path, rows.lines[0], message)
        first = min(int(pairs[1:].min()), 1)
        return rows[1:], range(first, first + vertex_count), pairs[1:] - first
    return rows, *index_numbers(rows, pairs)


def _is_count_line(rows: TokenRows, pairs: Ints) -> bool:
    """Return whether the first row is ``VERTICES EDGES``; raise if it may be that or an edge."""
    (vertex_count, edge_count), others = pairs[0].tolist(), pairs[1:]
    ordered = np.sort(others, axis=None)
    distinct_count, first = int(np.count_nonzero(np.diff(ordered))) + 1, min(int(ordered[0]), 1)
    fits_vertices = vertex_count == distinct_count or (
        first >= 0 and ordered[-1] < first + vertex_count
    )
    is_narrower = rows.widths[0] == 2 < rows.widths[1:].min()
    is_second_a_vertex = edge_count in ordered
    if fits_vertices and edge_count == len(others):
        if not is_second_a_vertex or rows.widths[0] < rows.widths[1]:
            return True
        is_repeated_edge = (np.sort(others) == np.sort(pairs[0])).all(axis=1).any()
        is_ambiguous = not is_repeated_edge and rows.widths[0] == 2
    else:
        is_plausible = fits_vertices and 0 < edge_count <= vertex_count**2 <= 4 * distinct_count**2
        is_ambiguous = (is_narrower and is_number(rows.get_row(1)[1][2])) or (
            is_plausible
            and not is_number("".join(rows.get_row(0)[1][2:3]))
            and (not is_second_a_vertex or edge_count > len(others))
        )
    if is_ambiguous:
        raise build_line_error(
            rows.path,
            rows.lines[0],
            f"may be an edge, or count {vertex_count:,} vertices and {edge_count:,} edges "
            f"({len(others):,} follow); put the header 'source target' above an edge, "
            "or repair the file or remove the counts",
        )
    return False


def _find_weight_cells(
    lines: list[str], header: TokenRows, rows: TokenRows, delimiter: str
) -> Column:
    """Return the text of each row's weight, which is empty if it has none."""
    weights = np.full(len(rows), "", object)
    has_attributes = np.array(["{" in text for text in lines])[rows.lines - 1]
    has_attributes[has_attributes] = [
        cell[:1] == "{" for cell in rows[has_attributes].get_tokens(2)
    ]
    attributes = (_ATTRIBUTE.search(lines[k - 1]) for k in rows.lines[has_attributes].tolist())
    weights[has_attributes] = [attribute[1] if attribute else "1" for attribute in attributes]
    if tabular_rows := rows[~has_attributes]:
        line, names = header.get_row(len(header) - 1) if header else (0, [])
        is_title = delimiter == WHITE_SPACE and not (
            is_column_header(names) or len(names) == tabular_rows.widths.max()
        )
        if len(names) < 3 or is_title:
            weights[~has_attributes] = _get_third_cells(tabular_rows)
        elif column := _find_weight_column(tabular_rows, line, names):
            tabular_rows.reject_rows(
                tabular_rows.widths > len(names), "more cells than the header has; quote some"
            )
            tabular_rows.reject_rows(
                tabular_rows.get_tokens(column) == "",
                "the weight is missing; write a number like -12.5",
            )
            weights[~has_attributes] = tabular_rows.get_tokens(column)
    return Column(rows.path, rows.lines, weights.tolist())


def _get_third_cells(rows: TokenRows) -> np.ndarray:
    """Return the third cell of each of the `rows`, which is the weight if columns are unnamed."""
    for line, cells in map(
        rows.get_row, np.flatnonzero(rows.widths > _MAX_NUMERIC_COLUMNS).tolist()
    ):
        if all(map(is_number, cells)):
            hint = "write one edge per line, a heading 'weight', or a square matrix"
            raise build_line_error(rows.path, line, f"has {len(cells)} numbers; {hint}")
    if (rows.widths == 3).any():  # detects a weight such as 1,500 that was split in two
        wider = rows[rows.widths > 3]
        is_split_number = np.fromiter(map(is_number, wider.get_tokens(3)), bool)
        wider.reject_rows(
            is_split_number, "has more numbers than other edges; write one weight, like 1500.5"
        )
    return rows.get_tokens(2)


def _find_weight_column(rows: TokenRows, header_line: int, headings: list[str]) -> int | None:
    """Return the index of the column that `headings` call the weight, or None if there is none."""
    names = list(map(normalize_heading, headings))
    for column in range(2, len(names)):
        if _WEIGHT_HEADING.fullmatch(names[column]):
            return column
    if _THIRD_COLUMN_HEADING.fullmatch(names[2]):
        return 2
    for column in range(2, len(names)):
        if names[column] not in _DESCRIPTIVE_HEADINGS and (rows.get_tokens(column) != "").any():
            cause = f"the column {headings[column][:40]!r} may or may not hold the weights"
            raise build_line_error(rows.path, header_line, f"{cause}; name it weight, or remove it")
    return None
