"""Parsers for graph files: DIMACS, METIS, Matrix Market and edge lists."""

import re
from pathlib import Path

import numpy as np

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix, read_text
from algofit.problems.graph.edge_list import EdgeList, read_edge_list
from algofit.problems.graph.instance import MAX_VERTICES, Graph
from algofit.readers.numbers import build_line_error, is_comment, parse_integer
from algofit.readers.tokens import Column, Ints, TokenRows

SUFFIXES = (
    *("", ".txt", ".csv", ".tsv", ".edges", ".edgelist", ".el", ".mtx", ".graph", ".metis"),
    *(".dimacs", ".clq", ".col", ".mis", ".wclq", ".mwvc", ".gr"),
)

_DIMACS_PROBLEMS = ("edge", "edges", "col", "sp", "td")
_LINE = re.compile(r"[^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")  # same breaks as str.splitlines
_COMMA_IN_NUMBER = re.compile(r"\d,\d")
_VERTEX_COUNTS = range(1, MAX_VERTICES + 1)
_EDGE_COUNTS = range(2**62)


def read_graph(path: Path) -> Graph:
    """Read the graph at `path`, ignoring any edge weights."""
    return parse_graph_file(path, read_text(path)).graph


def parse_graph_file(path: Path, text: str) -> EdgeList:
    """Parse `text`, detecting the format from its content or else from the suffix of `path`."""
    is_market = get_format_suffix(path) == ".mtx" or re.match(
        r"\s*%+MatrixMarket", text, re.IGNORECASE
    )
    is_dimacs = _is_dimacs(text)
    if not (is_dimacs or is_market or get_format_suffix(path) in (".graph", ".metis")):
        return read_edge_list(path, text)
    all_rows = TokenRows.from_lines(path, _replace_delimiters(text).splitlines(), str.split)
    uncommented = all_rows[~all_rows.mark_comments()]
    rows = uncommented[uncommented.widths > 0]
    if not rows:
        raise InputError(f"{path}: holds no graph; remove the file")
    if "," in text:
        lines = text.splitlines()
        data = rows[~np.isin(rows.get_tokens(0), [*"cCxX"])]
        texts = (lines[number - 1].strip() for number in data.lines.tolist())
        has_comma = [bool(_COMMA_IN_NUMBER.search(t) and re.search(r"[\s;]", t)) for t in texts]
        data.reject_rows(np.array(has_comma), "a number has a comma; write it like 1500.5")

    if is_dimacs:
        return _parse_dimacs(
            rows[next(k for k, word in enumerate(rows.get_tokens(0)) if word.lower() != "c") :]
        )
    if is_market:
        return _parse_matrix_market(all_rows[: rows.lines[0] - 1], rows)
    return _parse_metis(uncommented[uncommented.lines >= rows.lines[0]])


def _replace_delimiters(text: str) -> str:
    return text.replace(",", " ").replace(";", " ").replace('"', " ")


def _is_dimacs(text: str) -> bool:
    """Return whether the first line of `text` that is not a comment is DIMACS's problem line."""
    for line in _LINE.finditer(text):
        words = _replace_delimiters(line[0]).split()
        if words and words[0].lower() != "c" and not is_comment(words[0]):
            has_problem = len(words) > 4 and words[1].lower() in _DIMACS_PROBLEMS
            return words[0].lower() == "p" and (len(words) == 4 or has_problem)
    return False


def _parse_vertices(rows: TokenRows, column: int | Ints, count: int) -> Ints:
    return rows.get_column(column).parse_integers("a vertex", range(1, count + 1)) - 1


def _validate_edge_count(path: Path, line: int, word: str, *actual_counts: int) -> None:
    declared_count = parse_integer(word, path, line, "the number of edges", _EDGE_COUNTS)
    if declared_count not in actual_counts:
        raise build_line_error(
            path,
            line,
            f"declares {declared_count} edges but has {actual_counts[0]}; repair the file",
        )


