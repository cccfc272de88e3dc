"""Binary variables that also have explicit bounds, on which the solvers' readers disagree.

In an MPS file, HiGHS ignores a column's second bound, and SCIP drops the upper bound of ``BV``
when ``LO`` follows. In an LP file, HiGHS lets a bound widen a binary variable beyond [0, 1].
"""

import re
from collections import defaultdict

_MPS_BOUNDS = re.compile(rb"(?s)\nBOUNDS[^\n]*(.*?)(?=\n[A-Z]|\Z)")
_MPS_BOUND = re.compile(
    rb"(?m)\n[ \t]+([A-Z]{2})[ \t]+(\S+)[ \t]+(\S+)(?:[ \t]+(\S+))?[ \t]*(\r?)$"
)
_UNIT_BOUND = re.compile(rb"[01](?:\.0*)?(?:[eE][-+]?0+)?")
_LP_BINARIES = re.compile(
    rb"(?is)\s(?:bin|binary|binaries)(\s.*?)"
    rb"(?<=\s)(?=(?:gen|generals?|integers?|bounds?|semis?|semi-continuous|sos|end)(?!\S))"
)


def merge_binary_bounds(content: bytes) -> bytes:
    """Return the MPS file `content` with one integer range for each ``BV`` column with bounds."""
    if b"BV" not in content or not (section := _MPS_BOUNDS.search(content)):
        return content
    bounds_by_column = defaultdict(list)
    for kind, _, column, value, _ in _MPS_BOUND.findall(section[1]):
        bounds_by_column[column].append((kind, value))
    ranges = {
        column: integer_range
        for column, bounds in bounds_by_column.items()
        if len(bounds) > 1 and (integer_range := _compute_binary_range(bounds))
    }

    def rewrite_line(line: re.Match[bytes]) -> bytes:
        kind, vector, column, _, carriage_return = line.groups()
        if column not in ranges:
            return line[0]
        limits = zip((b"LI", b"UI"), ranges[column], strict=True) if kind == b"BV" else ()
        return b"".join(
            b"\n %b %-8b  %-8b  %12d%b" % (new_kind, vector, column, limit, carriage_return)
            for new_kind, limit in limits
        )

    if not ranges:
        return content
    merged = _MPS_BOUND.sub(rewrite_line, section[1])
    return content[: section.start(1)] + merged + content[section.end(1) :]


def find_lp_binaries(content: bytes) -> set[str]:
    """Return the names in the ``Binary`` sections of the LP file `content`."""
    sections = _LP_BINARIES.findall(re.sub(rb"\\.*", b"", content))
    return {name.decode(errors="replace") for section in sections for name in section.split()}


def _compute_binary_range(bounds: list[tuple[bytes, bytes]]) -> tuple[int, int] | None:
    """Return the range of a column with one ``BV`` among its `bounds`, if the rest are 0 or 1."""
    others = [(kind, value) for kind, value in bounds if kind != b"BV"]
    if len(others) != len(bounds) - 1:
        return None
    lower, upper = 0, 1
    for kind, value in others:
        if kind not in (b"LO", b"UP", b"FX") or not _UNIT_BOUND.fullmatch(value):
            return None
        lower = lower if kind == b"UP" else int(float(value))
        upper = upper if kind == b"LO" else int(float(value))
    return lower, upper
