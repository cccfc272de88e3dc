"""Conversion of symmetric matrices to graphs: arrays, Matrix Market files and square tables."""

from collections.abc import Hashable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from algofit.core.errors import InputError
from algofit.problems.graph.edge_list import parse_weight_column
from algofit.problems.graph.readers import parse_graph_file
from algofit.problems.graph.weighted import Goal, WeightedGraph
from algofit.readers.names import normalize_name
from algofit.readers.numbers import Row, build_line_error, is_comment, is_number, parse_integer
from algofit.readers.tables import WHITE_SPACE, detect_delimiter, split_cells
from algofit.readers.tokens import Column, TokenRows

MAX_VERTICES = 1_000_000
_MAX_DENSE_ROWS = 5000
_MAX_MATRIX_LINES = 10 * _MAX_DENSE_ROWS  # a longer file is an edge list
_MAX_EDGE_LIST_COLUMNS = 4
# Relative to the largest entry. It admits rounding errors, as in a float32 correlation matrix.
_SYMMETRY_TOLERANCE = 1e-6


def convert_matrix(
    matrix: Any, name: str, goal: Goal, ids: Sequence[Hashable] = ()
) -> WeightedGraph:
    """Return the graph of the dense or sparse `matrix`. `ids` defaults to the row indices."""
    from scipy.sparse import csr_array, triu

    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        cause = f"has shape {matrix.shape} and type {matrix.dtype}"
        raise InputError(f"{name}: {cause}; give a square matrix of real numbers")
    require_size(matrix.shape[0], name, dense=isinstance(matrix, np.ndarray))
    ids, matrix = ids or range(matrix.shape[0]), csr_array(matrix.astype(float))
    if not np.isfinite(matrix.data).all():
        raise InputError(f"{name}: some entries are not finite; replace them with numbers")
    skew = abs(matrix - matrix.T).tocoo()
    if skew.nnz and skew.data.max() > _SYMMETRY_TOLERANCE * np.abs(matrix.data).max():
        row, column = (ids[index[skew.data.argmax()]] for index in skew.coords)
        cause = f"the entry at {row}, {column} differs from the entry at {column}, {row}"
        raise InputError(f"{name}: {cause}; give a symmetric matrix, such as (A + A') / 2")
    if goal == "cut" and matrix.diagonal().any():
        hint = "set it to 0, or give `goal=quadratic` (for x'Ax) or `goal=agreement`"
        raise InputError(
            f"{name}: the matrix has a nonzero diagonal, which does not affect a cut; {hint}"
        )
    upper = triu((matrix + matrix.T) / 2, format="coo")
    return WeightedGraph(ids, np.column_stack(upper.coords), upper.data, goal, name)


def read_matrix_market(path: Path, text: str, goal: Goal) -> WeightedGraph:
    """Return the graph of a Matrix Market file that is dense, or is not declared symmetric."""
    # scipy.io.mmread is avoided: it writes out of bounds if a dense file has too many entries.
    from scipy.sparse import coo_array

    banner = text.lstrip().partition("\n")[0].lower().split()
    if {"complex", "skew-symmetric"}.intersection(banner):
        raise InputError(f"{path}: a {' '.join(banner[3:5])} matrix; give a real, symmetric one")
    if "array" in banner:
        matrix = _parse_dense_matrix_market(
            TokenRows.from_lines(path, text.splitlines(), str.split), "general" in banner
        )
    else:
        edge_list = parse_graph_file(path, text)
        endpoints, size = np.transpose(edge_list.edges), len(edge_list.graph.ids)
        weights = edge_list.parse_weights(path) or np.ones(endpoints.shape[1])
        matrix = coo_array((weights, endpoints), shape=(size, size))
    return convert_matrix(matrix, str(path), goal, range(1, matrix.shape[0] + 1))


