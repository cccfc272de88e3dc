"""The parameter types.

Each type parses, samples, encodes, clips and describes its own values, with the members that
``Choice`` documents. A new type is one more class here, added to the union ``Parameter``.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar, Self

from algofit.core.errors import InputError
from algofit.core.terms import Term, are_equivalent
from algofit.core.values import Value, get_object_label, get_value_key, unwrap_numpy_scalar

ActivationCondition = Term | Mapping[str, tuple[Value, ...]]
"""The condition under which a parameter is active.

A ``Term`` determines whether the parameter is passed to the algorithm at all. A mapping lists, for
each parent parameter, the values under which the parameter has an effect.
"""

# A linear range gets an asinh encoding if its width exceeds this multiple of `default - low`.
_WIDE_RANGE_FACTOR = 30
_MIN_INTEGER_DISTANCE = 4  # the minimum of `default - low` in that test, for an integer parameter


@dataclass(frozen=True)
class Choice:
    """A categorical parameter, whose first value is the default.

    Attributes
    ----------
    about
        A description of what the parameter controls, for summaries.
    when
        The condition under which the parameter is active.
    switch
        The command-line prefix of its value, if the space file defines one.
    is_numeric
        Whether its coordinates are continuous in [0, 1]. Otherwise they are unordered indices.
    within
        Bounds that depend on other parameters, if any.
    """

    name: str
    values: tuple[Value, ...]
    about: str = ""
    when: ActivationCondition = field(default_factory=dict)
    switch: str | None = None

    is_numeric: ClassVar[bool] = False
    within: ClassVar[None] = None

    @property
    def choices(self) -> tuple[Value, ...]:
        """The values of a categorical parameter; empty for a numeric one."""
        return self.values

    @property
    def extremes(self) -> tuple[Value, ...]:
        """The values at which a monotone function of the parameter may have an extremum."""
        return self.values

    @property
    def is_constant(self) -> bool:
        """Whether the default is its only value."""
        return len(self.values) == 1

    @property
    def default(self) -> Value:
        """The baseline's value."""
        return self.values[0]

    def parse_value(self, value: Any) -> Value:
        """Return the choice that matches the user's `value` or text, preferring the same type."""
        key, label = get_value_key(value), str(get_object_label(value))
        text = label if key is None else str(value)
        matchers: list[Callable[[Value], bool]] = [
            lambda choice: get_value_key(choice) == key,
            lambda choice: str(choice) in (text, label),
            lambda choice: key is not None and are_equivalent(unwrap_numpy_scalar(value), choice),
            lambda choice: "".join(str(choice).lower().split()) == "".join(text.lower().split()),
        ]
        for matches in matchers:
            for choice in filter(matches, self.values):
                return choice
        hint = f"use one of {self.describe_values()}"
        raise InputError(f"{self.name}={text} is not allowed", hint)

    def with_default(self, value: Value) -> Self:
        """Return a copy whose default is `value`, which is added to the choices if it is new."""
        return replace(self, values=(value, *(other for other in self.values if other != value)))

    def with_choices(self, choices: tuple[Value, ...]) -> Self:
        """Return a categorical parameter with other `choices`, and any other one unchanged."""
        return replace(self, values=choices)

    def list_values(self, max_span: int) -> list[Value]:
        """Return all values, the default first; [] for reals or a range wider than `max_span`."""
        return list(self.values)

    def get_domain(self) -> object:
        """Return a key that is equal for parameters with the same domain, ignoring the default."""
        return frozenset(self.values), self.when, self.switch

    def describe_values(self, format_value: Callable[[Value], str] = str) -> str:
        """Return the allowed values as text, with `format_value` applied to each choice."""
        return ", ".join(map(format_value, self.values))

    def sample_coordinate(self, uniform: float) -> float:
        """Return a uniformly distributed coordinate, given a `uniform` draw from [0, 1)."""
        return math.floor(uniform * len(self.values))

    def encode_value(self, value: Value) -> float:
        """Return the coordinate of `value` for the surrogate model: here, its index."""
        return self.values.index(value)

    def decode_coordinate(self, coordinate: float) -> Value:
        """Return the value at `coordinate`."""
        return self.values[int(coordinate)]

    def clip_value(self, value: Value, configuration: Mapping[str, Value]) -> Value:
        """Return the allowed value nearest to `value`, given the rest of `configuration`."""
        return value


