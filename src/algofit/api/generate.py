"""``algofit.generate``, and the registry of instance generators."""

import os
import zlib
from pathlib import Path

import numpy as np

from algofit.core.errors import InputError, make_unknown_name_error, validate_integer
from algofit.core.problem import Generator
from algofit.core.registry import list_family_names, make_family


def collect_generators() -> dict[str, Generator]:
    """Return the generators of all installed families' problems, by kind."""
    problems = (make_family(name).problem for name in list_family_names())
    return {kind: source for problem in problems for kind, source in problem.generators.items()}


def generate(
    kind: str,
    folder: str | os.PathLike[str],
    *,
    count: int = 100,
    size: int | None = None,
    seed: int = 0,
) -> list[Path]:
    """Write `count` random instances to the directory `folder`, and return their paths.

    An instance depends only on `kind`, `size`, `seed` and its index, which form its file name.
    An existing file with different content is never overwritten.

    Parameters
    ----------
    kind
        A generator from ``algofit list``, which also shows the unit of `size`.
    """
    generators_by_kind = collect_generators()
    if kind not in generators_by_kind:
        raise make_unknown_name_error("kind", kind, generators_by_kind)
    generator = generators_by_kind[kind]
    size = generator.size if size is None else size
    if size not in generator.sizes:
        sizes = f"{generator.sizes[0]:,} to {generator.sizes[-1]:,} {generator.counts}"
        raise InputError(f"`size={size}` is not allowed for {kind}", f"use {sizes}")
    seed = validate_integer(0, seed, "seed")

    paths = []
    for index in range(validate_integer(1, count, "count")):
        path = Path(folder) / f"{kind}-{size}-s{seed}-{index:04}{generator.suffix}"
        rng = np.random.default_rng([zlib.crc32(kind.encode()), size, seed, index])
        content = generator.write(size, rng).encode()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists() and not content.startswith(path.read_bytes()):
                raise InputError(f"{path}: exists with other content; use another directory")
            path.write_bytes(content)
        except OSError as error:
            raise InputError(
                f"{path}: cannot be written ({error.strerror}); use another directory"
            ) from None
        paths.append(path)
    return paths
