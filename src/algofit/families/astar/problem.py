"""Queries for a shortest path on Moving AI's grid maps (Sturtevant 2012)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.files import get_base_name, get_format_suffix, read_text
from algofit.core.instances import Instance, hash_bytes
from algofit.core.problem import Generator
from algofit.readers.numbers import build_line_error, is_comment, parse_integer

_SIDES = range(1, 10_001)
_OPEN, _BLOCKED = ".GS", "@OTW"
_DEFAULT_QUERY_COUNT = 100  # for a map without a scenario

type Cell = tuple[int, int]


@dataclass(frozen=True, eq=False)
class GridMap:
    """A grid map. ``regions[y + 1, x + 1]`` is a cell's connected component, or 0 if blocked."""

    regions: NDArray[np.int32]
    open_cell_count: int
    digest: str

    def get_region(self, cell: Cell) -> int:
        """Return the connected component of `cell`, or 0 if it is blocked."""
        return int(self.regions[cell[1] + 1, cell[0] + 1])


@dataclass(frozen=True)
class Query:
    """A start cell and a goal cell on `grid`, each as (x, y)."""

    grid: GridMap
    start: Cell
    goal: Cell


def generate_map(size: int, rng: np.random.Generator) -> str:
    """Return a random `size` x `size` map in which a quarter of the cells are blocked."""
    rows = map("".join, np.where(rng.random((size, size)) < 0.25, "@", "."))
    return "\n".join(["type octile", f"height {size}", f"width {size}", "map", *rows, ""])


class GridPathProblem:
    """Find a path from start to goal in straight and diagonal steps, without cutting corners."""

    formats = "Moving AI maps and scenarios"
    generators: ClassVar[Mapping[str, Generator]] = {
        "map": Generator(generate_map, ".map", 40, "cells a side", range(4, _SIDES.stop))
    }

    def recognises(self, path: Path) -> bool:
        return get_format_suffix(path) in (".map", ".scen")

    def read(self, path: Path) -> list[Instance]:
        if get_format_suffix(path) == ".scen":
            return _read_scenario(path)
        if scenario := _find_file(path.parent, f"{get_base_name(path)}.map.scen"):
            return _read_scenario(scenario)
        grid = _read_map(path)
        largest = np.argwhere(grid.regions == np.bincount(grid.regions.ravel())[1:].argmax() + 1)
        ends = (
            np.random.default_rng(int(grid.digest, 16)).choice(largest, (_DEFAULT_QUERY_COUNT, 2))
            - 1
        )
        queries = (Query(grid, (a[1], a[0]), (b[1], b[0])) for a, b in ends.tolist())
        return [self.adopt(query, f"{path}#{k}") for k, query in enumerate(queries, 1)]

    def adopt(self, data: Any, name: str) -> Instance:
        if not isinstance(data, Query):
            raise InputError(f"{name} is a {type(data).__name__}; pass the path of a map")
        return Instance(
            name, data, hash_bytes(f"{data.grid.digest}{data.start}{data.goal}".encode())
        )

    def check(self, data: Query, solution: list[list[int]]) -> float:
        steps = list(pairwise(solution))
        for (x, y), (u, v) in steps:
            corners = map(data.grid.get_region, [(x, y), (x, v), (u, y), (u, v)])
            if max(abs(x - u), abs(y - v)) != 1 or not all(corners):
                raise ValueError(f"the step from {x, y} to {u, v} is not allowed")
        if (tuple(solution[0]), tuple(solution[-1])) != (data.start, data.goal):
            raise ValueError("the path does not join the start and the goal")
        return sum(math.dist(*step) for step in steps)


def _find_file(directory: Path, name: str) -> Path | None:
    paths = (
        directory / (name + compression_suffix)
        for compression_suffix in ("", ".gz", ".bz2", ".xz", ".zst")
    )
    return next((path for path in paths if path.is_file()), None)


def _read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the line number and text of each line of `path` that is not blank or a comment."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), 1)
    return [(line_number, line) for line_number, line in lines if line and not is_comment(line)]


def _read_map(path: Path) -> GridMap:
    from scipy.ndimage import label

    lines = _read_lines(path)
    start = next((k for k, (_, line) in enumerate(lines[:20]) if line.lower() == "map"), 0)
    header = {line.split()[0].lower(): (n, line.split()[-1]) for n, line in lines[:start]}
    if not {"height", "width"} <= header.keys():
        raise InputError(f"{path}: not a map; start it with the lines height N, width N and map")
    height, width = (
        parse_integer(header[side][1], path, header[side][0], f"the {side}", _SIDES)
        for side in ("height", "width")
    )
    if len(rows := lines[start + 1 :]) != height:
        raise build_line_error(
            path, header["height"][0], f"declares {height} rows but has {len(rows)}; repair it"
        )
    for line_number, row in rows:
        if len(row) != width or not row.isascii() or row.upper().strip(_OPEN + _BLOCKED):
            raise build_line_error(
                path, line_number, f"expected {width} of the characters {_OPEN}{_BLOCKED}"
            )
    text = "".join(row for _, row in rows).upper().encode()
    is_open = np.isin(np.frombuffer(text, np.uint8), list(_OPEN.encode())).reshape(height, width)
    if not is_open.any():
        raise InputError(f"{path}: every cell is blocked; remove it")
    regions = label(np.pad(is_open, 1))[0]
    return GridMap(regions, int(is_open.sum()), hash_bytes(str(width).encode(), is_open.tobytes()))


def _read_scenario(path: Path) -> list[Instance]:
    grids: dict[str, GridMap] = {}
    instances = []
    for line_number, line in _read_lines(path):
        tokens = line.split()
        if tokens[0].lower() == "version":
            continue
        if len(tokens) < 9:
            raise build_line_error(
                path, line_number, "expected a bucket, a map, its size, two cells and a length"
            )
        if (name := " ".join(tokens[1:-7]).replace("\\", "/")) not in grids:
            candidates = (
                _find_file(path.parent, n) for n in (Path(name).name, name, get_base_name(path))
            )
            if not (map_path := next(filter(None, candidates), None)):
                raise build_line_error(
                    path, line_number, f"{name} is missing; put it beside the scenario"
                )
            grids[name] = _read_map(map_path)
        grid = grids[name]
        height, width = (side - 2 for side in grid.regions.shape)
        if tokens[-7:-5] != [str(width), str(height)]:
            raise build_line_error(
                path, line_number, f"its map is {width} by {height}; give the right map"
            )
        x, y, u, v = (
            parse_integer(token, path, line_number, "a coordinate", range(side))
            for token, side in zip(tokens[-5:-1], (width, height) * 2, strict=True)
        )
        if not 0 < grid.get_region((x, y)) == grid.get_region((u, v)):
            raise build_line_error(
                path, line_number, "no path joins the start and the goal; remove the line"
            )
        instances.append(
            GridPathProblem().adopt(Query(grid, (x, y), (u, v)), f"{path}#{line_number}")
        )
    if not instances:
        raise InputError(f"{path}: has no queries, so it may be truncated; repair or remove it")
    return instances
