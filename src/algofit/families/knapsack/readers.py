"""Knapsack files: Pisinger's two layouts, kplib's, and CSV tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from algofit.core.errors import InputError
from algofit.core.files import read_text
from algofit.families.knapsack.instance import Knapsack
from algofit.readers.names import parse_identifier
from algofit.readers.numbers import (
    Row,
    build_line_error,
    is_comment,
    is_number,
    parse_integer,
    parse_nonnegative_number,
)
from algofit.readers.tables import find_header, read_table

MAX_ITEMS = 10_000_000

_ITEM_COUNTS = range(1, MAX_ITEMS + 1)
_COLUMN_ALIASES = {
    "value": ("value", "values", "profit", "profits"),
    "size": ("size", "sizes", "weight", "weights"),
    "capacity": ("capacity",),
    "id": ("id", "item", "name"),
    "instance": ("instance", "instance id", "instance name"),
}


def read_knapsacks(path: Path) -> dict[str, Knapsack]:
    """Return a file's knapsacks by name; the name is empty where the file gives none."""
    lines = read_text(path).splitlines(keepends=True)
    if header := find_header(lines, {role: _COLUMN_ALIASES[role] for role in ("value", "size")}):
        return _parse_table(path, lines, header)
    rows = [
        (line_number, line.replace(",", " ").replace(";", " ").split())
        for line_number, line in enumerate(lines, 1)
    ]
    rows = [row for row in rows if row[1] and not is_comment(row[1][0]) and row[1][0] != "-----"]
    for index, (_, tokens) in enumerate(rows[:50]):
        if tokens[0].lower() == "n" and len(tokens) == 2:
            return dict(_parse_pisinger(path, rows[max(index - 1, 0) :]))
    if rows and is_number(rows[0][1][0]):
        return {"": _parse_kplib(path, rows)}
    raise InputError(
        f"{path}: not a knapsack file; use Pisinger's or kplib's layout, "
        "or a CSV with the columns value, size and capacity"
    )


def _parse_kplib(path: Path, rows: list[Row]) -> Knapsack:
    """Parse the item count and capacity, one line per item, and an optional solution line.

    This covers kplib's layout and Pisinger's large-scale layout.
    """
    header_line_count = 1 if len(rows[0][1]) > 1 else 2
    header = [
        (line_number, token) for line_number, tokens in rows[:header_line_count] for token in tokens
    ]
    if len(header) != 2:
        raise build_line_error(path, rows[0][0], "expected the number of items and the capacity")
    count = parse_integer(header[0][1], path, header[0][0], "the number of items", _ITEM_COUNTS)
    capacity = parse_nonnegative_number(header[1][1], path, header[1][0], "the capacity")
    items = rows[header_line_count:]
    if len(items) == count + 1 and len(items[-1][1]) == count and set(items[-1][1]) <= {"0", "1"}:
        items.pop()
    if len(items) != count:
        raise build_line_error(
            path, rows[0][0], f"declares {count} items but has {len(items)}; repair the file"
        )
    for line_number, tokens in items:
        if len(tokens) != 2:
            raise build_line_error(
                path, line_number, "expected an item's value and size, and nothing else"
            )
    return _build_knapsack(path, items, capacity)