@dataclass(frozen=True)
class Real:
    """A parameter in the closed interval from ``low`` to ``high``. See :class:`Choice`.

    Attributes
    ----------
    log
        Whether it is searched on a log scale.
    decimals
        The maximum number of decimal places of a searched value; 0 for an integer parameter.
    within
        Bounds that depend on other parameters, inside the fixed ones.
    """

    name: str
    low: float
    high: float
    default: int | float
    about: str = ""
    when: ActivationCondition = field(default_factory=dict)
    switch: str | None = None
    log: bool = False
    decimals: int | None = None
    within: tuple[Term, Term] | None = None

    is_numeric: ClassVar[bool] = True
    is_constant: ClassVar[bool] = False
    choices: ClassVar[tuple[Value, ...]] = ()

    @property
    def extremes(self) -> tuple[Value, ...]:
        return self.low, self.high

    def parse_value(self, value: Any) -> float:
        """Return the user's `value` or text as a number in range, or raise :class:`InputError`."""
        try:
            number = float(value)
        except OverflowError, TypeError, ValueError:
            number = math.nan
        is_integer = self.decimals == 0
        if not self.low <= number <= self.high or (is_integer and not number.is_integer()):
            noun = "an integer" if is_integer else "a number"
            hint = f"use {noun} from {self.low:.12g} to {self.high:.12g}"
            raise InputError(f"{self.name}={value} is not allowed", hint)
        return int(value if isinstance(value, Integral) else number) if is_integer else number

    def with_default(self, value: Value) -> Self:
        """Return a copy whose default is `value`."""
        return replace(self, default=self.parse_value(value))

    def with_choices(self, choices: tuple[Value, ...]) -> Self:
        return self

    def list_values(self, max_span: int) -> list[Value]:
        if self.decimals != 0 or self.high - self.low > max_span:
            return []
        return [*dict.fromkeys([self.default, *range(int(self.low), int(self.high) + 1)])]

    def get_domain(self) -> object:
        return replace(self, default=0, about="")

    def describe_values(self, format_value: Callable[[Value], str] = str) -> str:
        interval = f"{self.low:g} to {self.high:g}"
        return f"{interval}, log scale" if self.log else interval

    def sample_coordinate(self, uniform: float) -> float:
        return uniform

    def encode_value(self, value: Value) -> float:
        """Return `value` mapped to [0, 1]: by asinh((value - low) / scale) for a wide range."""
        if not (scale := self._compute_asinh_scale()):
            return self.normalize_value(value)
        width = self.high - self.low
        return math.asinh((float(value) - self.low) / scale) / math.asinh(width / scale)

    def decode_coordinate(self, coordinate: float) -> Value:
        if not (scale := self._compute_asinh_scale()) or not 0 < coordinate < 1:
            return self.interpolate_value(float(coordinate))
        offset = scale * math.sinh(coordinate * math.asinh((self.high - self.low) / scale))
        return self.round_value(self.low + offset, max(offset, scale) / 100)

    def _compute_asinh_scale(self) -> float | None:
        """Return the offset from `low` above which the encoding is logarithmic.

        It is None unless the range is linear and wide relative to ``default - low``.
        """
        distance, is_integer = self.default - self.low, self.decimals == 0
        min_distance = _MIN_INTEGER_DISTANCE if is_integer else 0
        min_width = _WIDE_RANGE_FACTOR * max(distance, min_distance)
        is_wide = 0 < min_width < self.high - self.low
        if self.log or not is_wide:
            return None
        return max(distance / _WIDE_RANGE_FACTOR, 1 if is_integer else 0)

    def normalize_value(self, value: Value) -> float:
        """Return the position of `value` in [0, 1], on the parameter's linear or log scale."""
        low, high, scaled_value = map(
            math.log if self.log else float, (self.low, self.high, float(value))
        )
        return (scaled_value - low) / (high - low) if high > low else 0.0

    def interpolate_value(self, position: float) -> float:
        """Invert :meth:`normalize_value` at `position`, rounding to about 1/1000 of the range."""
        low, high = map(math.log if self.log else float, (self.low, self.high))
        scaled_value = low + min(max(position, 0), 1) * (high - low)
        value = math.exp(scaled_value) if self.log else scaled_value
        if not 0 < position < 1 or high == low:
            return self.clip_value(self.high if position >= 1 else self.low, {})
        return self.round_value(value, (high - low) * (value if self.log else 1) / 1000)

    def round_value(self, value: float, step: float) -> float:
        """Return `value` rounded to the fewest decimals that resolve `step`, and clipped."""
        decimals = -math.floor(math.log10(step))
        max_decimals = decimals if self.decimals is None else self.decimals
        return self.clip_value(round(value, min(decimals, max_decimals)), {})

    def clip_value(self, value: float, configuration: Mapping[str, Value]) -> float:
        low, high = (
            (bound.compute_value(configuration) for bound in self.within)
            if self.within
            else (None, None)
        )
        lower_bound = self.low if low is None else max(float(low), self.low)
        upper_bound = self.high if high is None else min(float(high), self.high)
        if self.decimals == 0:
            return max(min(round(value), math.floor(upper_bound)), math.ceil(lower_bound))
        if self.decimals is not None and not lower_bound <= value <= upper_bound:
            scale = 10**self.decimals
            lower_bound, upper_bound = (
                math.ceil(lower_bound * scale - 1e-9) / scale,
                math.floor(upper_bound * scale + 1e-9) / scale,
            )
        return float(max(min(value, upper_bound), lower_bound))


Parameter = Choice | Real
