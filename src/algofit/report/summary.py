"""A fit as plain text."""

import textwrap

from algofit.report.content import build_report_content
from algofit.report.text import format_table, sanitize_text
from algofit.storage.record import Record
from algofit.storage.section import Cell, Identifier, Meter, Table

_TERM_WIDTH = 13  # width of the first column of a definition list


def render_summary(record: Record, width: int = 100) -> str:
    """Return the verdict, the scores, the changes and the certificate, as paragraphs."""
    content = build_report_content(record)
    headline = " ".join([content.verdict, *content.introduction[:1]])
    tables = [
        _render_table(block, width)
        for block in (content.scores, *content.details, content.certificate)
        if isinstance(block, Table) and block.terminal_title
    ]
    notes = "\n".join([content.method, *content.introduction[1:], *content.warnings])
    # An indented line is code, which a line break would change when it is pasted.
    lines = [
        line if line.startswith("  ") else _wrap_text(line, width) for line in notes.split("\n")
    ]
    return sanitize_text("\n\n".join([_wrap_text(headline, width), *tables, "\n".join(lines)]))


def _render_table(block: Table, width: int) -> str:
    """Return `block` as aligned columns or, if it has no header, as a definition list."""
    rows = [[_render_cell(cell) for cell in row] for row in block.rows[: block.terminal_row_limit]]
    if block.has_header:
        header = [
            c.heading if c.terminal_heading is None else c.terminal_heading for c in block.columns
        ]
        lines = [format_table([header, *rows])]
    else:
        lines = [
            _wrap_text(" ".join(texts), width, f"  {term:{_TERM_WIDTH}}") for term, *texts in rows
        ]
    if omitted_count := len(block.rows) - len(rows):
        lines.append(f"  And {omitted_count} more, in the report.")
    lines += (_wrap_text(note, width, "  ") for note in block.notes)
    return "\n".join([block.terminal_title, *lines])


def _render_cell(cell: Cell) -> str:
    if isinstance(cell, Identifier):
        return cell.name
    return "" if isinstance(cell, Meter) else cell


def _wrap_text(text: str, width: int, prefix: str = "") -> str:
    """Return `text` in lines of `width` columns, after `prefix` and with a hanging indent."""
    return textwrap.fill(
        text,
        width,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_on_hyphens=False,
        break_long_words=False,
    )