def _parse_dimacs(rows: TokenRows) -> EdgeList:
    path, (header_line, header), body = rows.path, rows.get_row(0), rows[1:]
    if len(header) != 4:
        raise build_line_error(
            path, header_line, "expected 'p edge VERTICES EDGES', without thousands separators"
        )
    count = parse_integer(header[2], path, header_line, "the number of vertices", _VERTEX_COUNTS)
    kinds = body.get_tokens(0).astype("U2")
    has_no_prefix = np.strings.isdecimal(kinds) & (body.widths == 2)  # PACE omits the "e"
    is_edge = has_no_prefix | (np.isin(kinds, [*"eEaA"]) & np.isin(body.widths, (3, 4)))
    # In a geometric graph, which has a dimension line "d", the "v" lines contain coordinates.
    is_ignored = np.isin(kinds, [*"cCxXdDvV"] if np.isin(kinds, [*"dD"]).any() else [*"cCxX"])
    is_weight = np.isin(kinds, [*"nNvV"]) & (body.widths == 3) & ~is_ignored
    body.reject_rows(
        ~(is_edge | is_weight | is_ignored), "expected 'e FROM TO' or 'n VERTEX WEIGHT'"
    )
    edge_rows, column, weights = body[is_edge], 1 - has_no_prefix[is_edge], np.ones(count)
    edges = np.column_stack([_parse_vertices(edge_rows, column + end, count) for end in (0, 1)])
    weights[_parse_vertices(body[is_weight], 1, count)] = (
        body[is_weight].get_column(2).parse_nonnegative_numbers("the weight")
    )
    graph = Graph(range(1, count + 1), edges, weights)
    # Published files list an edge once or twice, and count it once or twice.
    arcs = len(graph.neighbours)
    _validate_edge_count(path, header_line, header[3], len(edges), arcs // 2, arcs)
    has_arcs = bool(np.isin(kinds[is_edge], [*"aA"]).any())
    return EdgeList(graph, edges, lambda: edge_rows.get_column(3), is_directed=has_arcs)


def _parse_metis(rows: TokenRows) -> EdgeList:
    path, (header_line, header), body = rows.path, rows.get_row(0), rows[1:]
    format_flags = header[2].zfill(3) if len(header) > 2 else "000"
    if not 2 <= len(header) <= 4 or not re.fullmatch("[01]{3}", format_flags):
        raise build_line_error(
            path, header_line, "expected METIS's header 'VERTICES EDGES [FORMAT]'"
        )
    count = parse_integer(header[0], path, header_line, "the number of vertices", _VERTEX_COUNTS)
    if len(header) == 4 and header[3] not in ("0", "1"):
        raise build_line_error(path, header_line, "vertices have several weights; keep one")
    has_size, has_weight, has_edge_weights = map(int, format_flags)
    nonempty = body[body.widths > 0]
    # An empty line is an isolated vertex, unless there is a nonempty line for every vertex.
    body = nonempty if len(nonempty) == count else body
    if len(body) < count - 1 or body.widths[count:].any():
        message = f"declares {count} vertices but has {len(body)} lines; give each vertex one line"
        raise build_line_error(path, header_line, message)

    body, weights = body[:count], np.ones(count)
    if has_weight:
        weights[: len(body)] = body.get_column(has_size).parse_nonnegative_numbers("the weight")
    skipped, stride = has_size + has_weight, 1 + has_edge_weights
    degrees = np.maximum(body.widths - skipped + has_edge_weights, 0) // stride
    tails = np.repeat(np.arange(len(body)), degrees)
    columns = skipped + stride * (np.arange(len(tails)) - (degrees.cumsum() - degrees)[tails])
    arcs = np.column_stack([tails, _parse_vertices(body[tails], columns, count)])
    graph = Graph(range(1, count + 1), arcs, weights)
    if len(graph.neighbours) > len(arcs):
        raise build_line_error(
            path, header_line, "some edges are listed at one end only; list them at both"
        )
    _validate_edge_count(path, header_line, header[1], len(graph.neighbours) // 2, len(arcs) // 2)
    weighted_arcs = slice(None if has_edge_weights else 0)
    return EdgeList(
        graph, arcs, lambda: body[tails[weighted_arcs]].get_column(columns[weighted_arcs] + 1), None
    )


def _parse_matrix_market(preamble: TokenRows, rows: TokenRows) -> EdgeList:
    path = rows.path
    comments = list(map(preamble.get_row, np.flatnonzero(preamble.widths).tolist()))
    if comments and "array" in map(str.lower, comments[0][1]):
        raise build_line_error(
            path, comments[0][0], "a dense matrix; save it in the coordinate format"
        )
    # Some collections put the size line in a comment.
    header_candidates = [
        *((n, " ".join(words).lstrip("%").split()) for n, words in comments),
        rows.get_row(0),
    ]
    sizes = [
        (n, words) for n, words in header_candidates if len(words) == 3 and words[0] == words[1]
    ]
    if not sizes:
        raise build_line_error(
            path, rows.lines[0], "expected 'ROWS COLUMNS ENTRIES' of a square matrix"
        )
    header_line, header = sizes[-1]
    body = rows[rows.lines > header_line]
    count = parse_integer(header[0], path, header_line, "the number of vertices", _VERTEX_COUNTS)
    _validate_edge_count(path, header_line, header[2], len(body))
    body.reject_rows(body.widths < 2, "expected an entry's row and column")
    edges = np.column_stack([_parse_vertices(body, end, count) for end in (0, 1)])

    def get_weight_cells() -> Column:
        body.reject_rows(body.widths > 3, "a weight has two parts; write one number like -12.5")
        return body.get_column(2)

    banner = {word.lower() for _, words in comments[:1] for word in words}
    is_directed = not banner.isdisjoint(("general", "skew-symmetric"))
    return EdgeList(Graph(range(1, count + 1), edges), edges, get_weight_cells, is_directed)
