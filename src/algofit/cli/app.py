"""Command dispatch, and conversion of exceptions to a one-line message and an exit code."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from itertools import takewhile

from cyclopts import App, CycloptsError, Parameter, UnknownOptionError

from algofit.cli.catalog import generate, list_catalog
from algofit.cli.flags import COMMAND_FLAGS, RunFlags, find_options_class, format_message
from algofit.cli.jobs import create_learn_command, create_tune_command, demo, evaluate, select
from algofit.cli.online import create_online_command
from algofit.cli.run import create_run_command
from algofit.core.errors import AlgofitError, InputError
from algofit.core.process_settings import reduce_gc_frequency
from algofit.report.text import sanitize_text

_EXIT_FAILURE, _EXIT_BAD_INPUT, _EXIT_INTERRUPTED = 1, 2, 130


@contextmanager
def _convert_termination_signals() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, unless they are ignored, as under ``nohup``."""
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                previous_handler = signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, previous_handler)
        yield


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments` (by default ``sys.argv``), and return its exit code."""
    argv = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file name may not be encodable
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # skips the slow garbage collection at interpreter exit
    try:
        with reduce_gc_frequency(), _convert_termination_signals():
            return _run_command(argv)
    except UnknownOptionError as error:
        command_name = " ".join(takewhile(lambda word: not word.startswith("-"), argv[:2]))
        return _report_error(f"{error} See: algofit {command_name} --help", _EXIT_BAD_INPUT)
    except (CycloptsError, InputError) as error:
        return _report_error(error, _EXIT_BAD_INPUT)
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_FAILURE
    except (AlgofitError, OSError) as error:
        return _report_error(error, _EXIT_FAILURE)
    except KeyboardInterrupt:
        return _report_error("interrupted", _EXIT_INTERRUPTED)


def _run_command(argv: list[str]) -> int:
    command, bound, _ = _build_app(argv).parse_args(argv, exit_on_error=False, print_error=False)
    flags = (value for value in bound.arguments.values() if isinstance(value, RunFlags))
    with _show_worker_output() if any(f.show_output for f in flags) else nullcontext():
        return int(command(*bound.args, **bound.kwargs) or 0)


def _build_app(argv: Sequence[str]) -> App:
    app = App(
        name="algofit",
        help="Fit an algorithm to your instances, with a certificate for the next ones.",
        version=lambda: version("algofit"),
        default_parameter=Parameter(negative=(), show_default=False),
    )
    options_type = find_options_class(argv)
    commands: dict[str, Callable[..., object]] = {
        "tune": create_tune_command(options_type),
        "select": select,
        "learn": create_learn_command(options_type),
        "online": create_online_command(options_type),
        "run": create_run_command(options_type),
        "evaluate": evaluate,
        "generate": generate,
        "list": list_catalog,
        "demo": demo,
    }
    for index, (name, command) in enumerate(commands.items()):
        app.command(command, name=name, sort_key=index)
        COMMAND_FLAGS.update(_list_flags(command))
    return app


def _list_flags(command: Callable[..., object]) -> Iterator[str]:
    for name, default in (command.__kwdefaults__ or {}).items():
        yield from (f.name for f in fields(default)) if is_dataclass(default) else [name]


class _OutputHandler(logging.Handler):
    """Prints the output of workers, which the ``algofit`` logger receives at the DEBUG level."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno != logging.INFO:
            print(sanitize_text(record.getMessage().expandtabs()), file=sys.stderr, flush=True)


@contextmanager
def _show_worker_output() -> Iterator[None]:
    logger, handler = logging.getLogger("algofit"), _OutputHandler()
    previous_level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def _report_error(error: object, exit_code: int) -> int:
    # An AlgofitError has several lines only if it includes a traceback from user code.
    text = str(error) if isinstance(error, AlgofitError) else " ".join(str(error).split())
    print("algofit:", sanitize_text(format_message(text)), file=sys.stderr)
    return exit_code
