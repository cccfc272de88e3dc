"""The family that tunes a Python function decorated with ``@algofit.family``."""

import math
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real as Number
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import psutil

from algofit.core.errors import AlgofitError, InputError, make_unknown_name_error
from algofit.core.family import NOT_AN_OPTION
from algofit.core.metric import Metric
from algofit.core.outcome import Answer, Outcome
from algofit.core.space import Configuration, Space
from algofit.core.values import decode_value
from algofit.pieces.landscape import Landscape
from algofit.pieces.sweep import Line
from algofit.pieces.tracing import trace_piece, traced_landscape
from algofit.pieces.tracing.trace import Untraceable
from algofit.problems.anything import AnyObject
from algofit.runs.descendants import kill_descendants, measure_descendant_cpu_time
from algofit.runs.user_code import UserFunction, bind_definition, load_definitions
from algofit.runs.user_code.hashes import compute_portable_digest, compute_source_digest
from algofit.runs.user_code.pickler import dump_bytes
from algofit.runs.user_family import PAR10_CPU_TIME, UserCodeFamily, make_quality_metric
from algofit.spaces import to_space
from algofit.spaces.shorthand import Combination, find_label, from_shorthand, index_objects

_TRACE_TIME_LIMIT_S = 0.5


class _CpuTimeout(BaseException):
    """Raised at the time limit. It is a BaseException, so ``except Exception`` misses it."""


