"""Readers for alignment files. The format is detected from the content."""

import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from algofit.core.errors import InputError
from algofit.core.files import format_error_cause, get_format_suffix, read_text
from algofit.readers.numbers import build_line_error

type Rows = list[tuple[str, str]]
"""Each sequence's name and its row, with dashes for gaps."""

_INVALID_CHARACTER = re.compile(r"[^A-Za-z*?.~-]")
_STOCKHOLM = re.compile(r"^# +STOCKHOLM", re.IGNORECASE | re.MULTILINE)
_COMMENT_LINE = re.compile(r"^#(?!=| STOCKHOLM).*\n", re.MULTILINE)
_ALIGNERS = ("CLUSTAL", "MUSCLE", "PROBCONS", "MSAPROBS", "Kalign", "Biopython")
_FORMATS = "aligned FASTA, A2M, A3M, Clustal, Stockholm, MSF, PHYLIP or EMBOSS pairs"


def read_alignments(path: Path, is_text: bool = False) -> list[Rows]:
    """Return the alignments in `path`. Rows differ in length only in FASTA without any gap.

    If `is_text`, the lines of a FASTA record are kept verbatim.
    """
    all_lines = read_text(path).splitlines()
    nonblank_lines = [
        (line_number, line) for line_number, line in enumerate(all_lines, 1) if line.strip()
    ]
    lines = [(line_number, line) for line_number, line in nonblank_lines if line[0] not in ";#"]
    first_line = lines[0][1].strip() if lines else ""
    if first_line.startswith(">"):
        alignments = [_parse_fasta(path, nonblank_lines if is_text else lines, is_text)]
    elif re.fullmatch(r"[1-9]\d{0,17}\s+\d{1,18}(\s+\w)*", first_line):
        alignments = [_parse_phylip(path, lines)]
    else:
        text = "\n".join(line.replace("\t", " ").rstrip() for line in all_lines)
        alignments = list(_parse_with_biopython(path, text.strip() + "\n"))
    if is_text:
        return alignments
    for name, row in (record for rows in alignments for record in rows):
        if invalid_character := _INVALID_CHARACTER.search(row):
            hint = "remove it, or give `alphabet=text` with `model=counts`"
            raise InputError(f"{path}: {name} has the character {invalid_character[0]!r}; {hint}")
    return [[(name, re.sub("[.~]", "-", row)) for name, row in rows] for rows in alignments]


def _parse_fasta(path: Path, lines: list[tuple[int, str]], is_text: bool) -> Rows:
    records: list[tuple[int, str, list[str]]] = []
    for line_number, line in lines:
        if line.lstrip().startswith(">"):
            records.append(
                (line_number, (line.strip()[1:].split() or [f"line {line_number}"])[0], [])
            )
        elif records:
            records[-1][2].append(line if is_text else "".join(line.split()))
    # HH-suite stores predicted secondary structure as extra records.
    records = [r for r in records if not re.fullmatch("(ss|sa|aa)_(pred|conf|dssp)", r[1])]
    rows = [(name, "".join(parts)) for _, name, parts in records]
    if len({len(row) for _, row in rows}) <= 1:
        return rows
    inserts = [re.split("[A-Z*-]", row.replace(".", "")) for _, row in rows]
    may_be_a3m = get_format_suffix(path) in (".a2m", ".a3m") or any("-" in row for _, row in rows)
    if may_be_a3m and not is_text and len(set(map(len, inserts))) == 1:
        widths = [max(map(len, column)) for column in zip(*inserts, strict=True)]
        matches = ([*re.findall("[A-Z*-]", row), ""] for _, row in rows)
        return [
            (
                name,
                "".join(
                    i.ljust(w, "-") + m
                    for i, w, m in zip(row_inserts, widths, row_matches, strict=True)
                ),
            )
            for (name, _), row_inserts, row_matches in zip(rows, inserts, matches, strict=True)
        ]
    if any(re.search("-" if is_text else "[-.~]", row) for _, row in rows):
        column_count = len(rows[0][1])
        line_number, (name, row) = next(
            (r[0], o) for r, o in zip(records, rows, strict=True) if len(o[1]) != column_count
        )
        raise build_line_error(
            path, line_number, f"{name} has {len(row)} columns, not {column_count}; repair the file"
        )
    return rows


