"""Validation and hashing of MPS and LP files. The solvers parse the models themselves."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile

from algofit.core.errors import AlgofitError, InputError
from algofit.core.files import get_format_suffix, read_bytes
from algofit.core.instances import Instance, hash_bytes
from algofit.problems.mip.binaries import merge_binary_bounds
from algofit.problems.mip.headers import (
    Header,
    Sense,
    parse_lp_header,
    parse_mps_header,
    rewrite_lp_header,
    rewrite_mps_header,
)

SUFFIXES = (".mps", ".lp")

_COMMENTS = {".mps": rb"\n(?:\*|NAME)[^\n]*", ".lp": rb"\\[^\n]*"}
# Each pattern starts with a literal, which makes the search fast on large files.
_TINY_NUMBERS = (
    rb"e-0*(?:9|[1-9]\d)",
    rb"E-0*(?:9|[1-9]\d)",
    rb"\.00000000(?<![1-9]\.0{8})0*[1-9]",
)
_MALFORMED_NUMBER = re.compile(rb"[ \t][-+]?(?:\d+,\d+|\d*\.\d*D[-+]\d+)(?=\s)")
_DISCRETE_SECTIONS = rb"gen|generals?|int|integers?|bin|binary|binaries|semis?|semi-continuous|sos"
_DISCRETE = {
    ".mps": rb"'MARKER'|\n[ \t]+(?:BV|LI|UI|SC|SI|S1|S2)\s",
    # A section may be empty, as in the files that HiGHS writes.
    ".lp": rb"(?i)\s(?:%b)\s++(?!(?:%b|end)(?:\s|\Z))" % (_DISCRETE_SECTIONS, _DISCRETE_SECTIONS),
}
_QUADRATIC = {".mps": rb"\nQ(?:UADOBJ|MATRIX|CMATRIX|SECTION)\s", ".lp": rb"\["}


@dataclass(frozen=True)
class ProgramFile:
    """An MPS or LP file.

    Attributes
    ----------
    is_directly_readable
        Whether solvers can read `path` itself. Otherwise they read a rewritten temporary copy.
    sense
        The objective sense that the copy of an MPS file declares.
    has_tiny_numbers
        Whether the text may contain a nonzero number below 1e-8.
    """

    path: Path
    is_directly_readable: bool
    sense: Sense | None = None
    has_tiny_numbers: bool = False

    @contextmanager
    def readable(self) -> Iterator[str]:
        """Yield the path of a file with this program that both solvers can read.

        A file that has become unreadable raises :class:`AlgofitError`, which stops the job.
        """
        with ExitStack() as stack:
            try:
                name = stack.enter_context(self.path.open("rb")).name
                if not self.is_directly_readable:
                    copy = stack.enter_context(
                        NamedTemporaryFile(suffix=get_format_suffix(self.path))
                    )
                    copy.write(self.read_content())
                    copy.flush()
                    name = copy.name
            except OSError as error:
                cause = f"cannot be opened or copied for the solver ({error.strerror})"
                hint = "check the file and the free space in the temporary directory"
                raise AlgofitError(f"{self.path}: {cause}; {hint}") from None
            yield name

    def read_content(self) -> bytes:
        """Return the decompressed content that solvers read."""
        content = read_bytes(self.path).removeprefix(codecs.BOM_UTF8)
        if self.is_directly_readable:
            return content
        if get_format_suffix(self.path) == ".mps":
            return merge_binary_bounds(rewrite_mps_header(content, self.sense))
        return rewrite_lp_header(content)

    def has_discrete_variables(self) -> bool:
        """Return whether any variable is integer, semi-continuous or in an SOS constraint."""
        return self._contains_pattern(_DISCRETE)

    def has_quadratic_terms(self) -> bool:
        """Return whether the objective or any constraint is quadratic."""
        return self._contains_pattern(_QUADRATIC)

    def _contains_pattern(self, patterns: Mapping[str, bytes]) -> bool:
        extension = get_format_suffix(self.path)
        content = re.sub(_COMMENTS[extension], b"", b"\n" + self.read_content())
        return bool(re.search(patterns[extension], content))


def read_program(path: Path, sense: Sense | None = None) -> Instance:
    """Return the instance in `path`, whose digest ignores comments, spacing and the model name.

    `sense` is the user's statement of the objective sense, for a file that does not declare it.
    """
    instance, header = parse_program(path)
    if header.is_ambiguous and sense is None:
        raise InputError(
            f"{path}: the objective sense is only in the comment *SENSE:Maximize, under which "
            "PuLP 3 writes the costs unchanged and PuLP 4 negates them",
            "add `sense=maximize` (PuLP 3) or `sense=minimize` (PuLP 4), or write it with "
            "with_objsense=True",
        )
    if sense and header.sense not in (None, sense):
        hint = "omit `sense`, or change the file"
        raise InputError(f"{path}: declares {header.sense}, but `sense` is {sense}", hint)
    if sense == "maximize" and header.sense is None:
        return replace(
            instance, data=replace(instance.data, is_directly_readable=False, sense=sense)
        )
    return instance


def parse_program(path: Path) -> tuple[Instance, Header]:
    """Return the instance in the file `path`, as declared, and the file's header."""
    extension = get_format_suffix(path)
    if extension not in SUFFIXES:
        raise InputError(f"{path}: the file extension is not that of a program; use .mps or .lp")
    raw_content = read_bytes(path)
    content = raw_content.removeprefix(codecs.BOM_UTF8)
    uncommented = re.sub(_COMMENTS[extension], b"", b"\n" + content)
    # Solvers accept many truncated files, and then solve a different problem.
    end_keyword = "ENDATA" if extension == ".mps" else "End"
    end_pattern = re.compile(rb"\s" + end_keyword.encode() + rb"\b", re.IGNORECASE)
    if not (end_pattern.search(uncommented[-64:]) or end_pattern.search(uncommented)):
        raise InputError(
            f"{path}: has no line {end_keyword}, so it may be truncated; write it again"
        )
    try:
        header = parse_mps_header(content) if extension == ".mps" else parse_lp_header(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    words = uncommented.translate(bytes.maketrans(b"\t\r\n", b"   ")).strip()
    while b"  " in words:  # uses far less memory than split()
        words = words.replace(b"  ", b" ")
    if extension == ".mps":
        _check_numbers(path, words)
    path_text = str(path.absolute())
    has_readable_name = (  # the solvers' bindings accept only UTF-8
        path_text.endswith((extension, extension + ".gz"))
        and path_text.encode(errors="ignore") == os.fsencode(path_text)
    )
    is_portable = header.is_portable and (
        extension != ".mps" or merge_binary_bounds(content) == content
    )
    program = ProgramFile(
        path.absolute(),
        is_directly_readable=has_readable_name and len(content) == len(raw_content) and is_portable,
        sense=header.sense,
        has_tiny_numbers=any(re.search(pattern, words) for pattern in _TINY_NUMBERS),
    )
    return Instance(str(path), program, hash_bytes(words), size=len(raw_content)), header


def _check_numbers(path: Path, words: bytes) -> None:
    """Reject decimal commas and Fortran exponents, at which SCIP silently truncates a number."""
    is_possible = any(marker in words for marker in (b",", b"D+", b"D-"))
    if is_possible and (match := _MALFORMED_NUMBER.search(words)):
        hint = "write a decimal point, and E for an exponent"
        raise InputError(f"{path}: {match[0].strip().decode()} is not a number; {hint}")
