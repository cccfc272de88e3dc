"""Progress on stderr, and the finished fit on stdout."""

import math
import shutil
import sys
from collections.abc import Callable

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from algofit.cli.flags import format_message
from algofit.core.durations import format_duration
from algofit.core.progress import Progress
from algofit.jobs.fit import Fit, Interrupted
from algofit.report.summary import render_summary
from algofit.report.text import format_table, sanitize_text
from algofit.storage.directory import REPORT_FILE

_LOG_INTERVAL_S = 20


class MessagePrinter(Progress):
    """Prints notes and warnings, and nothing else."""

    def note(self, text: str) -> None:
        print(sanitize_text(format_message(text)), file=sys.stderr, flush=True)

    def warn(self, text: str) -> None:
        self.note(text)


class ProgressDisplay(MessagePrinter):
    """Shows the stage, remaining time and incumbent: live, or as periodic log lines."""

    def __init__(self, live: bool) -> None:
        self._stage, self._best = "Starting", ""
        self._run_count: int | None = None  # a private job reports no run count
        self._elapsed_s, self._budget_s = 0.0, math.inf
        self._next_line_s = math.inf if live else _LOG_INTERVAL_S
        self._spinner = Spinner("dots")

    def stage(self, text: str) -> None:
        self._stage = text

    def best(self, text: str) -> None:
        self._best = text

    def tick(self, runs: int, used_s: float, budget_s: float) -> None:
        self._run_count, self._elapsed_s, self._budget_s = runs, used_s, budget_s
        if used_s >= self._next_line_s:
            self._next_line_s = used_s + _LOG_INTERVAL_S
            self.note(f"{self._stage}: {self._format_status()}.")

    def __rich__(self) -> Table:
        grid = Table.grid(padding=(0, 1))
        total = self._budget_s if self._budget_s < math.inf else None
        grid.add_row(self._spinner, Text(self._stage, "bold"))
        grid.add_row("", ProgressBar(total, self._elapsed_s, width=40))
        grid.add_row("", Text(self._format_status()))
        return grid

    def _format_status(self) -> str:
        parts = [] if self._run_count is None else [f"{self._run_count:,} runs"]
        if self._budget_s < math.inf:
            parts.append(f"{format_duration(max(round(self._budget_s - self._elapsed_s), 0))} left")
        if self._best:
            parts.append(f"incumbent {self._best}")
        return ", ".join(parts)


def run_with_display(run_job: Callable[[Progress], Fit], json: bool) -> None:
    """Call `run_job` with a progress display, and print its fit, even if it is interrupted."""
    console = Console(stderr=True)
    display = ProgressDisplay(console.is_terminal)
    try:
        if console.is_terminal:
            with Live(display, console=console, transient=True, redirect_stdout=False):
                fit = run_job(display)
        else:
            fit = run_job(display)
    except Interrupted as interruption:
        _print_fit(interruption.fit, json)
        raise
    _print_fit(fit, json)


def _print_fit(fit: Fit, json: bool) -> None:
    if json:
        print(fit.to_json())
        if fit.folder:
            MessagePrinter().note(f"Saved in {fit.folder}.")
        return
    print("\n" + render_summary(fit, min(shutil.get_terminal_size((100, 0)).columns, 100)))
    if fit.folder:
        usage = {"Report": str(fit.folder / REPORT_FILE)} | fit.usage(str(fit.folder))
        print(sanitize_text(f"\nSaved in {fit.folder}:\n{format_table(list(usage.items()))}"))
