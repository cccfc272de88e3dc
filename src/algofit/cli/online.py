"""``algofit online``."""

import json
import shutil
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import algofit
from algofit.cli.flags import FAMILY_OPTIONS, Paths, RunFlags, parse_assignments
from algofit.core.errors import InputError
from algofit.core.registry import get_family_options
from algofit.core.values import to_json_data
from algofit.report.text import sanitize_text

if TYPE_CHECKING:
    from algofit.core.progress import Progress
    from algofit.online_tuning.tuner import Tuner

_NO_FLAGS = RunFlags()


def create_online_command(options_class: Any) -> Callable[..., int]:
    """Return the ``online`` command, with a flag for each field of `options_class`."""

    def online(
        family: str,
        /,
        *paths: Annotated[Paths, Parameter(required=False, allow_leading_hyphen=False)],
        feedback: Literal["full", "semi-bandit", "bandit"] | None = None,
        forget: bool = False,
        audit: Annotated[bool | None, Parameter(negative="--no-audit")] = None,
        each: bool = False,
        space: str | None = None,
        range: list[str] | None = None,
        fix: list[str] | None = None,
        out: str | None = None,
        flags: RunFlags = _NO_FLAGS,
        options: Annotated[options_class, FAMILY_OPTIONS] = options_class(),  # noqa: B008
    ) -> int:
        """Tune online, one instance at a time: replay files in order, or read paths from stdin.

        Parameters
        ----------
        family
            A name from 'algofit list', or FILE.py:FUNCTION.
        feedback
            What each round reveals. Default: the most informative that the family supports.
        forget
            Discount old rounds, to track an optimum that drifts.
        audit
            Also score other configurations, to compute the regret. Default: enabled in a replay or
            with full feedback.
        each
            Print a line of JSON for each path on stdin, with its configuration and solution.
        space
            The parameters of a command or a function: a PCS, irace or ConfigSpace file.
        range
            NAME=LOW:HIGH: a narrower range for a parameter. May be repeated.
        fix
            NAME=VALUE: a value that is never tuned. May be repeated.
        out
            The output directory for the state and the report. Repeating the command resumes.
        """
        from algofit.cli.display import ProgressDisplay
        from algofit.online_tuning.messages import format_online_summary

        arguments = flags.to_arguments() | get_family_options(options, redact=False)
        if (job_count := arguments.pop("jobs")) not in (None, 1):
            cause = "each online round waits for the previous one"
            raise InputError(f"--jobs {job_count} has no effect, because {cause}; omit it")
        ranges = {
            name: _parse_range(text)
            for name, text in parse_assignments("range", range or []).items()
        }
        arguments |= {"fix": parse_assignments("fix", fix or []), "range": ranges, "space": space}
        arguments |= {"feedback": feedback, "forget": forget, "audit": audit}
        arguments["out"] = out or f"algofit-online-{family.rpartition(':')[2]}-{{job}}"
        reads_stdin = paths in ((), ("-",))
        progress = ProgressDisplay(live=False)
        rejected_count = 0
        if each and not reads_stdin:
            raise InputError("--each is for paths on stdin; pipe them in, or omit it")
        tuner = algofit.online(
            family, None if reads_stdin else paths, progress=progress, **arguments
        )
        if reads_stdin:
            with tuner:
                rejected_count = _process_stdin(tuner, progress, each, flags.json)
        summary, width = tuner.summary(), min(shutil.get_terminal_size((100, 0)).columns, 100)
        print(summary.model_dump_json() if flags.json else format_online_summary(summary, width))
        if tuner.rounds:
            progress.note(f"Saved in {tuner.folder}, with report.html.")
        return 2 if rejected_count else 0

    return online


def _parse_range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise InputError(f"--range has {text!r}; write NAME=LOW:HIGH") from None
    return low, high


def _process_stdin(tuner: Tuner, progress: Progress, each: bool, quiet: bool) -> int:
    """Run `tuner` on each path from stdin, and return the number of invalid paths skipped."""
    rejected_count = 0
    if sys.stdin.isatty():
        progress.note("Reading one path per line from stdin; end with Ctrl-D.")
    for path in filter(None, map(str.strip, sys.stdin)):
        try:
            for instance in tuner.read(path):
                configuration, outcome = tuner.suggest(), tuner.run(instance)
                if each:
                    values = {name: to_json_data(value) for name, value in configuration.items()}
                    line = {"instance": instance.name, "parameters": values}
                    keys = ("score", "status", "seconds", "solution")
                    print(
                        json.dumps(line | {key: getattr(outcome, key) for key in keys}), flush=True
                    )
                elif not quiet:
                    result_text = (
                        outcome.status if outcome.score is None else f"score {outcome.score:.10g}"
                    )
                    print(
                        sanitize_text(f"{instance.name}: {result_text} with {configuration}"),
                        flush=True,
                    )
        except InputError as error:
            progress.warn(f"algofit: {error}")
            rejected_count += 1
    return rejected_count
