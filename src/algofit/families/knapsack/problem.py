"""The knapsack problem: reading, generating and validating instances."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix
from algofit.core.instances import Instance
from algofit.core.problem import Generator
from algofit.families.knapsack.instance import Knapsack
from algofit.families.knapsack.readers import MAX_ITEMS, read_knapsacks


def generate_items(size: int, rng: np.random.Generator) -> tuple[Any, Any, int]:
    """Return `size` values correlated with the sizes, the sizes, and a capacity of 10% of them."""
    sizes = rng.integers(1000, 100_001, size)
    values = np.rint(sizes * rng.uniform(0.9, 1.1, size)).astype(int)
    return values, sizes, int(max(sizes.sum() // 10, sizes.max()))


def generate_knapsack(size: int, rng: np.random.Generator) -> str:
    """Return a CSV table of random items."""
    values, sizes, capacity = generate_items(size, rng)
    rows = (f"{v},{s},{capacity}" for v, s in zip(values.tolist(), sizes.tolist(), strict=True))
    return "\n".join(["value,size,capacity", *rows, ""])


class KnapsackProblem:
    """Choose items of maximum total value within the capacity."""

    formats = "Pisinger, kplib or CSV files"
    generators: ClassVar[Mapping[str, Generator]] = {
        "knapsack": Generator(generate_knapsack, ".csv", 50, "items", range(1, MAX_ITEMS + 1))
    }

    def recognises(self, path: Path) -> bool:
        return get_format_suffix(path) in ("", ".csv", ".tsv", ".txt", ".kp", ".dat", ".in")

    def read(self, path: Path) -> list[Instance]:
        knapsacks = read_knapsacks(path).items()
        return [
            self.adopt(data, f"{path}#{name}" if name else str(path)) for name, data in knapsacks
        ]

    def adopt(self, data: Any, name: str) -> Instance:
        if not isinstance(data, Knapsack):
            kind = type(data).__name__
            raise InputError(f"{name} is a {kind}; pass a path or an algofit.Knapsack")
        return Instance(name, data, data.digest)

    def check(self, data: Knapsack, solution: list[int | str]) -> float:
        position = {name: index for index, name in enumerate(data.ids)}
        chosen = [position[name] for name in solution]
        if len(set(chosen)) < len(chosen) or data.sizes.units[chosen].sum() > data.room:
            raise ValueError("the solution repeats an item or exceeds the capacity")
        return float(data.values.units[chosen].sum() / data.values.scale)
