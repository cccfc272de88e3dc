"""Errors that quote a solver's messages about a program."""

import re
from collections.abc import Container, Sequence

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix
from algofit.problems.mip.files import ProgramFile

_MAX_MESSAGE_LENGTH = 300
_MPS_KEYWORD = re.compile(rb"(?im)^(?:NAME|ROWS|COLUMNS|RHS|RANGES|BOUNDS|ENDATA)\b")
_BRACKET_NAME = re.compile(rb"[A-Za-z_][\w.]*\[[^\]\s^*]*\]")

# For each construct: its name, its pattern in an MPS and in an LP file, and whether SCIP reads it.
_CONSTRUCTS = (
    ("general constraints", rb"^GENCONS", rb"^\s*general constr", False),
    ("piecewise-linear functions", rb"^PWL(?:OBJ|NAM|CON)", rb"^\s*pwl(?:obj)?\s*$", False),
    ("conic constraints", rb"^CSECTION", None, False),
    ("equivalence (<->) indicator constraints", None, rb"<->", False),
    ("SOS constraints", rb"^(?:SOS|SETS)\s*$", rb"^\s*sos\s*$", True),
    ("indicator constraints", rb"^INDICATORS", rb"=\s*[01]\s*->", True),
    ("quadratic constraints", rb"^QCMATRIX", rb"[*^][^\]\[]*\][^/:\[]*[<=>]", True),
    ("lazy constraints", rb"^(?:LAZYCONS|DELAYEDROWS)", rb"^\s*lazy constr", True),
    ("user cuts", rb"^(?:USER|MODEL)CUTS", rb"^\s*user cuts", True),
)


def quote_messages(messages: Sequence[str]) -> str:
    """Return the first of a solver's `messages` as one quoted line."""
    first = " ".join(messages[0].split())[:_MAX_MESSAGE_LENGTH] if messages else "no message"
    return f'"{first}"'


def make_read_error(
    program: ProgramFile,
    solver: str,
    messages: Sequence[str],
    unsupported_constructs: Container[str] = (),
) -> InputError:
    """Return the error for a `program` that `solver` rejected with `messages`.

    `unsupported_constructs` names the ``_CONSTRUCTS`` that SCIP reads and `solver` does not.
    """
    content, is_mps = program.read_content(), get_format_suffix(program.path) == ".mps"
    hint = "correct the file, or try the other solver"
    if is_mps:
        keywords = (word.decode() for word in _MPS_KEYWORD.findall(content))
        if word := next((word for word in keywords if not word.isupper()), None):
            hint = f"write '{word}' and the other keywords of MPS in upper case"
    else:
        content = re.sub(rb"\\.*", b"", content)
        if name := _BRACKET_NAME.search(content):
            return InputError(
                f"{solver} does not support brackets in the names of an LP file, as in "
                f"{name[0].decode(errors='replace')}; write the model as MPS, or use parentheses"
            )
    for construct, mps_pattern, lp_pattern, is_read_by_scip in _CONSTRUCTS:
        pattern = mps_pattern if is_mps else lp_pattern
        flags = re.MULTILINE if is_mps else re.MULTILINE | re.IGNORECASE
        is_unsupported = construct in unsupported_constructs or not is_read_by_scip
        if is_unsupported and pattern and re.search(pattern, content, flags):
            hint = "use the scip family" if is_read_by_scip else "reformulate the model"
            return InputError(f"{solver} does not support {construct}; {hint}")
    return InputError(f"{solver} cannot read it: {quote_messages(messages)}; {hint}")


def make_alteration_error(
    solver: str, messages: Sequence[str], hint: str = "correct the model"
) -> InputError:
    """Return the error for `messages` in which `solver` reports that it altered the model."""
    return InputError(f"{solver} alters the model: {quote_messages(messages)}; {hint}")
