"""Shared benchmark helpers: command-line flags, and a result cache for resuming."""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the flags of every benchmark."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="run a small smoke test")
    default = Path(__file__).parent / "results"
    parser.add_argument("--out", type=Path, default=default, help="the directory of cached results")
    return parser


def create_output_directory(arguments: argparse.Namespace, name: str) -> Path:
    """Create and return the results directory of the benchmark `name`."""
    directory = arguments.out / (f"{name}-quick" if arguments.quick else name)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def measure_cached(path: Path, measure: Callable[..., Any], *arguments: Any) -> Any:
    """Return ``measure(*arguments)``, cached as JSON in `path`."""
    if not path.exists():
        temporary_path = path.with_suffix(".partial")
        temporary_path.write_text(json.dumps(measure(*arguments), indent=1))
        temporary_path.replace(path)
    return json.loads(path.read_text())


def print_row(cells: Sequence[object], heading: bool = False) -> None:
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if heading:
        print("|---" * len(cells) + "|")
