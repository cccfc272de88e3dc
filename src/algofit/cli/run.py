"""``algofit run``."""

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import algofit
from algofit.cli.flags import FAMILY_OPTIONS, Paths, RunFlags
from algofit.core.registry import get_family_options
from algofit.report.text import sanitize_text

if TYPE_CHECKING:
    from algofit.core.outcome import Answer, Outcome

_NO_FLAGS = RunFlags()


def create_run_command(options_class: Any) -> Callable[..., int]:
    """Return the ``run`` command, with a flag for each field of `options_class`."""

    def run(
        fit: str,
        /,
        *paths: Paths,
        code: list[str] | None = None,
        space: str | None = None,
        solutions: str | None = None,
        flags: RunFlags = _NO_FLAGS,
        options: Annotated[options_class, FAMILY_OPTIONS] = options_class(),  # noqa: B008
    ) -> int:
        """Run a fit, or a family, on instances.

        Parameters
        ----------
        fit
            A fit's directory, or a name from 'algofit list'.
        code
            For a fit of your own code: its command line, scenario file or FILE.py:FUNCTION.
        space
            For a command: its parameter file.
        solutions
            A directory in which to write one solution file per instance. A stored solution is
            never replaced by a worse one.
        """
        from algofit.cli.display import MessagePrinter

        failed = is_escaped = False

        def print_outcome(name: str, outcome: Outcome) -> None:
            nonlocal failed, is_escaped
            text = _format_json(name, outcome) if flags.json else _format_text(name, outcome)
            encoding = sys.stdout.encoding or "utf-8"
            encodable_text = text.encode(encoding, "backslashreplace").decode(encoding)
            print(encodable_text, flush=True)
            is_escaped |= encodable_text != text
            failed |= outcome.failed

        arguments = flags.to_arguments() | get_family_options(options, redact=False)
        arguments |= {"code": code, "space": space, "solutions": solutions}
        algofit.run(fit, paths, on_outcome=print_outcome, progress=MessagePrinter(), **arguments)
        if is_escaped:
            MessagePrinter().note(
                f"Characters that {sys.stdout.encoding} lacks are printed as escape sequences; "
                "set PYTHONIOENCODING=utf-8 to print them."
            )
        return int(failed)

    return run


def _get_explicit_answer(outcome: Outcome) -> Answer | None:
    """Return the answer of `outcome`, unless it is only a hash of the output."""
    return None if outcome.answer and outcome.answer.is_implicit else outcome.answer


def _format_json(name: str, outcome: Outcome) -> str:
    line = {"instance": name} | {
        key: getattr(outcome, key) for key in ("score", "status", "seconds")
    }
    if (answer := _get_explicit_answer(outcome)) and answer.claim:
        line["answer"] = answer.claim
    elif answer:
        line |= {"verdict": answer.verdict, "objective": answer.objective, "bound": answer.bound}
    if outcome.message:
        line["message"] = outcome.message
    return json.dumps(line | {"solution": outcome.solution})


def _format_text(name: str, outcome: Outcome) -> str:
    from algofit.core.problem import Shown

    answer = _get_explicit_answer(outcome)
    objective, bound = (answer.objective, answer.bound) if answer else (None, None)
    verdict = answer and (answer.claim or (answer.verdict if answer.verdict != "unknown" else ""))
    parts: list[str] = [verdict if verdict and outcome.status == "ok" else outcome.status]
    if objective is not None:
        parts.append(f"objective {objective:.10g}")
    if bound is not None:
        gap = abs(1 - objective / bound) if objective is not None and bound else 0
        gap_text = f" (gap {gap:.2%})" if gap > 1e-9 else ""
        parts.append(f"bound {bound:.10g}{gap_text}")
    if outcome.score not in (None, outcome.seconds, objective):
        parts.append(f"score {outcome.score:.10g}")
    first_line, *traceback_lines = outcome.message.split("\n")
    parts += [f"{outcome.seconds:.3f} s", first_line]
    solution_lines = outcome.solution.lines() if isinstance(outcome.solution, Shown) else []
    lines = [f"{name}: {', '.join(filter(None, parts))}", *traceback_lines, *solution_lines]
    return "\n".join(map(sanitize_text, lines))