def _parse_pisinger(path: Path, rows: list[Row]) -> Iterator[tuple[str, Knapsack]]:
    """Parse blocks of a name, the lines n, c, z and time, and one ``id,value,size,x`` per item."""
    starts = [index for index, (_, tokens) in enumerate(rows) if tokens[0].lower() == "n"]
    seen: set[str] = set()
    for start, end in zip(starts, [*(start - 1 for start in starts[1:]), len(rows)], strict=True):
        name = " ".join(rows[start - 1][1]) if start else "1"
        name = f"{name} (line {rows[start][0]})" if name in seen else name
        seen.add(name)
        block = rows[start:end]
        fields = {tokens[0].lower(): (n, tokens[1]) for n, tokens in block[:4] if len(tokens) == 2}
        if not {"n", "c"} <= fields.keys():
            raise build_line_error(
                path, rows[start][0], "expected the lines 'n COUNT' and 'c CAPACITY'"
            )
        count = parse_integer(
            fields["n"][1], path, fields["n"][0], "the number of items", _ITEM_COUNTS
        )
        items = block[len(fields) :]
        if len(items) != count:
            message = f"declares {count} items but has {len(items)}; repair the file"
            raise build_line_error(path, fields["n"][0], message)
        for line_number, tokens in items:
            if len(tokens) not in (3, 4) or tokens[3:] not in ([], ["0"], ["1"]):
                raise build_line_error(
                    path, line_number, "expected an item's id, value, size and 0 or 1"
                )
        capacity = parse_nonnegative_number(fields["c"][1], path, fields["c"][0], "the capacity")
        yield name, _build_knapsack(path, [(n, [w[1], w[2], w[0]]) for n, w in items], capacity)


def _parse_table(path: Path, lines: list[str], header: tuple[int, str]) -> dict[str, Knapsack]:
    """Parse one row per item. An ``instance`` column groups the rows into several knapsacks."""
    table = read_table(path, lines, header, _COLUMN_ALIASES, repeatable=["id"])
    cells = table.cells
    if "capacity" not in cells:
        raise build_line_error(path, header[0], "no column is named capacity; add one")
    values, sizes = table.parse_nonnegative_column("value"), table.parse_nonnegative_column("size")
    names = table.get_names("instance") if "instance" in cells else [""] * len(table.lines)
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        if "instance" in cells and not name:
            raise build_line_error(
                path, table.lines[row], "the instance is not named; name it in every row"
            )
        rows.setdefault(name, []).append(row)
    # An empty capacity repeats that of the knapsack's first row.
    filled = [
        cell or cells["capacity"][rows[n][0]]
        for n, cell in zip(names, cells["capacity"], strict=True)
    ]
    capacities = (
        replace(table, cells=cells | {"capacity": filled})
        .parse_nonnegative_column("capacity")
        .tolist()
    )
    for row, name in enumerate(names):
        if capacities[row] != capacities[rows[name][0]]:
            message = "the capacity changes; give one, or add a column named instance"
            raise build_line_error(path, table.lines[row], message)

    def get_ids(row_indices: list[int]) -> Sequence[int | str]:
        if "id" not in cells:
            return range(1, len(row_indices) + 1)
        return _parse_ids(path, [(table.lines[row], cells["id"][row]) for row in row_indices])

    return {
        name: Knapsack(
            values[row_indices],
            sizes[row_indices],
            capacities[row_indices[0]],
            get_ids(row_indices),
        )
        for name, row_indices in rows.items()
    }


def _build_knapsack(path: Path, items: list[Row], capacity: float) -> Knapsack:
    """Return the knapsack of `items`: rows of a value, a size and an optional id."""
    values = [
        parse_nonnegative_number(tokens[0], path, line_number, "the value")
        for line_number, tokens in items
    ]
    sizes = [
        parse_nonnegative_number(tokens[1], path, line_number, "the size")
        for line_number, tokens in items
    ]
    if len(items[0][1]) == 2:
        return Knapsack(values, sizes, capacity, range(1, len(items) + 1))
    return Knapsack(
        values, sizes, capacity, _parse_ids(path, [(n, tokens[2]) for n, tokens in items])
    )


def _parse_ids(path: Path, labels: list[tuple[int, str]]) -> list[int | str]:
    """Return the item ids in `labels`, which are (line number, text) pairs; reject duplicates."""
    ids: dict[int | str, None] = {}
    for line_number, label in labels:
        name = parse_identifier(label)
        if name in ids:
            raise build_line_error(path, line_number, f"duplicate item id {label!r}; rename one")
        ids[name] = None
    return list(ids)
