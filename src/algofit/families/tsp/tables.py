"""Conversion of tables, data frames, arrays and NetworkX graphs to TSP instances."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from algofit.core.errors import InputError
from algofit.families.tsp.instance import Cities, require_size
from algofit.pieces.landscape import Floats
from algofit.readers.columns import find_column, read_columns
from algofit.readers.names import parse_identifier
from algofit.readers.numbers import build_line_error, is_number
from algofit.readers.tables import Table

_ID_COLUMNS = ("name", "city", "id", "node", "label", "", "#")


def read_cities(path: Path) -> Cities:
    """Read the coordinate table at `path`. Without an id column, cities are numbered from 1."""
    table = read_columns(path, ("x", "y"))
    non_numeric = [
        column for column, cells in table.cells.items() if not any(map(is_number, cells))
    ]
    non_numeric = [
        column for column in non_numeric if np.isnan(table.parse_numeric_column(column)).all()
    ]
    columns = list(table.cells)
    # Without a header, the first of three columns numbers the cities, as in TSPLIB.
    numbered = ["1"] if columns == ["1", "2", "3"] and not non_numeric else []
    id_column, axes = _find_column_roles(columns, non_numeric + numbered, str(path))
    ids: Sequence[Hashable] = range(1, len(table.lines) + 1)
    if id_column is not None:
        names = table.cells[id_column]
        if numbered and not all(map(str.isdecimal, names)):
            raise InputError(f"{path}: has three columns of numbers; add a header: x, y, z")
        parsed = list(map(parse_identifier, names))
        ids = parsed if all(isinstance(name, int) for name in parsed) else names
    return Cities.from_coordinates(
        np.column_stack([_parse_coordinates(table, a) for a in axes]), ids=ids, name=str(path)
    )


def convert_table(table: Any, name: str) -> Cities:
    """Return the instance for `table`, an array or data frame of coordinates or distances."""
    is_frame, cells = hasattr(table, "columns"), np.asarray(table)
    ids = list(getattr(table, "index", ())) if is_frame else []
    columns = list(map(str, table.columns)) if is_frame else []
    if find_column(columns, ["x"]) is None and _is_distance_matrix(cells):
        return Cities.from_distances(cells, list(table.columns) if is_frame else ids, name)
    if is_frame and len(cells):
        non_numeric = [
            c for c, cell in zip(columns, cells[0], strict=True) if isinstance(cell, str)
        ]
        id_column, axes = _find_column_roles(columns, non_numeric, name)
        if id_column is not None:
            ids = np.asarray(table[table.columns[columns.index(id_column)]]).tolist()
        cells = cells[:, [columns.index(axis) for axis in axes]]
    return Cities.from_coordinates(cells, ids=ids, name=name)


def convert_networkx_graph(graph: Any, name: str) -> Cities:
    """Return the instance for a complete NetworkX `graph`, whose ``weight`` gives the distances."""
    position = {node: index for index, node in enumerate(graph)}
    ids = list(position)
    require_size(len(ids), name, explicit=True)
    matrix = np.full((len(ids), len(ids)), np.inf)
    for u, v, weight in graph.edges(data="weight"):
        if not is_number(str(weight)):
            raise InputError(f"{name}: the edge of {u} and {v} has no weight; give it a number")
        pair = position[u], position[v]
        matrix[pair] = min(float(weight), matrix[pair])
    matrix = matrix if graph.is_directed() else np.minimum(matrix, matrix.T)
    np.fill_diagonal(matrix, 0)
    if matrix.max() == np.inf:
        u, v = (ids[city] for city in divmod(int(matrix.argmax()), len(ids)))
        raise InputError(f"{name}: has no edge from {u} to {v}; give a complete graph")
    return Cities.from_distances(matrix, ids, name)


def _is_distance_matrix(cells: np.ndarray) -> bool:
    """Return whether `cells` is a square matrix that should be read as distances.

    With 2 or 3 columns it may be coordinates, so it must also be symmetric with a zero diagonal.
    """
    if cells.ndim != 2 or len(cells) != cells.shape[1]:
        return False
    return len(cells) not in (2, 3) or (
        np.array_equal(cells, cells.T) and not any(cells.diagonal())
    )


def _find_column_roles(
    columns: list[str], non_numeric: list[str], name: str
) -> tuple[str | None, list[str]]:
    """Return the id column among `columns`, or None, and the coordinate columns."""
    axes = [column for axis in "xyz" if (column := find_column(columns, [axis]))]
    if len(axes) < 2 and find_column(columns, ["lat", "latitude"]):
        hint = "project them to columns x and y, or write a TSPLIB file of the type GEO"
        raise InputError(f"{name}: has latitudes, which are not planar coordinates; {hint}")
    id_column = find_column(
        columns, [*_ID_COLUMNS, *(column for column in non_numeric if column not in axes)]
    )
    if len(axes) < 2:
        axes = [column for column in columns if column != id_column and column not in non_numeric]
    if len(axes) not in (2, 3):
        raise InputError(
            f"{name}: has {len(axes)} columns of numbers; name the coordinates x and y"
        )
    return id_column, axes


def _parse_coordinates(table: Table, column: str) -> Floats:
    numbers = table.parse_numeric_column(column)
    for row in np.flatnonzero(~np.isfinite(numbers))[:1]:
        message = f"column {column} has {table.cells[column][row][:40]!r}; write a number"
        raise build_line_error(table.path, table.lines[row], message)
    return numbers