def _parse_phylip(path: Path, lines: list[tuple[int, str]]) -> Rows:
    """Parse PHYLIP, trying interleaved and sequential layouts with relaxed and strict names."""
    (line_number, header), *body_lines = lines
    row_count, column_count = map(int, header.split()[:2])
    body, candidates = [line for _, line in body_lines], list[Rows]()
    for is_strict in (False, True):
        starts = [(t[:10], t[10:]) if is_strict else (*t.split(None, 1), "")[:2] for t in body]
        named_rows = [(name.strip(), "".join(letters.split())) for name, letters in starts]
        unnamed_rows = ["".join(line.split()) for line in body]
        interleaved = [
            (name, row + "".join(unnamed_rows[k + row_count :: row_count]))
            for k, (name, row) in enumerate(named_rows[:row_count])
        ]
        sequential: Rows = []
        for start, letters in zip(named_rows, unnamed_rows, strict=True):
            if sequential and len(sequential[-1][1]) < column_count:
                sequential[-1] = sequential[-1][0], sequential[-1][1] + letters
            else:
                sequential.append(start)
        candidates += [
            rows
            for rows in (interleaved, sequential)
            if [len(r) for _, r in rows] == [column_count] * min(row_count, len(body) + 1)
        ]
    candidates = [
        rows for rows in candidates if not any(_INVALID_CHARACTER.search(row) for _, row in rows)
    ]
    if not candidates or any(rows != candidates[0] for rows in candidates):
        cause = (
            "can be read in two ways"
            if candidates
            else f"does not have {row_count} rows of {column_count} columns"
        )
        raise build_line_error(
            path, line_number, f"this PHYLIP file {cause}; repair it, or save it as FASTA"
        )
    first = candidates[0][0][1]  # a dot repeats the first row's letter
    return [
        (
            name,
            "".join(
                first_letter if letter == "." else letter
                for first_letter, letter in zip(first, row, strict=True)
            ),
        )
        for name, row in candidates[0]
    ]


def _parse_with_biopython(path: Path, text: str) -> Iterator[Rows]:
    from Bio import Align, AlignIO

    if not text.startswith("#" * 10):  # EMBOSS keeps its header in comments
        text = _COMMENT_LINE.sub("", _STOCKHOLM.sub("# STOCKHOLM", text)).strip() + "\n"
    signatures = {
        "stockholm": r"\A# STOCKHOLM",
        "emboss": r"\A#{10}",
        "msf": r"MSF: *\d+.*\.\.",
        "clustal": rf"(?i)\A({'|'.join(_ALIGNERS)})",
    }
    detected = (name for name, pattern in signatures.items() if re.search(pattern, text[:5000]))
    if not (file_format := next(detected, None)):
        raise InputError(f"{path}: not an alignment; use {_FORMATS}")
    if file_format == "stockholm" and not text.endswith("//\n"):
        raise InputError(f"{path}: does not end with //, so it may be truncated; repair it")
    if file_format == "clustal":  # Drop conservation lines: Biopython requires their exact spacing.
        header, _, blocks = re.sub(r"(?m)^[ *:.]+$", "", text).partition("\n")
        if not blocks.strip():  # Biopython would loop forever
            raise InputError(f"{path}: has only a header, so it may be truncated; repair it")
        text = f"{header if header.startswith(_ALIGNERS) else 'CLUSTAL'}\n{blocks}"
    try:
        if file_format == "msf":  # AlignIO rejects slightly nonstandard MSF headers
            with warnings.catch_warnings(action="ignore"):
                parsed = list(Align.parse(io.StringIO(text), file_format))
            for alignment in parsed:
                yield [
                    (record.id, row)
                    for record, row in zip(alignment.sequences, alignment, strict=True)
                ]
        else:  # Bio.Align would discard the letters' case
            for alignment in AlignIO.parse(io.StringIO(text), file_format):
                yield [(record.id, str(record.seq)) for record in alignment]
    except (AssertionError, IndexError, KeyError, StopIteration, ValueError) as error:
        raise InputError(
            f"{path}: not valid as {file_format} ({format_error_cause(error)}); repair it"
        ) from None
