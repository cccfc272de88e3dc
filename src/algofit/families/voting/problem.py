"""Elections from PrefLib's ordinal preference files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix, read_text
from algofit.core.instances import Instance, hash_bytes
from algofit.core.problem import Generator
from algofit.readers.numbers import build_line_error, parse_integer

MAX_CANDIDATES, MAX_VOTERS = 300, 10**8

_MAX_CELLS = 20_000_000  # lines of ballots times candidates
_ORDER = r"(?:\d{1,18}|\{\d{1,18}(?:,\d{1,18})*\})"


class Election(NamedTuple):
    """An election. `rank_counts[c, r]` is the number of voters who give candidate c rank r."""

    candidates: tuple[int, ...]
    rank_counts: NDArray[np.float64]
    is_true_winner: NDArray[np.bool_]


class _Ballots(NamedTuple):
    """Each distinct ballot's voter count, and each candidate's half-open range of tied ranks."""

    counts: NDArray[np.int64]
    start_ranks: NDArray[np.int64]
    stop_ranks: NDArray[np.int64]


def generate_election(size: int, rng: np.random.Generator) -> str:
    """Return a PrefLib file of `size` Plackett-Luce ballots over four candidates."""
    orders = np.argsort(-rng.normal(0, 0.4, 4) + rng.gumbel(size=(size, 4)), axis=1) + 1
    rows = (
        f"{count}: {','.join(map(str, order))}"
        for order, count in zip(*np.unique(orders, axis=0, return_counts=True), strict=True)
    )
    return "\n".join(["# DATA TYPE: soc", "# NUMBER ALTERNATIVES: 4", *rows, ""])


@dataclass(frozen=True)
class ElectionProblem:
    """Elect the true winner: candidate `truth`, or the Copeland winner among a file's voters.

    With `voters`, a file's ballots are split at random into elections of that size.
    """

    voters: int | None = None
    truth: int | None = None

    formats: ClassVar = "PrefLib orders (soc, soi, toc, toi)"
    generators: ClassVar[Mapping[str, Generator]] = {
        "election": Generator(generate_election, ".soc", 25, "voters", range(1, 10**6))
    }

    def recognises(self, path: Path) -> bool:
        return get_format_suffix(path) in (".soc", ".soi", ".toc", ".toi")

    def read(self, path: Path) -> list[Instance]:
        candidates, ballots = _read_ballots(path)
        if self.truth is not None and self.truth not in candidates:
            raise InputError(f"{path}: has no alternative {self.truth}", "correct `truth`")
        is_true_winner = (
            _find_copeland_winners(ballots)
            if self.truth is None
            else np.equal(candidates, self.truth)
        )
        content = hash_bytes(*(part.tobytes() for part in ballots))
        if self.voters is None:
            return [
                Instance(
                    str(path), Election(candidates, _count_ranks(ballots), is_true_winner), content
                )
            ]
        if not 1 <= self.voters <= (voter_count := int(ballots.counts.sum())):
            raise InputError(
                f"{path}: has {voter_count:,} voters", "set `voters` between 1 and that number"
            )
        voters = np.repeat(np.arange(len(ballots.counts)), ballots.counts)
        np.random.default_rng(int(content, 16)).shuffle(voters)
        instances = []
        for number, ballot_indices in enumerate(
            voters[voter_count % self.voters :].reshape(-1, self.voters), 1
        ):
            rank_counts = _count_ranks(
                _Ballots(
                    np.ones_like(ballot_indices),
                    ballots.start_ranks[ballot_indices],
                    ballots.stop_ranks[ballot_indices],
                )
            )
            key = hash_bytes(f"{content} {self.voters} {number}".encode())
            instances.append(
                Instance(f"{path}#{number}", Election(candidates, rank_counts, is_true_winner), key)
            )
        return instances

    def adopt(self, data: Any, name: str) -> Instance:
        raise InputError(f"{name} is a {type(data).__name__}; pass the path of a PrefLib file")

    def check(self, data: Election, solution: list[int]) -> float:
        return float(np.mean([data.is_true_winner[data.candidates.index(c)] for c in solution]))


def _read_ballots(path: Path) -> tuple[tuple[int, ...], _Ballots]:
    orders: list[tuple[int, int, list[list[int]]]] = []
    header: dict[str, tuple[int, str]] = {}
    for line_number, text in enumerate(read_text(path).splitlines(), 1):
        if (line := text.strip()).startswith("#"):
            key, _, value = line[1:].partition(":")
            header[" ".join(key.upper().split())] = line_number, value.strip()
        elif line:
            count, _, order = re.sub(r"\s*([:,{}])\s*", r"\1", line).partition(":")
            if not re.fullmatch(f"{_ORDER}(?:,{_ORDER})*", order):
                raise build_line_error(
                    path, line_number, "not a ballot; write it like 12: 3,1,{2,4}"
                )
            tiers = [[*map(int, re.findall(r"\d+", tier))] for tier in re.findall(_ORDER, order)]
            orders.append(
                (
                    line_number,
                    parse_integer(count, path, line_number, "the count", range(MAX_VOTERS)),
                    tiers,
                )
            )
    counts = np.array([count for _, count, _ in orders], np.int64)
    if not 0 < counts.sum() <= MAX_VOTERS:
        raise InputError(f"{path}: has {counts.sum():,} voters; give 1 to {MAX_VOTERS:,}")
    if (entry := header.get("NUMBER VOTERS")) and entry[1] != str(counts.sum()):
        raise build_line_error(
            path, entry[0], f"declares {entry[1]} voters but has {counts.sum()}; repair it"
        )

    candidate_ids = {
        int(k.split()[-1]) for k in header if re.fullmatch(r"ALTERNATIVE NAME \d{1,18}", k)
    }
    candidate_ids = candidate_ids or {c for *_, tiers in orders for tier in tiers for c in tier}
    if entry := header.get("NUMBER ALTERNATIVES"):
        size = parse_integer(
            entry[1],
            path,
            entry[0],
            "the number of alternatives",
            range(len(candidate_ids), MAX_CANDIDATES + 1),
        )
        candidate_ids |= set(
            [c for c in range(1, size + 1) if c not in candidate_ids][: size - len(candidate_ids)]
        )
    candidates = tuple(sorted(candidate_ids))
    if len(candidates) > MAX_CANDIDATES:
        raise InputError(f"{path}: has over {MAX_CANDIDATES} alternatives; use smaller elections")
    if len(orders) * len(candidates) > _MAX_CELLS:
        limit = f"ballot lines times alternatives exceeds {_MAX_CELLS:,}"
        raise InputError(f"{path}: {limit}; merge equal ballots, or take a sample")
    index = {candidate: k for k, candidate in enumerate(candidates)}
    start_ranks, stop_ranks = np.zeros((2, len(orders), len(candidates)), np.int64)
    for row, (line_number, _, tiers) in enumerate(orders):
        ranked = [candidate for tier in tiers for candidate in tier]
        if len(set(ranked)) < len(ranked) or not index.keys() >= set(ranked):
            raise build_line_error(
                path, line_number, "an alternative is repeated or unknown; repair the ballot"
            )
        if len(ranked) < len(candidates) and get_format_suffix(path) in (".soc", ".toc"):
            raise build_line_error(
                path, line_number, "an alternative is missing; add it, or name the file .toi"
            )
        # Unranked candidates tie for the last ranks.
        start_ranks[row], stop_ranks[row] = len(ranked), len(candidates)
        rank = 0
        for tier in tiers:
            for candidate in tier:
                start_ranks[row, index[candidate]] = rank
                stop_ranks[row, index[candidate]] = rank + len(tier)
            rank += len(tier)
    # Merge and sort the ballots, so that line order affects neither hashes nor splits.
    spans, ballot_indices = np.unique(
        np.hstack([start_ranks, stop_ranks]), axis=0, return_inverse=True
    )
    merged = np.bincount(ballot_indices.ravel(), counts).astype(np.int64)
    return candidates, _Ballots(merged, *np.hsplit(spans, 2))


def _count_ranks(ballots: _Ballots) -> NDArray[np.float64]:
    """Return voter counts by candidate and rank. Tied candidates split their ranks equally."""
    size = ballots.start_ranks.shape[1]
    fractions = (ballots.counts[:, None] / (ballots.stop_ranks - ballots.start_ranks)).ravel()
    rows = (size + 1) * np.arange(size)
    starts, ends = (
        np.bincount((rows + a).ravel(), fractions, size * (size + 1)) for a in ballots[1:]
    )
    return np.asarray((starts - ends).reshape(size, -1).cumsum(axis=1)[:, :-1])


def _find_copeland_winners(ballots: _Ballots) -> NDArray[np.bool_]:
    """Return the mask of candidates with the most pairwise wins minus losses."""
    margins = [
        ballots.counts @ np.sign(ballots.start_ranks - ranks[:, None])
        for ranks in ballots.start_ranks.T
    ]
    wins = np.sign(margins).sum(axis=1)
    return np.asarray(wins == wins.max())