def _parse_dense_matrix_market(all_rows: TokenRows, is_general: bool) -> np.ndarray:
    """Parse column-major entries: the full matrix if `is_general`, else the lower triangle."""
    rows = all_rows[(all_rows.widths > 0) & ~all_rows.mark_comments()]
    line, dimensions = rows.get_row(0) if rows else (1, [])
    if len(dimensions) != 2 or dimensions[0] != dimensions[1]:
        raise build_line_error(rows.path, line, "expected 'ROWS COLUMNS' of a square matrix")
    size = parse_integer(
        dimensions[0], rows.path, line, "the number of rows", range(1, MAX_VERTICES + 1)
    )
    require_size(size, str(rows.path), dense=True)
    rows[1:].reject_rows(rows.widths[1:] > 1, "expected one entry per line")
    if len(rows) - 1 != (expected_count := size * size if is_general else size * (size + 1) // 2):
        message = f"needs {expected_count:,} entries but has {len(rows) - 1:,}; repair the file"
        raise build_line_error(rows.path, line, message)
    entries = parse_weight_column(rows[1:].get_column(0))
    if is_general:
        return entries.reshape(size, size).T
    matrix, upper = np.empty((size, size)), np.triu_indices(size)
    matrix[upper] = matrix.T[upper] = entries
    return matrix


def read_square_table(path: Path, text: str, goal: Goal) -> WeightedGraph | None:
    """Return the graph of the square table in `text`, or None if `text` is not such a table.

    A header row and a first column may contain the vertex names.
    """
    data_lines = (
        (number, stripped)
        for number, line in enumerate(text.splitlines(), 1)
        if (stripped := line.rstrip(" \t,;")).strip() and not is_comment(line.split()[0])
    )
    lines = list(islice(data_lines, _MAX_MATRIX_LINES))
    last = lines[-1][1] if lines else ""
    delimiter = detect_delimiter([last], "\t;,")
    width = len(split_cells(delimiter, last))
    if (
        delimiter != WHITE_SPACE
        and delimiter not in lines[0][1]
        and not is_number(lines[0][1].split()[0])
    ):
        del lines[0]  # title line
    if width < 3 or len(lines) - width not in (0, 1):
        return None
    require_size(width - 1, str(path), dense=True)
    rows = [(number, split_cells(delimiter, line)) for number, line in lines]
    is_narrow = width <= _MAX_EDGE_LIST_COLUMNS
    ids: Sequence[Hashable] = range(1, len(rows) + 1)
    if is_narrow and len(rows) > width and is_number(rows[0][1][0]) and _is_adjacency(rows):
        hint = "give the matrix non-numeric headings, or add the header 'source target' to edges"
        raise InputError(f"{path}: may be a matrix below a header, or an edge list; {hint}")
    if not (is_narrow and is_number(rows[0][1][0])) and (ids_and_rows := _split_vertex_names(rows)):
        ids, rows = ids_and_rows
    if any(len(cells) != len(rows) for _, cells in rows):
        return None
    table = [cells for _, cells in rows]
    if is_narrow and len(rows) == width and _is_edge_list(path, table):
        return None
    if len({normalize_name(str(name)) for name in ids}) < len(ids):
        raise build_line_error(path, lines[0][0], "expected a different name for each column")
    if isinstance(ids, range) and not any(is_number(cells[0]) for cells in table):
        raise build_line_error(
            path, lines[0][0], "the column names differ from the row names; use the same order"
        )
    line_numbers = np.repeat([number for number, _ in rows], len(rows))
    entries = Column(path, line_numbers, list(chain.from_iterable(table)))
    matrix = parse_weight_column(entries, delimiter).reshape(len(rows), len(rows))
    return convert_matrix(matrix, str(path), goal, ids)


def _split_vertex_names(rows: list[Row]) -> tuple[Sequence[Hashable], list[Row]] | None:
    """Split `rows` into the vertex names and the matrix rows, or return None if there are no names.

    The names are in the header, and may be repeated in the first column.
    """
    (_, header), *body = rows
    names = header[-len(body) :]
    names_match = list(map(normalize_name, names)) == [
        normalize_name(cells[0]) for _, cells in body
    ]
    if names_match and not is_number("".join(header[: -len(body)])):
        return names, [(line, cells[1:]) for line, cells in body]
    return (names, body) if len(header) == len(body) else None


def _is_adjacency(rows: list[Row]) -> bool:
    """Return whether the `rows` below a full first row are symmetric, with a zero diagonal."""
    header, *body = (cells for _, cells in rows)
    if any(len(cells) != len(body) or not all(map(is_number, cells)) for cells in (header, *body)):
        return False
    matrix = np.array(body, float)
    return np.array_equal(matrix, matrix.T) and not matrix.diagonal().any()


def _is_edge_list(path: Path, table: list[list[str]]) -> bool:
    """Return whether the small square `table` is an edge list; raise if it may also be a matrix."""
    if not all(is_number(cell) for cells in table for cell in cells):
        return True
    numbers = np.array(table, float)
    u, v = endpoints = numbers[:, :2].T
    if not np.array_equal(endpoints, np.abs(endpoints.round())):
        return False
    if not np.array_equal(numbers, numbers.T):
        return True
    if (u != v).all():
        hint = "save a matrix as .npy, or put 'VERTICES EDGES' above the edges"
        raise InputError(f"{path}: may be a matrix or an edge list; {hint}")
    return False


def require_size(vertex_count: int, name: str, dense: bool = False) -> None:
    """Raise :class:`InputError` if `vertex_count` exceeds the limit, which is lower if `dense`."""
    if vertex_count > MAX_VERTICES:
        raise InputError(f"{name}: has over {MAX_VERTICES:,} vertices; use smaller instances")
    if dense and vertex_count > _MAX_DENSE_ROWS:
        limit = f"a dense matrix may have at most {_MAX_DENSE_ROWS:,} rows"
        raise InputError(f"{name}: {limit}; give a smaller or a sparse one")
