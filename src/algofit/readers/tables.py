"""Reading of CSV tables with known column roles, and delimiter detection for all readers."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.readers.names import (
    describe_name_conflict,
    find_name_conflict,
    normalize_name,
)
from algofit.readers.number_formats import find_decimal_marks, is_formatted_number, parse_numbers
from algofit.readers.numbers import (
    build_line_error,
    is_comment,
    parse_nonnegative_number,
    validate_nonnegative_array,
)

type ColumnAliases = Mapping[str, Sequence[str]]
"""The accepted headings for each column role. Case, spaces and punctuation are ignored."""

_MAX_HEADER_LINE = 50
_TOTALS = re.compile(r"((grand|sub|\d+)[ -]?)?totals?:?|sum:?", re.IGNORECASE)
_DELIMITER_SAMPLE_LINES = 5
DELIMITERS = "\t;|,"
WHITE_SPACE = " "
"""The delimiter that stands for any run of white space."""

_QUOTED = re.compile(r'"[^"]*"')


@dataclass(frozen=True)
class Table:
    """The cells of a table, by column.

    Attributes
    ----------
    lines
        The line number of each row.
    cells
        The columns that have a role, by role.
    delimiter
        Empty if the file has a single column.
    unused
        The other named columns, by name. They are kept only if some role has no column.
    """

    path: Path
    lines: list[int]
    cells: dict[str, list[str]]
    delimiter: str = ","
    unused: dict[str, list[str]] = field(default_factory=dict)

    def get_names(self, role: str) -> list[str]:
        """Return the column `role`; raise :class:`InputError` if a name has two spellings."""
        names = self.cells[role]
        if conflict := find_name_conflict(names):
            line = self.lines[names.index(conflict[1])]
            raise build_line_error(self.path, line, describe_name_conflict(role, *conflict))
        return names

    def parse_nonnegative_column(self, role: str, is_price: bool = False) -> NDArray[np.float64]:
        """Parse the column `role` as finite non-negative numbers.

        If `is_price`, a column of round values such as ``1.500`` is rejected as ambiguous, unless
        the delimiter is a comma.
        """
        cells = self.cells[role]
        may_be_thousands = (
            is_price
            and self.delimiter != ","
            and all(cell.endswith("0") for cell in cells if "." in cell)
        )
        expects_decimal_comma = may_be_thousands or self._expects_decimal_comma
        values = parse_numbers(self.path, self.lines, cells, expects_decimal_comma)
        try:
            return validate_nonnegative_array(values, role)
        except InputError:
            tokens = (
                cell if np.isnan(v) else f"{v:g}" for cell, v in zip(cells, values, strict=True)
            )
            for line, token in zip(self.lines, tokens, strict=True):
                parse_nonnegative_number(token, self.path, line, f"the {role}")
            raise

    def parse_numeric_column(self, role: str) -> NDArray[np.float64]:
        """Parse the column `role` as signed numbers, with NaN for each non-numeric cell."""
        return parse_numbers(self.path, self.lines, self.cells[role], self._expects_decimal_comma)

    @cached_property
    def _expects_decimal_comma(self) -> bool:
        """Whether a column has decimal commas, or the delimiter is ``;`` and none has points."""
        columns = self.cells.values()
        if any(
            "," in "".join(cells) and "," in find_decimal_marks(set(cells)) for cells in columns
        ):
            return True
        return self.delimiter == ";" and not any(
            find_decimal_marks([cell]) for cells in columns for cell in cells if "." in cell
        )


def find_header(lines: Sequence[str], roles: ColumnAliases) -> tuple[int, str] | None:
    """Return the line number and delimiter of the first line with headings for all `roles`."""
    role_names = [set(map(normalize_heading, aliases)) for aliases in roles.values()]
    for index, line in enumerate(lines[:_MAX_HEADER_LINE]):
        sample = lines[index : index + _DELIMITER_SAMPLE_LINES]
        candidates = "".join(mark for mark in DELIMITERS if mark in line) or ","
        delimiter = detect_delimiter(sample, candidates, default=candidates[0])
        names = set(map(normalize_heading, line.split(delimiter)))
        if all(names & accepted for accepted in role_names):
            return index + 1, delimiter
    return None


def read_table(
    path: Path,
    lines: Sequence[str],
    header: tuple[int, str],
    roles: ColumnAliases,
    repeatable: Collection[str] = (),
) -> Table:
    """Read the columns for `roles` below `header`, a result of :func:`find_header`.

    Two columns for one role are an error, unless the role is `repeatable`; then the first is used.
    """
    line_numbers, (headings, *rows) = read_rows(path, lines, *header)
    names, columns, used = list(map(normalize_heading, headings)), {}, set()
    for role, aliases in roles.items():
        indices = [k for k, name in enumerate(names) if name in map(normalize_heading, aliases)]
        if len(indices) > 1 and role not in repeatable:
            raise build_line_error(path, line_numbers[0], f"two columns give the {role}; keep one")
        if indices:
            columns[role] = [row[indices[0]].strip() for row in rows]
            used.add(indices[0])
    reject_total_rows(path, line_numbers[1:], [[row[0].strip() for row in rows], *columns.values()])
    unused = {
        heading.strip(): [row[index].strip() for row in rows]
        for index, heading in enumerate(headings)
        if len(columns) < len(roles) and names[index] and index not in used
    }
    return Table(path, line_numbers[1:], columns, header[1] if len(headings) > 1 else "", unused)


def read_rows(
    path: Path, lines: Sequence[str], start: int, delimiter: str
) -> tuple[list[int], list[list[str]]]:
    """Return the line numbers and cells from line `start` on, padded to the width of that line."""
    reader = csv.reader(lines[start - 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    line_numbers, rows = [start], []
    try:
        rows.append(next(reader))
        width = len(rows[0])
        for cells in reader:
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    message = "more cells than the header has; remove or quote some"
                    raise build_line_error(path, start + reader.line_num - 1, message)
                cells = cells[:width] + [""] * (width - len(cells))
            if cells[0][:1] in "# " and _is_empty(cells):
                continue
            line_numbers.append(start + reader.line_num - 1)
            rows.append(cells)
    except csv.Error as error:
        raise build_line_error(
            path, line_numbers[-1] + 1, f"{error}; fix the quotes from here on"
        ) from None
    if len(rows) < 2:
        raise build_line_error(path, start, "no rows follow the header; add some")
    _reject_commented_rows(path, line_numbers[1:], [cells[0] for cells in rows[1:]])
    return line_numbers, rows


def reject_total_rows(path: Path, lines: Sequence[int], columns: Sequence[list[str]]) -> None:
    """Raise :class:`InputError` if a cell of `columns` labels a row of totals."""
    for column in columns:
        text = " ".join(column).casefold()
        for token in filter(_TOTALS.fullmatch, column) if "total" in text or "sum" in text else ():
            raise build_line_error(
                path, lines[column.index(token)], "looks like a row of totals; remove it"
            )


def _is_empty(cells: list[str]) -> bool:
    """Return whether a row has no text, or is a comment rather than data with an id like #12."""
    if not cells[0].startswith("#"):
        return not "".join(cells).strip()
    if is_formatted_number(cells[0].lstrip("#")) and not cells[0][1:2].isspace():
        return False
    is_full_row = len(cells) > 1 and all(cells) and not cells[0][1:2].isspace()
    return not is_full_row and not any(map(is_formatted_number, cells[1:]))


