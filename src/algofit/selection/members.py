"""Portfolio members, feature functions, and their serialization.

A stored portfolio has only the names of user code, which runs once the user supplies it again.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from algofit.core.errors import InputError
from algofit.core.family import Family, UsersCode
from algofit.core.instances import hash_bytes
from algofit.core.outcome import Outcome
from algofit.core.redaction import redact_command
from algofit.core.registry import get_family_options, make_family
from algofit.core.space import Configuration, Parameter, Space
from algofit.core.terms import Term
from algofit.networks.selector import encode_text
from algofit.runs.capabilities import get_capabilities
from algofit.runs.user_code import UserFunction, load_user_function
from algofit.runs.user_code.hashes import compute_source_digest
from algofit.storage.arrays import get_family_arrays, restore_family_arrays


@dataclass(frozen=True)
class Member:
    """One algorithm of a portfolio: a family with the configuration `setting`."""

    name: str
    family: Family
    setting: Configuration
    is_runnable: bool = True

    @property
    def _user_code(self) -> UsersCode | None:
        return get_capabilities(self.family).user_code

    @property
    def code(self) -> str:
        """The name of the user code that the member runs, or an empty string."""
        return self._user_code.code if self._user_code else ""

    def compute_identity(self) -> object:
        """Return the JSON data that distinguishes this member in a job key."""
        version = self._user_code.version() if self._user_code else ""
        weights = hash_bytes(
            *(array.tobytes() for array in get_family_arrays(self.family).values())
        )
        return [
            self.name,
            self.family.name,
            get_family_options(self.family),
            self.setting,
            version,
            weights,
        ]

    def with_codes(self, named: Mapping[str, object]) -> Self:
        """Return a runnable copy if `named` has the member's user code, and otherwise `self`."""
        if not (self._user_code and self.code in named):
            return self
        return replace(self, family=self._user_code.with_code(named[self.code]), is_runnable=True)

    def run(self, data: Any, seed: int, time_limit_s: float) -> Outcome:
        """Run the member on `data`. If the family reports no time, record the thread's CPU time."""
        start = time.thread_time()
        outcome = self.family.run(data, self.setting, seed, time_limit_s)
        return outcome if outcome.seconds else replace(outcome, seconds=time.thread_time() - start)


@dataclass(frozen=True)
class FeatureFunction:
    """A user function that computes instance features, and its name `code`."""

    code: str
    function: Callable[[Any], Any] | None = None

    @classmethod
    def from_code(cls, code: object) -> FeatureFunction:
        """Return the feature function for `code`, a callable or ``FILE.py:FUNCTION``."""
        if callable(code):
            return cls(cls.format_name(code), UserFunction(code))
        return cls(str(code), load_user_function(str(code)))

    @staticmethod
    def format_name(code: object) -> str:
        """Return the name under which `code` is stored, with any command-line secrets redacted."""
        return redact_command(str(getattr(code, "code", None) or getattr(code, "__name__", code)))

    @property
    def is_runnable(self) -> bool:
        """Whether the function is loaded, and not only its name."""
        return self.function is not None

    def compute_version(self) -> str:
        """Return a hash of the function's source, or an empty string if it is not loaded."""
        return compute_source_digest(self.function) if self.function else ""

    def compute_features(self, data: Any) -> Iterator[tuple[str, dict[str, float]]]:
        """Yield the features of `data` as one group. An integer program is passed as its path."""
        assert self.function
        result = self.function(getattr(data, "path", data))
        pairs = result.items() if hasattr(result, "items") else enumerate(np.ravel(result))
        try:
            values = {str(n): math.nan if value is None else float(value) for n, value in pairs}
        except TypeError, ValueError:
            raise InputError(f"{self.code} returns {result!r:.60}; return numbers") from None
        yield (
            "own",
            {name: value if math.isfinite(value) else math.nan for name, value in values.items()},
        )


def map_stored_names(codes: Sequence[object], stored: Sequence[str]) -> dict[str, object]:
    """Return `codes` keyed by their names in `stored`. A file's directory may have changed."""
    by_file_name = {
        PurePath(name).name: name for name in stored if ".py:" in name and " " not in name
    }
    names = map(FeatureFunction.format_name, codes)
    stored_names = (
        name if name in stored else by_file_name.get(PurePath(name).name, name) for name in names
    )
    return dict(zip(stored_names, codes, strict=True))


class _MemberRecord(BaseModel):
    name: str
    family: str
    options: dict[str, Any]
    setting: Configuration
    parameters: list[Parameter]
    forbidden: list[Term]


class _PortfolioManifest(BaseModel):
    members: list[_MemberRecord]
    features: str | None


def pack_members(
    members: Sequence[Member], feature_function: FeatureFunction | None
) -> dict[str, NDArray[Any]]:
    """Return `members`, their learned arrays and the name of `feature_function` as named arrays."""
    stored, arrays = [], dict[str, NDArray[Any]]()
    for number, member in enumerate(members):
        family = member.family
        space = family.space if member.code else Space()
        family_fields: dict[str, Any] = {
            "family": family.name,
            "options": get_family_options(family),
        }
        stored.append(
            _MemberRecord(
                name=member.name,
                setting=member.setting,
                parameters=[*space],
                forbidden=[*space.forbidden],
                **family_fields,
            )
        )
        arrays |= {f"{number}/{key}": array for key, array in get_family_arrays(family).items()}
    manifest = _PortfolioManifest(
        members=stored, features=feature_function.code if feature_function else None
    )
    return arrays | {"roster": encode_text(manifest.model_dump_json())}


def unpack_members(
    arrays: Mapping[str, NDArray[Any]],
) -> tuple[list[Member], FeatureFunction | None]:
    """Invert :func:`pack_members`."""
    manifest, members = _PortfolioManifest.model_validate_json(arrays["roster"].tobytes()), []
    for number, stored in enumerate(manifest.members):
        family = make_family(stored.family, stored.options)
        if user_code := get_capabilities(family).user_code:
            family = user_code.with_space(Space(*stored.parameters, forbidden=stored.forbidden))
        member_keys = (key for key in arrays if key.startswith(f"{number}/"))
        if learned := {key.partition("/")[2]: arrays[key] for key in member_keys}:
            family = restore_family_arrays(family, learned)
        members.append(Member(stored.name, family, stored.setting, user_code is None))
    return members, FeatureFunction(manifest.features) if manifest.features else None
