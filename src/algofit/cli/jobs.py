"""The commands that run a job and print its fit: tune, select, learn, evaluate and demo."""

from collections.abc import Callable
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import algofit
from algofit.cli.flags import FAMILY_OPTIONS, JobFlags, OptionalPaths, Paths, SearchFlags
from algofit.core.errors import InputError
from algofit.core.registry import get_family_options, make_family

if TYPE_CHECKING:
    from algofit.core.progress import Progress
    from algofit.jobs.fit import Fit


@Parameter(name="*", group="Private tuning")
@dataclass(frozen=True, kw_only=True)
class _PrivateFlags:
    """Flags of a private job. Each has the name of its Python argument.

    Parameters
    ----------
    epsilon
        Sample the configuration with this group-level differential privacy; output nothing else.
    grid
        The maximum number of candidate configurations, excluding the baseline. Default: 101, or
        1,000 for a fast family with several parameters.
    score_bounds
        LOW HIGH: public bounds to which scores are clipped. Default: the metric's range.
    """

    epsilon: float | None = None
    grid: int | None = None
    score_bounds: tuple[float, float] | None = None


@Parameter(name="*", group="Portfolios")
@dataclass(frozen=True, kw_only=True)
class _PortfolioFlags:
    """Flags of a portfolio. Each has the name of its Python argument.

    Parameters
    ----------
    portfolio
        Tune up to this many complementary configurations, and select one per instance.
    features
        FILE.py:FUNCTION that returns an instance's features. Default: the built-in ones.
    """

    portfolio: int | None = None
    features: str | None = None


_NO_FLAGS, _NO_JOB_FLAGS = SearchFlags(), JobFlags()
_NO_PORTFOLIO, _NOT_PRIVATE = _PortfolioFlags(), _PrivateFlags()


def create_tune_command(options_class: Any) -> Callable[..., None]:
    """Return the ``tune`` command, with a flag for each field of `options_class`."""

    def tune(
        family: str = "command",
        /,
        *paths: Annotated[Paths, Parameter(required=False)],
        space: str | None = None,
        scenario: str | None = None,
        flags: SearchFlags = _NO_FLAGS,
        several: _PortfolioFlags = _NO_PORTFOLIO,
        private: _PrivateFlags = _NOT_PRIVATE,
        options: Annotated[options_class, FAMILY_OPTIONS] = options_class(),  # noqa: B008
    ) -> None:
        """Tune a family's parameters on your instances, and certify the result.

        Parameters
        ----------
        family
            A name from 'algofit list', or FILE.py:FUNCTION. Put a name before --help to see its
            options.
        space
            The parameters of a command or a function: a PCS, irace or ConfigSpace file.
        scenario
            A scenario file of irace or SMAC, instead of a family, a space and instances.
        """
        from algofit.cli.display import run_with_display

        arguments = (
            flags.to_arguments()
            | vars(several)
            | vars(private)
            | get_family_options(options, redact=False)
        )
        arguments["out"] = flags.out or f"algofit-{family.rpartition(':')[2]}-{{job}}"
        arguments |= {"space": space, "scenario": scenario}
        run_with_display(
            lambda progress: algofit.tune(family, paths, progress=progress, **arguments), flags.json
        )

    return tune


def select(
    *paths: Annotated[Paths, Parameter(required=False)],
    runs: str | None = None,
    features: str | None = None,
    algorithm: list[str] | None = None,
    code: list[str] | None = None,
    maximize: bool = False,
    minimize: bool = False,
    cv: bool = False,
    flags: SearchFlags = _NO_FLAGS,
) -> None:
    """Train a per-instance algorithm selector from an ASlib scenario, tables or fits.

    Parameters
    ----------
    runs
        A CSV table of runs, long or wide. If they are seconds, give their cutoff as --time-limit.
    features
        A CSV table of features; or with --algorithm, your own as FILE.py:FUNCTION.
    algorithm
        A fit's directory, or a family with its defaults, to run on the instances. Give two or more.
    code
        The user code that such a fit runs. May be repeated.
    maximize
        The runs table contains solution qualities, and higher is better.
    minimize
        The runs table contains solution qualities, and lower is better.
    cv
        Also cross-validate, on the scenario's folds or on ten random ones.
    """
    from algofit.cli.display import run_with_display

    arguments: dict[str, Any] = flags.to_arguments() | {"out": flags.out or "algofit-select-{job}"}
    if any([arguments.pop("baseline"), arguments.pop("fix")]):
        raise InputError(
            "select takes no --baseline or --fix; name the baseline with --set algorithm=NAME"
        )
    arguments |= {"runs": runs, "features": features, "algorithm": algorithm or (), "code": code}
    arguments |= {"maximize": maximize, "minimize": minimize, "cv": cv}
    run_with_display(
        lambda progress: algofit.select(paths, progress=progress, **arguments), flags.json
    )