@dataclass(frozen=True)
class Function(UserCodeFamily):
    """A function decorated with @algofit.family, named as FILE.py:FUNCTION.

    Parameters
    ----------
    code
        The function's location, as stored in a fit. Pass FILE.py:FUNCTION as the family instead.
    maximize
        Whether a higher score is better. Set it in @algofit.family.
    bounds
        The minimum and maximum possible score. Set them in @algofit.family.
    measure
        Whether the score is the return value or the CPU time. Set it in @algofit.family.
    """

    code: str = ""
    maximize: bool = False
    bounds: tuple[float, float] | None = None
    measure: Literal["score", "time"] = "score"
    target: UserFunction | None = field(  # None in a stored fit
        default=None, kw_only=True, repr=False, compare=False, metadata=NOT_AN_OPTION
    )

    name: ClassVar = "function"
    problem: ClassVar = AnyObject()

    @property
    def metric(self) -> Metric:
        """The function's return value, or its CPU time."""
        return (
            PAR10_CPU_TIME
            if self.measure == "time"
            else make_quality_metric(self.maximize, self.bounds)
        )

    @property
    def __wrapped__(self) -> UserFunction:
        """The decorated function, for ``inspect.unwrap`` and ``inspect.signature``."""
        if self.target is None:
            raise AttributeError("__wrapped__")
        return self.target

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the undecorated function."""
        return self.__wrapped__.__wrapped__(*arguments, **keywords)

    def version(self, is_portable: bool = False) -> str:
        compute_digest = compute_portable_digest if is_portable else compute_source_digest
        return compute_digest(self.__wrapped__.__wrapped__, *self.__wrapped__.objects.values())

    def with_space(self, space: Space) -> Self:
        defaults = {}
        for name, argument in self.target.signature.parameters.items() if self.target else ():
            if name not in space or argument.default is argument.empty:
                continue
            try:
                default = find_label(self.__wrapped__.objects, name, argument.default)
                defaults[name] = space[name].parse_value(default)
            except InputError:
                if argument.default is not None or not space[name].when:
                    raise  # None may stand for an inactive parameter
        return super().with_space(space.with_baseline(defaults, {}))

    def with_code(self, code: object) -> Function:
        decorated = load_function(code) if isinstance(code, str) else code
        if not isinstance(decorated, Function):
            raise InputError(f"{code!r} is not decorated; put @algofit.family above it")
        return decorated.with_space(self.space) if list(self.space) else decorated

    def check(self) -> None:
        if not self.target or not list(self.space):
            raise InputError(
                "name a function with parameters as FILE.py:FUNCTION, or give a `space`"
            )
        try:
            keywords = self._make_keywords({p.name: 0 for p in self.space}, 0)
            self.target.signature.bind(None, **keywords)
        except TypeError as error:
            hint = "it must take the instance, and then each parameter by keyword"
            raise InputError(f"{self.code} cannot be called ({error}); {hint}") from None

    def call(self, setting: Configuration) -> str:
        objects = self.target.objects if self.target else {}
        labels = {key for key, value in objects.items() if not isinstance(value, str)}
        encoded = self.space.encode_values(setting)
        arguments = (
            f"{n}={v if (n, v) in labels else repr(decode_value(v))}" for n, v in encoded.items()
        )
        return f"{self.code.rpartition(':')[2]}({', '.join(['instance', *arguments])})"

    def run(self, data: Any, setting: Configuration, seed: int, time_limit_s: float) -> Outcome:
        def raise_timeout(*_: object) -> None:
            raise _CpuTimeout

        keywords = self._make_keywords(self.space.build_configuration(setting), seed)
        signal.signal(signal.SIGPROF, raise_timeout)
        descendant_start_s = measure_descendant_cpu_time() if self.measure == "time" else 0.0
        start_s = time.process_time()
        try:
            try:
                signal.setitimer(signal.ITIMER_PROF, time_limit_s if time_limit_s < math.inf else 0)
                score = self(data, **keywords)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except _CpuTimeout:
            kill_descendants(psutil.Process())
            return Outcome(None, "timeout", time.process_time() - start_s)
        except Exception:
            if isinstance(data, Path) and not data.exists():
                hint = "restore it, and repeat the command"
                raise AlgofitError(f"{data}: the instance file has disappeared; {hint}") from None
            raise
        seconds = time.process_time() - start_s
        if self.measure == "time":
            seconds += measure_descendant_cpu_time() - descendant_start_s
            claim = repr(score) if score is None or isinstance(score, bool) else "a result"
            return Outcome(
                seconds, "ok", seconds, answer=Answer("unknown", claim=f"returned {claim}")
            )
        low, high = self.bounds or (-sys.float_info.max, sys.float_info.max)
        if isinstance(score := _unwrap_scalar(score), Number) and low <= float(score) <= high:
            return Outcome(float(score), "ok", seconds)
        expected = f"a number from {low:g} to {high:g}" if self.bounds else "a finite number"
        return Outcome(
            None, "crashed", seconds, message=f"the function returned {score!r:.60}, not {expected}"
        )

    def obstacle(self) -> str | None:
        assert self.target
        if self.measure == "time":
            return ""
        takes_seed = "seed" in self.target.signature.parameters and "seed" not in self.space
        return "the function takes a seed, so it is not deterministic" if takes_seed else None

    def piece(self, data: Any, line: Line, point: float) -> Landscape:
        return trace_piece(self._make_line_objective(data, line), point, line.low, line.high)

    def _make_keywords(self, configuration: Configuration, seed: int) -> dict[str, Any]:
        """Return the function's keyword arguments for an encoded `configuration`."""
        target = self.__wrapped__
        keywords = {
            # A space file has no other way to write None.
            name: target.objects.get(
                (name, value), None if value == "None" else decode_value(value)
            )
            for name, value in configuration.items()
        }
        return {"seed": seed} | keywords if "seed" in target.signature.parameters else keywords

    def _make_line_objective(self, data: Any, line: Line) -> Callable[[Any], Any]:
        """Return the function that maps a position on `line` to the score on `data`."""
        function, keywords = self.__wrapped__.__wrapped__, self._make_keywords(line.start, 0)
        pickled_data = dump_bytes(data)  # each call gets a copy, which it may mutate

        def compute_score(t: Any) -> Any:
            return _unwrap_scalar(
                function(pickle.loads(pickled_data), **(keywords | line.moved(t)))
            )

        return compute_score

    def traced(self, data: Any, line: Line, low: float) -> Landscape:
        compute_score = self._make_line_objective(data, line)
        landscape = traced_landscape(
            compute_score, low, line.high, line.resolution, _TRACE_TIME_LIMIT_S
        )
        min_score, max_score = (
            (landscape.find_optimum(sign)[1] for sign in (-1, 1)) if self.bounds else (0, 0)
        )
        if (
            self.bounds
            and not self.bounds[0] - 1e-9 <= min_score <= max_score <= self.bounds[1] + 1e-9
        ):
            raise Untraceable("the function returns scores outside its bounds")
        return landscape


