"""The objective's declaration in MPS and LP files, on which the solvers' readers disagree.

SCIP rejects ``OBJSENSE`` before ``NAME`` and skips the objective after ``Maximise``. HiGHS
minimizes under ``OBJSENSE MAXIMIZE`` on one line and ignores ``OBJNAME``. Both ignore PuLP's
``*SENSE`` comment. The header is therefore parsed here, and rewritten where a reader would fail.
"""

import re
from dataclasses import dataclass
from typing import Literal

from algofit.core.errors import InputError

Sense = Literal["minimize", "maximize"]

_SENSES: dict[bytes, Sense] = {
    **dict.fromkeys([b"min", b"minimize", b"minimise", b"minimum"], "minimize"),
    **dict.fromkeys([b"max", b"maximize", b"maximise", b"maximum"], "maximize"),
}
_MULTIPLE_OBJECTIVES = "has multiple objectives, which algofit does not support; combine them"

_MPS_ROWS = re.compile(rb"(?m)^ROWS\b.*\n")
_MPS_SENSE = re.compile(rb"(?m)^OBJSENSE?\b(?:\s|(?<=\n)\*.*)*(\S*).*\n?")
_MPS_SENSE_COMMENT = re.compile(rb"(?im)^\*\s*SENSE\s*:\s*(max|min)")
_MPS_OBJECTIVE_NAME = re.compile(rb"(?m)^OBJNAME\s+(\S+).*\n")
_MPS_PORTABLE_SENSE = re.compile(rb"(?m)^NAME.*\nOBJSENSE(?:\r?\n)?[ \t]+(?:MAX|MIN)[ \t\r]*\nROWS")
_MPS_PRIORITIZED_OBJECTIVE = re.compile(rb"\n[ \t]+N[ \t]+\S+(?:[ \t]+[-+.\deE]+){4}[ \t\r]*\n")
_LP_FIRST_WORDS = re.compile(rb"(?:\s|\\.*)*+(\w*)([ \t]+multi-objectives?\b)?", re.IGNORECASE)
_LP_SECTION = re.compile(
    rb"(?im)^[ \t]*(%b|subject\s+to|such\s+that|st|s\.t\.)(?!\S)" % b"|".join(_SENSES)
)


@dataclass(frozen=True)
class Header:
    """A file's declaration of its objective sense.

    Attributes
    ----------
    sense
        The direction in which the costs, as written, are optimized, if the file declares it.
    is_ambiguous
        Whether the only declaration is ``*SENSE:Maximize``. Under that comment PuLP 3 writes the
        costs unchanged and PuLP 4 negates them.
    is_portable
        Whether both solvers read the declaration correctly.
    """

    sense: Sense | None = None
    is_ambiguous: bool = False
    is_portable: bool = True


def parse_mps_header(content: bytes) -> Header:
    """Return the header of the MPS file `content`, or raise :class:`InputError`."""
    rows = _MPS_ROWS.search(content)
    head = content[: rows.end()] if rows else b""
    if _MPS_PRIORITIZED_OBJECTIVE.search(content, 0, max(content.find(b"\nCOLUMNS"), 0) + 1):
        raise InputError(_MULTIPLE_OBJECTIVES)
    is_portable = not _MPS_OBJECTIVE_NAME.search(head)
    if b"OBJSENS" in content and (section := _MPS_SENSE.search(content)):
        if (word := section[1].lower()) not in _SENSES:
            line_number = content.count(b"\n", 0, section.start(1)) + 1
            raise InputError(f"OBJSENSE in line {line_number} is invalid; write MAX or MIN")
        is_portable &= bool(_MPS_PORTABLE_SENSE.search(head))
        return Header(_SENSES[word], is_portable=is_portable)
    if comment := _MPS_SENSE_COMMENT.search(head):
        is_ambiguous = comment[1].lower() == b"max"
        return Header(None if is_ambiguous else "minimize", is_ambiguous, is_portable)
    return Header(is_portable=is_portable)


def rewrite_mps_header(content: bytes, sense: Sense | None) -> bytes:
    """Return the MPS file `content` with a portable header that declares `sense`."""
    content = _MPS_SENSE.sub(b"", content)
    if not (rows := _MPS_ROWS.search(content)):
        return content
    head, body = content[: rows.start()], content[rows.end() :]
    # Without OBJNAME the first N row is the objective, so move the named row to the front.
    if name := _MPS_OBJECTIVE_NAME.search(head):
        row = re.search(rb"(?m)^[ \t]+N[ \t]+%b(?!\S).*\n" % re.escape(name[1]), body)
        if not row:
            cause = f"OBJNAME names {name[1].decode(errors='replace')}, which is not an N row"
            raise InputError(f"{cause}; correct the name")
        head, body = head.replace(name[0], b""), row[0] + body[: row.start()] + body[row.end() :]
    if sense == "maximize":
        head += b"OBJSENSE\n    MAX\n"
    return head + rows[0] + body


def parse_lp_header(content: bytes) -> Header:
    """Return the header of the LP file `content`, or raise :class:`InputError`."""
    first = _LP_FIRST_WORDS.match(content)
    assert first
    if first[2]:
        raise InputError(_MULTIPLE_OBJECTIVES)
    section = _LP_SECTION.search(content)
    word = (first[1] if first[1].lower() in _SENSES or not section else section[1]).lower()
    if word in _SENSES:
        return Header(_SENSES[word], is_portable=not word.endswith(b"ise"))
    if section and section.start(1) > first.start(1):  # SCIP would skip the whole objective
        line_number = content.count(b"\n", 0, first.start(1)) + 1
        raise InputError(f"line {line_number} has no objective sense; write Minimize or Maximize")
    return Header()


def rewrite_lp_header(content: bytes) -> bytes:
    """Return the LP file `content` with the spelling of its sense that SCIP recognizes."""
    return re.sub(rb"(?im)^([ \t]*m(?:ax|in)imi)se\b", rb"\1ze", content, count=1)
