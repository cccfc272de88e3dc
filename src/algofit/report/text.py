"""Plain text for a terminal."""

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return `rows` as indented, aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths, strict=True)) for row in rows)
    return "\n".join(f"  {line}".rstrip() for line in lines)


def sanitize_text(text: str) -> str:
    """Return `text` with "?" for each unprintable character, such as a terminal escape code."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