def _unwrap_scalar(score: Any) -> Any:
    return score.item() if getattr(score, "shape", None) == () else score


def load_function(reference: str) -> Function:
    """Return the decorated function that ``FILE.py:FUNCTION`` names, by running that file."""
    file, _, name = reference.rpartition(":")
    definitions = load_definitions(reference)
    decorated = {key: value for key, value in definitions.items() if isinstance(value, Function)}
    if name in definitions and name not in decorated:
        raise InputError(f"{reference} is not decorated; put @algofit.family(...) above it")
    if name not in decorated:
        raise make_unknown_name_error(f"function in {file}", name, decorated)
    bind_definition(definitions, name)
    return decorated[name]


def family(
    *,
    space: Any = None,
    when: Mapping[str, Combination] | None = None,
    forbidden: Iterable[Combination] = (),
    maximize: bool = False,
    bounds: tuple[float, float] | None = None,
    measure: Literal["score", "time"] = "score",
    **domains: Any,
) -> Callable[[Callable[..., Any]], Function]:
    """Return a decorator that turns a function ``f(instance, **parameters)`` into a family.

    The function returns the score, and its default arguments are the baseline configuration. It
    receives the run's seed if it has an argument named ``seed``.

    Parameters
    ----------
    domains
        The domain of each parameter: a range ``(low, high)``, which is an integer range if both
        are integers, a range ``(low, high, "log")``, a ``range``, or a list or array of choices.
    space
        An alternative to `domains`: a dictionary of domains, a parameter file or a
        ``ConfigurationSpace``.
    when
        For each conditional parameter, the values of other parameters under which it is active.
    forbidden
        Combinations of values that are never run.
    maximize
        Whether a higher score is better.
    bounds
        The minimum and maximum possible score, which give the certificate a proved interval.
    measure
        With ``"time"`` the score is the CPU time of the call. A run is then wrong if it or the
        baseline's run returns None, True or False, and the other returns something else.
    """
    if isinstance(space, Mapping) and not hasattr(space, "to_serialized_dict"):
        domains, space = {**space, **domains}, None
    if space is not None and (domains or when or forbidden):
        raise InputError(
            "`space` cannot be combined with other domains or conditions",
            "put all parameters and conditions in it",
        )
    if bounds is not None and not -math.inf < bounds[0] < bounds[1] < math.inf:
        raise InputError(f"bounds={bounds!r} is not allowed; give two finite numbers, low first")
    if measure not in ("score", "time"):
        raise make_unknown_name_error("measure", measure, ["score", "time"])
    declared_space = Space() if space is None else to_space(space)
    if domains:
        declared_space = from_shorthand(domains, when, forbidden)

    def decorate_function(function: Callable[..., Any]) -> Function:
        name, code = getattr(function, "__name__", "function"), getattr(function, "__code__", None)
        reference = f"{Path(code.co_filename).name}:{name}" if code else name
        float_bounds = bounds and (float(bounds[0]), float(bounds[1]))
        target = UserFunction(function, index_objects(domains))
        return Function(reference, maximize, float_bounds, measure, target=target).with_space(
            declared_space
        )

    return decorate_function
