"""The tokens of a file in one flat array, for vectorized parsing of columns."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.readers.numbers import (
    Row,
    build_line_error,
    is_comment,
    parse_integer,
    parse_nonnegative_number,
    validate_nonnegative_array,
)

type Ints = NDArray[np.int64]
type Flags = NDArray[np.bool_]


class Column(NamedTuple):
    """A column of `tokens` from the file at `path`, with the line number of each token."""

    path: Path
    lines: Ints
    tokens: list[str]

    def parse_integers(self, label: str, allowed: range) -> Ints:
        """Parse the tokens as integers in `allowed`. `label` names the value in an error."""
        with suppress(ValueError, OverflowError):
            numbers = np.fromiter(map(int, self.tokens), np.int64, len(self.tokens))
            is_in_range = (numbers >= allowed.start) & (numbers < allowed.stop)
            if is_in_range.all() and "_" not in "".join(self.tokens):
                return numbers
        return np.array(
            [
                parse_integer(token, self.path, line, label, allowed)
                for line, token in self._lines_and_tokens
            ]
        )

    def parse_nonnegative_numbers(self, label: str) -> NDArray[np.float64]:
        """Parse the tokens as finite non-negative numbers. `label` names the value in an error."""
        with suppress(ValueError):
            return validate_nonnegative_array(self.tokens, label)
        return np.array(
            [
                parse_nonnegative_number(token, self.path, line, label)
                for line, token in self._lines_and_tokens
            ]
        )

    @property
    def _lines_and_tokens(self) -> Iterable[tuple[int, str]]:
        return zip(self.lines.tolist(), self.tokens, strict=True)


@dataclass(frozen=True)
class TokenRows:
    """Tokenized lines of a file. Row k is ``tokens[starts[k] : starts[k] + widths[k]]``."""

    path: Path
    lines: Ints
    starts: Ints
    widths: Ints
    tokens: NDArray[Any]

    @classmethod
    def from_lines(
        cls, path: Path, texts: Iterable[str], split: Callable[[str], list[str]]
    ) -> TokenRows:
        """Tokenize `texts`, all lines of the file at `path`, with the function `split`."""
        tokens: list[str] = []
        bounds = [0]
        for line_tokens in map(split, texts):
            tokens += line_tokens
            bounds.append(len(tokens))
        tokens.append("")  # sentinel that get_tokens returns for a missing column
        starts, flat = np.array(bounds), np.fromiter(tokens, object, len(tokens))
        return cls(path, np.arange(1, len(starts)), starts[:-1], np.diff(starts), flat)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, selection: slice | NDArray[Any]) -> TokenRows:
        lines = self.lines[selection]
        starts = self.starts[selection]
        widths = self.widths[selection]
        return TokenRows(self.path, lines, starts, widths, self.tokens)

    def get_row(self, index: int) -> Row:
        """Return the line number and the tokens of row `index`."""
        start = self.starts[index]
        return int(self.lines[index]), self.tokens[start : start + self.widths[index]].tolist()

    def get_tokens(self, column: int | Ints) -> NDArray[Any]:
        """Return each row's token in `column`, or an empty string if the row is too short.

        `column` is one index for all rows, or an array with one index per row.
        """
        return self.tokens[np.where(column < self.widths, self.starts + column, -1)]

    def get_column(self, column: int | Ints) -> Column:
        """Return the result of :meth:`get_tokens` together with the line numbers."""
        return Column(self.path, self.lines, self.get_tokens(column).tolist())

    def mark_comments(self) -> Flags:
        """Return the mask of the comment rows."""
        first_tokens = self.get_tokens(0)
        is_comment_row = np.isin(first_tokens.astype("U1"), ("#", "%"))
        is_comment_row[is_comment_row] = list(map(is_comment, first_tokens[is_comment_row]))
        return is_comment_row

    def reject_rows(self, is_invalid: Flags, message: str) -> None:
        """Raise :class:`InputError` with `message` for the first row marked in `is_invalid`."""
        if is_invalid.any():
            raise build_line_error(self.path, int(self.lines[is_invalid.argmax()]), message)


def encode_tokens(tokens: list[str]) -> tuple[list[str], Ints]:
    """Return the distinct `tokens` in order of first occurrence, and each token's index in them."""
    first_index_by_token: dict[str, int] = {}
    first_indices = np.fromiter(
        map(first_index_by_token.setdefault, tokens, range(len(tokens)), strict=True),
        np.int64,
        len(tokens),
    )
    return list(first_index_by_token), (np.cumsum(first_indices == np.arange(len(tokens))) - 1)[
        first_indices
    ]