def _reject_commented_rows(path: Path, lines: list[int], first_cells: list[str]) -> None:
    """Raise :class:`InputError` for a row of data that looks as if it was commented out."""
    names = set(first_cells)
    if (
        not (prefixed_names := {name for name in names if name.startswith("#")})
        or prefixed_names == names
    ):
        return
    has_numeric_ids = all(map(is_formatted_number, names - prefixed_names))
    for line, name in zip(lines, first_cells, strict=True):
        stripped_name = name.lstrip("#")
        if (
            name in prefixed_names
            and is_comment(name)
            and (has_numeric_ids or stripped_name in names or stripped_name[:1] == " ")
        ):
            hint = "remove the row, or the #"
            raise build_line_error(
                path, line, f"{name[:40]!r} may start a comment or a row; {hint}"
            )


def normalize_heading(name: str) -> str:
    """Return the heading `name` in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", normalize_name(name))


def detect_delimiter(
    lines: Sequence[str], candidates: str = DELIMITERS, default: str = WHITE_SPACE
) -> str:
    """Return the delimiter in `candidates` that occurs, unquoted, in the most `lines`.

    Ties go to the earlier candidate, since a comma may also be a decimal mark. If no candidate
    occurs in at least half of the lines, return `default`.
    """
    unquoted = [_QUOTED.sub("", line) for line in lines]
    line_counts = {mark: sum(mark in line for line in unquoted) for mark in candidates}
    best = max(candidates, key=line_counts.__getitem__)
    return best if 2 * line_counts[best] >= max(len(lines), 1) else default


def split_cells(delimiter: str, line: str) -> list[str]:
    """Return the cells of `line`, including empty ones, without quotes and surrounding space."""
    if '"' not in line or len(line) > csv.field_size_limit():
        return (
            line.split() if delimiter == WHITE_SPACE else [*map(str.strip, line.split(delimiter))]
        )
    if delimiter == WHITE_SPACE:
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]
