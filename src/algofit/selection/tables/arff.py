"""Dense files in Weka's attribute-relation file format (ARFF)."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from algofit.core.errors import InputError
from algofit.core.files import read_text
from algofit.readers.numbers import build_line_error
from algofit.readers.tables import Table, detect_delimiter

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_VALUE_PATTERNS = {
    delimiter: re.compile(rf""" *+({_QUOTED}|(?!['"])[^{delimiter}]*+) *+{delimiter}""")
    for delimiter in ",\t"
}


class Arff(NamedTuple):
    """The rows of a file, and the names of its nominal attributes."""

    table: Table
    nominal_attributes: set[str]


def read_arff(path: Path, first_name: str, caseless_names: Collection[str]) -> Arff:
    """Return the content of `path`, with its first attribute renamed to `first_name`.

    Attributes whose lower-case names are in `caseless_names` get those names.
    """
    names, nominal_attributes = list[str](), set[str]()
    line_numbers, rows = list[int](), list[list[str]]()
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if match := line[:1] == "@" and _ATTRIBUTE.match(line):
            if rows:
                cause = "an attribute follows a data row; move it above the data"
                raise build_line_error(path, number, cause)
            name = _strip_quotes(match[1]) if names else first_name
            name = name.lower() if name.lower() in caseless_names else name
            if name in names:
                raise build_line_error(
                    path, number, f"a second attribute is named {name}; rename one"
                )
            names.append(name)
            if match[2].startswith("{"):
                nominal_attributes.add(name)
        elif line and line[0] != "%" and not line.lower().startswith(("@relation", "@data")):
            row = _split_row(path, number, line)
            if len(row) != len(names):
                error_message = f"has {len(row)} values for {len(names)} attributes; give one each"
                raise build_line_error(path, number, error_message)
            line_numbers.append(number)
            rows.append(row)
    if not rows:
        raise InputError(f"{path}: has no @attribute or no data; repair it")
    columns = map(list, zip(*rows, strict=True))
    table = Table(path, line_numbers, dict(zip(names, columns, strict=True)))
    return Arff(table, nominal_attributes)


def _split_row(path: Path, line_number: int, line: str) -> list[str]:
    if line.startswith("{") or line.endswith("}"):
        hint = "list every value, without braces"
        raise build_line_error(
            path, line_number, f"sparse and weighted rows are not supported; {hint}"
        )
    delimiter = detect_delimiter([line], ",\t", default=",") if "\t" in line else ","
    if "'" not in line and '"' not in line:
        return list(map(str.strip, line.split(delimiter)))
    values, position = [], 0
    line += delimiter
    while position < len(line):
        if not (match := _VALUE_PATTERNS[delimiter].match(line, position)):
            raise build_line_error(path, line_number, "a value does not end; close its quotes")
        values.append(_strip_quotes(match[1]).strip())
        position = match.end()
    return values


def _strip_quotes(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text
