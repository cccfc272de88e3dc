"""Valuation tables: bids in auctions, values for items, and values for numbers of units."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix, read_text
from algofit.core.instances import Instance, hash_bytes, make_repeats_distinct
from algofit.core.problem import Generator
from algofit.readers.names import normalize_name, require_consistent_names
from algofit.readers.numbers import build_line_error, validate_nonnegative_array
from algofit.readers.tables import Table, find_header, read_table

MAX_AMOUNT = 1e15
"""The maximum bid, value or price."""

_NO_COLUMN = "none"
_AMOUNT = itemgetter(1)
_COLUMN_ALIASES = {
    "auction": ("auction", "auction id"),
    "bidder": ("bidder", "bidder id"),
    "bid": ("bid", "bid amount", "amount"),
    "buyer": ("buyer", "buyer id", "customer", "customer id", "bidder"),
    "item": ("item", "product"),
    "units": ("units", "quantity"),
    "value": ("value", "valuation", "willingness to pay", "wtp", "bid"),
}


class Valuations(NamedTuple):
    """The amounts of one auction or buyer in decreasing order, and each one's label."""

    labels: tuple[Any, ...]
    amounts: tuple[float, ...]


@dataclass(frozen=True)
class ValuationProblem:
    """A table in which each row has an owner, a label and an amount. Each owner is an instance.

    The owner is an auction or buyer; the label is a bidder, item or unit count. If an owner has
    several rows with one label, the maximum amount is used.

    Attributes
    ----------
    columns
        The owner, label and amount roles, in order, each with the user's column name, if any.
        The name ``none`` states that the table has no column for an optional role.
    highest
        An upper bound on an instance's maximum amount or, if `is_additive`, on their sum.
    """

    columns: Mapping[str, str | None]
    generators: Mapping[str, Generator] = field(default_factory=dict)
    highest: float | None = None
    is_additive: bool = False

    repeats_are_draws: ClassVar = True

    @property
    def formats(self) -> str:
        """A description of the expected columns."""
        return "CSV tables of {}, {} and {}".format(*self.columns)

    def recognises(self, path: Path) -> bool:
        return get_format_suffix(path) in (".csv", ".tsv", ".txt")

    def read(self, path: Path) -> list[Instance]:
        owner, label, amount_role = self.columns
        table = self._read_table(path)
        blanks = [""] * len(table.lines)
        owners = table.get_names(owner) if owner in table.cells else blanks
        labels: list[Any] = blanks
        if label in table.cells:
            labels = (
                table.parse_nonnegative_column(label).tolist()
                if label == "units"
                else table.get_names(label)
            )
        for role, column in ((owner, owners), (label, labels)):
            if role in self._required_roles | ({"item"} & table.cells.keys()) and not all(column):
                line = table.lines[[*map(bool, column)].index(False)]
                raise build_line_error(
                    path, line, f"the {role} is empty or 0; give one in every row"
                )

        # An unnamed row is keyed by its line number, which cannot collide with a name.
        offers_by_owner: dict[str | int, dict[Any, float]] = {}
        rows = zip(
            table.lines,
            owners,
            labels,
            table.parse_nonnegative_column(amount_role, is_price=True).tolist(),
            strict=True,
        )
        for line, name, row_label, amount in rows:
            offers = offers_by_owner.setdefault(name or line, {})
            row_label = line if label == "bidder" and not row_label else row_label
            if amount > offers.get(row_label, -1):
                offers[row_label] = amount
        file = str(path)
        return make_repeats_distinct(
            self._build_instance(offers, f"{file}#line {name}")
            if isinstance(name, int)
            else self._build_instance(offers, f"{file}#{name}", name)
            for name, offers in offers_by_owner.items()
        )

    def adopt(self, data: Any, name: str) -> Instance:
        _, label, amount_role = self.columns
        values = validate_nonnegative_array(
            list(data.values()) if isinstance(data, Mapping) else data, f"{name}'s {amount_role}s"
        )
        labels = list(data) if isinstance(data, Mapping) else list(range(1, len(values) + 1))
        if label == "units":
            labels = validate_nonnegative_array(labels, f"{name}'s units").tolist()
        else:
            labels = [""] if label == "item" and np.isscalar(data) else list(map(str, labels))
            require_consistent_names(map(str, labels), label, name)
        if not labels or 0 in labels:
            raise InputError(f"{name} is empty or has 0 units; give it a {amount_role}")
        return self._build_instance(dict(zip(labels, values.tolist(), strict=True)), name)

    def check(self, data: Valuations, solution: Mapping[str, Any]) -> float:
        total_value = sum(data.amounts[data.labels.index(label)] for label in solution["sold"])
        if solution["revenue"] > total_value * (1 + 1e-12):
            raise ValueError("the revenue exceeds the buyer's value for what was sold")
        return float(solution["revenue"])

    @property
    def _required_roles(self) -> set[str]:
        owner, label, amount_role = self.columns
        return {amount_role} | ({owner, label} - {"bidder"} if label != "item" else set())

    def _read_table(self, path: Path) -> Table:
        lines = read_text(path).splitlines(keepends=True)
        columns = {
            role: name
            for role, name in self.columns.items()
            if name != _NO_COLUMN or role in self._required_roles
        }
        roles = {role: (name,) if name else _COLUMN_ALIASES[role] for role, name in columns.items()}
        required = {r: roles[r] for r, name in columns.items() if name or r in self._required_roles}
        if header := find_header(lines, required):
            table = read_table(path, lines, header, roles)
            for role in roles:
                if role not in table.cells and (candidates := self._find_candidates(table, role)):
                    cause = (
                        f"no column is named {role}, but {' or '.join(candidates[:5])} may be it"
                    )
                    hint = f"name the column with `{role}`, or give `{role}={_NO_COLUMN}`"
                    raise build_line_error(path, header[0], f"{cause}; {hint}")
            return table
        role = next(
            (r for r in required if not find_header(lines, {r: required[r]})), [*required][-1]
        )
        raise InputError(
            f"{path}: no column of its header is named {required[role][0]}",
            f"name one with `{role}`",
        )

    def _find_candidates(self, table: Table, role: str) -> list[str]:
        """Return the quoted names of unused columns that would change the result as `role`."""
        owners = table.cells.get(next(iter(self.columns)), [])
        has_repeated_owner = len(set(owners)) < len(owners)
        candidates = []
        for name, cells in table.unused.items():
            scopes = owners if role == "bidder" else [""] * len(cells)
            keys = [
                (scope, normalize_name(cell))
                for scope, cell in zip(scopes, cells, strict=True)
                if cell
            ]
            distinct_count = len(set(keys))
            has_repeats = distinct_count < len(keys)
            if role == "item":
                changes_result = distinct_count > 1 and (has_repeats or has_repeated_owner)
            else:
                changes_result = has_repeats
            if changes_result:
                candidates.append(repr(name))
        return candidates

    def _build_instance(self, offers: dict[Any, float], name: str, owner: str = "") -> Instance:
        ranked = sorted(offers.items(), key=_AMOUNT, reverse=True)
        pairs = [("" if type(label) is int else label, amount) for label, amount in ranked]
        data = Valuations(*zip(*pairs, strict=True))
        max_payment = sum(data.amounts) if self.is_additive else data.amounts[0]
        if max_payment > (self.highest or MAX_AMOUNT):
            hint = "raise `highest`" if self.highest else "use a larger currency unit"
            raise InputError(
                f"{name} could pay {max_payment:g}, over {self.highest or MAX_AMOUNT:g}; {hint}"
            )
        key = hash_bytes(repr((owner, sorted(pairs))).encode())
        return Instance(name, data, key, key)
