"""Numbers as spreadsheets write them: decimal commas, thousands separators and currency signs.

Most cells have one possible value. ``1.500`` and ``1,500`` have two, so the other cells of the
column must show whether that mark is a decimal mark or a thousands separator.
"""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from algofit.readers.numbers import build_line_error, is_number

_CURRENCY_SIGNS = "$€£¥₹"
_NEUTRAL_SEPARATORS = r"\s'\N{RIGHT SINGLE QUOTATION MARK}"
_PATTERN_BY_DECIMAL_MARK = {
    decimal_mark: re.compile(
        rf"(?P<integer>\d+|(?=[{decimal_mark}]\d)"
        rf"|[1-9]\d{{0,2}}(?P<separator>[{separator}{_NEUTRAL_SEPARATORS}])"
        r"(?:(?<=,)(?:\d\d,)+\d{3}|\d{3}(?:(?P=separator)\d{3})*))"  # 1,50,000 or 150,000
        rf"(?:[{decimal_mark}](?P<fraction>\d+))?(?P<exponent>[eE][-+]?\d+)?"
    )
    for decimal_mark, separator in (".,", ",.")
}
_SIGN = re.compile(rf"[\s{_CURRENCY_SIGNS}]*([-+\N{{MINUS SIGN}}]?)[\s{_CURRENCY_SIGNS}]*")
_UNAMBIGUOUS_DECIMAL_POINT = re.compile(r"\.(\d\d?|\d{4,})$|^-?0\.", re.MULTILINE)
_PADDED_FRACTION = re.compile(r"\.\d\d0$", re.MULTILINE)
_SMALL_INTEGER = re.compile(r"^[1-9]\d{0,2}$", re.MULTILINE)


def parse_numbers(
    path: Path,
    lines: Sequence[int] | NDArray[np.int64],
    cells: Sequence[str],
    expects_decimal_comma: bool = False,
) -> NDArray[np.float64]:
    """Return the values of one column's `cells`, with NaN for each cell that is not a number.

    `lines` has the line number of each cell. ``1.500`` is 1.5 unless the column suggests otherwise
    or `expects_decimal_comma` is set; an ambiguous cell raises :class:`InputError`.
    """
    text = "\n".join(cells)
    currency_signs = [sign for sign in _CURRENCY_SIGNS if sign in text]
    if len(currency_signs) > 1:
        row = max(text.count("\n", 0, text.index(sign)) for sign in currency_signs[:2])
        message = f"the column mixes {' and '.join(currency_signs[:2])}; use one currency"
        raise build_line_error(path, lines[min(row, len(lines) - 1)], message)
    is_point_ambiguous = (
        "." in text
        and not _UNAMBIGUOUS_DECIMAL_POINT.search(text)
        and (expects_decimal_comma or bool(currency_signs) or _has_uneven_precision(text))
    )
    if not is_point_ambiguous and "_" not in text:
        with suppress(ValueError):
            return np.array(cells, float)

    candidates = {cell: _parse_candidates(cell) for cell in dict.fromkeys(cells)}
    unambiguous_cells = [cell for cell, by_mark in candidates.items() if len(by_mark) == 1]
    decimal_marks = {
        mark for cell in unambiguous_cells if _has_mark(cell) for mark in candidates[cell]
    }
    unambiguous_marks = set("".join(unambiguous_cells)) & {".", ","}
    values = {}
    for cell, by_mark in candidates.items():
        if len(set(by_mark.values())) < 2:
            values[cell] = next(iter(by_mark.values()), math.nan)
        elif "." in cell and not is_point_ambiguous and "," not in decimal_marks:
            values[cell] = by_mark["."]
        elif len(decimal_marks) == 1 and not unambiguous_marks.isdisjoint(cell):
            values[cell] = by_mark[min(decimal_marks)]
        else:
            decimal, integer = sorted(by_mark.values(), key=abs)
            hint = f"write {integer:.0f}, or {decimal:.4f}, and likewise in the other rows"
            raise build_line_error(path, lines[cells.index(cell)], f"{cell} is ambiguous; {hint}")
    return np.array([values[cell] for cell in cells], float)


def find_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks, ``.`` or ``,``, that the unambiguous `cells` use."""
    candidates = map(_parse_candidates, filter(_has_mark, cells))
    return {min(by_mark) for by_mark in candidates if len(by_mark) == 1}


def is_formatted_number(cell: str) -> bool:
    """Return whether `cell` is a number in any of the supported formats."""
    return any(map(str.isdecimal, cell)) and bool(_parse_candidates(cell))


def _parse_candidates(cell: str) -> dict[str, float]:
    """Return the value of `cell` under each decimal mark with which it is a number."""
    prefix = _SIGN.match(cell)
    assert prefix
    sign = "" if prefix[1] in ("", "+") else "-"
    digits = cell[prefix.end() :].rstrip(_CURRENCY_SIGNS).rstrip()
    candidates = {}
    for mark, pattern in _PATTERN_BY_DECIMAL_MARK.items():
        if match := pattern.fullmatch(digits):
            integer = re.sub(r"\D", "", match["integer"])
            fraction, exponent = match["fraction"] or "", match["exponent"] or ""
            if not (exponent and match["separator"]):
                candidates[mark] = float(f"{sign}{integer}.{fraction}{exponent}")
    if not candidates and digits[:1] not in "+-" and is_number(digits):  # such as 5. or inf
        return {".": float(sign + digits)}
    return candidates


def _has_mark(cell: str) -> bool:
    return "." in cell or "," in cell


def _has_uneven_precision(text: str) -> bool:
    """Return whether `text` has both ``1.500`` and ``750``, which suggests thousands separators."""
    return bool(_PADDED_FRACTION.search(text) and _SMALL_INTEGER.search(text))