def create_learn_command(options_class: Any) -> Callable[..., None]:
    """Return the ``learn`` command, with a flag for each field of `options_class`."""

    def learn(
        policy: str,
        /,
        *paths: OptionalPaths,
        start: str | None = None,
        flags: SearchFlags = _NO_FLAGS,
        options: Annotated[
            options_class, Parameter(name="*", group="Options of the policy")
        ] = options_class(),  # noqa: B008
    ) -> None:
        """Learn a policy, such as a branching rule or a heuristic, and certify it.

        Parameters
        ----------
        policy
            A name from 'algofit list'. Put it before --help to see its options.
        start
            A fit's directory, as a warm start: its configuration replaces the tuning stage, or its
            network is trained further.
        """
        from algofit.cli.display import run_with_display

        arguments = flags.to_arguments() | get_family_options(options, redact=False)
        arguments["out"] = flags.out or f"algofit-{policy}-{{job}}"
        run_with_display(
            lambda progress: algofit.learn(
                policy, paths, start=start, progress=progress, **arguments
            ),
            flags.json,
        )

    return learn


def evaluate(
    fit: str, /, *paths: Paths, code: list[str] | None = None, flags: JobFlags = _NO_JOB_FLAGS
) -> None:
    """Test a fit on new instances, and compute a new certificate.

    Parameters
    ----------
    fit
        A fit's directory. Its certificate is unchanged; use --out to save the new one.
    code
        For a fit of your own code: its command line, scenario file or FILE.py:FUNCTION.
    """
    from algofit.cli.display import run_with_display

    run_with_display(
        lambda progress: algofit.evaluate(
            fit, paths, code=code, progress=progress, **flags.to_arguments()
        ),
        flags.json,
    )


def demo(
    family: str = "scip",
    /,
    *,
    budget: str | None = None,
    jobs: int | None = None,
    seed: int = 0,
    out: str | None = None,
    json: bool = False,
) -> None:
    """Fit a family or a policy on small generated instances, in about a minute.

    Parameters
    ----------
    family
        A name from 'algofit list'. Default: scip.
    budget
        The wall time, such as 30s.
    jobs
        The number of parallel runs.
    seed
        Seeds the instances and the search.
    out
        The output directory.
    json
        Print JSON.
    """
    from algofit.cli.display import run_with_display
    from algofit.runs.capabilities import get_capabilities

    demo_family = make_family(family)
    plan = demo_family.demo
    fit_function = (
        algofit.learn if get_capabilities(demo_family).fit_command == "learn" else algofit.tune
    )
    if plan is None:
        raise InputError(f"{family} needs your own code or fits, so it has no demo", "try scip")

    def run_job(progress: Progress) -> Fit:
        progress.note(
            f"Equivalent to: algofit generate {plan.kind} instances --count {plan.count}"
            f" --size {plan.size}"
            f" && algofit {fit_function.__name__} {family} instances"
        )
        with TemporaryDirectory() as directory:
            algofit.generate(plan.kind, directory, count=plan.count, size=plan.size, seed=seed)
            return fit_function(
                family,
                directory,
                budget=budget or plan.budget_s,
                jobs=jobs,
                seed=seed,
                out=out or f"algofit-demo-{family}-{{job}}",
                progress=progress,
            )

    run_with_display(run_job, json)
