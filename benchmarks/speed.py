"""The wall time, CPU time and peak memory of every family and command, on one core.

The instances come from each family's demo, at two thirds of its size if the family calls a solver.
Instances and searches use seed 0. The medium input has up to 100 instances, or 20 for solvers and
for training; a table has 1,000 rows. The small input has a tenth of that, but at least 8 if the
medium input has that many. The large input has ten times the medium count. Scenario files run like
`tune command` and have no separate row.

A shell job is a new process. A Python job is a call in a process that has already run the small
job, so import time is excluded. In both cases kernels are precompiled, and reading the input and
writing the report are included. Peak memory is that of the largest process. A search is limited to
30 runs and 8 s, so a time close to 8 s measures the budget overshoot, not the speed.
"""

import csv
import json
import os
import random
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from harness import create_output_directory, create_parser, measure_cached, print_row

import algofit

SCALES = {"small": 0.1, "medium": 1, "large": 10}
SEARCH_BUDGET = {"max_runs": 30, "budget": "8s"}
USER_CODE = """import algofit

@algofit.family(share=(0.0, 1.0))
def distance(path, share=0.5):
    return abs(share - path.stat().st_size % 10 / 10)
"""


class BenchmarkJob(NamedTuple):
    """A command and its input: `count` files of the given `kind` and `size`, or one table.

    In `arguments` and `options`, ``{in}`` and ``{out}`` stand for the input and output directories.
    """

    title: str
    command: str
    arguments: tuple[str, ...] = ()
    options: dict[str, Any] = {}  # noqa: RUF012
    kind: str = ""
    size: int = 0
    count: int = 100

    def compute_input_size(self, scale: str) -> int:
        """Return the file count at `scale`, or the row count if the input is one table."""
        default_size = self.count if self.count > 1 else self.size
        return max(round(default_size * SCALES[scale]), min(default_size, 8))

    def build_arguments(self, scale: str, interface: str) -> tuple[list[str], dict[str, Any]]:
        """Return the arguments and options, with the directories for `scale` and `interface`."""
        options = self.options | ({} if self.command == "online" else {"jobs": 1})
        options |= {} if self.command == "run" else {"out": "{out}"}
        if self.command == "generate":
            options = {"count": self.compute_input_size(scale)}
        text = json.dumps([self.arguments, options])
        return json.loads(text.replace("{in}", scale).replace("{out}", f"{interface}-{scale}"))


def build_jobs() -> list[BenchmarkJob]:
    """Return one search job per installed family with a demo, and jobs for the other commands."""
    from algofit.core.registry import list_family_names, make_family
    from algofit.runs.capabilities import get_capabilities

    searches = {}
    for name in list_family_names():
        if demo := (family := make_family(name)).demo:
            capabilities = get_capabilities(family)
            command, is_solver = capabilities.fit_command, capabilities.is_isolated
            size = 2 * demo.size // 3 if is_solver else demo.size
            count = min(demo.count, 20 if is_solver or command == "learn" else 100)
            fields = (name, "{in}"), SEARCH_BUDGET, demo.kind, size, count
            searches[name] = BenchmarkJob(f"{command} {name}", command, *fields)

    def derive_job(name: str, title: str, *arguments: str, **options: Any) -> BenchmarkJob:
        fields = {"command": title.split()[0], "arguments": arguments, "options": options}
        return searches[name]._replace(title=title, **fields)

    echo = {"command": "echo {share} {instance}", "score_pattern": r"^\S+", "space": "own.pcs"}
    tables = {"runs": "{in}/runs.csv", "features": "{in}/features.csv", "time_limit": "100s"}
    return [
        BenchmarkJob("--help", "--help"),
        BenchmarkJob("list", "list"),
        derive_job("knapsack", "generate knapsack", "knapsack", "{out}"),
        *sorted(searches.values(), key=lambda job: job.command != "tune"),
        derive_job("knapsack", "tune FILE.py:FUNCTION", "own.py:distance", "{in}", **SEARCH_BUDGET),
        derive_job("knapsack", "tune command", "command", "{in}", **SEARCH_BUDGET, **echo),
        derive_job("knapsack", "tune knapsack --epsilon", "knapsack", "{in}", epsilon=1),
        BenchmarkJob("select --runs", "select", (), tables, "tables", 1000, 1),
        derive_job(
            "cg-cut", "select --algorithm", "{in}", algorithm=["scip", "highs"], budget="8s"
        ),
        derive_job("knapsack", "online knapsack", "knapsack", "{in}"),
        derive_job("cg-cut", "online cg-cut", "cg-cut", "{in}")._replace(count=10),
        derive_job("knapsack", "run knapsack", "knapsack", "{in}"),
        derive_job("cg-cut", "run scip", "scip", "{in}"),
        derive_job("knapsack", "evaluate knapsack", "fit", "{in}"),
    ]


def write_tables(directory: Path, rows: int) -> None:
    """Write tables of 20 features and five algorithms, whose times each depend on one feature."""
    rng = random.Random(0)
    features = [[rng.random() for _ in range(20)] for _ in range(rows)]
    runs = [[(1 + 50 * x) * rng.uniform(0.8, 1.2) for x in row[:5]] for row in features]
    directory.mkdir()
    for name, table in (("features", features), ("runs", runs)):
        with (directory / f"{name}.csv").open("w") as file:
            header = ["instance", *(f"{name[0]}{k}" for k in range(len(table[0])))]
            csv.writer(file).writerows([header, *([f"i{k}", *row] for k, row in enumerate(table))])


def write_inputs(job: BenchmarkJob, scales: list[str]) -> None:
    """Write the inputs of `job` for all `scales` to the working directory."""
    Path("own.py").write_text(USER_CODE)
    Path("own.pcs").write_text("share [0, 1] [0.5]\n")
    for scale in scales:
        if job.kind == "tables":
            write_tables(Path(scale), job.compute_input_size(scale))
        elif job.count == 1:
            algofit.generate(job.kind, scale, count=1, size=job.compute_input_size(scale))
        else:
            algofit.generate(job.kind, scale, count=job.compute_input_size(scale), size=job.size)
    if job.command == "evaluate":
        training_paths = algofit.generate(job.kind, "training", size=job.size, seed=1)
        algofit.tune(job.title.split()[1], training_paths, jobs=1, out="fit")


def build_measurement(wall_s: float, cpu_s: float, peak: int) -> dict[str, float]:
    """Return a measurement record. `peak` is ``ru_maxrss``: bytes on macOS, otherwise KiB."""
    return {"wall": wall_s, "cpu": cpu_s, "mb": peak / (1e6 if sys.platform == "darwin" else 976.6)}


def measure_python_calls(job: BenchmarkJob, scales: list[str]) -> list[dict[str, float]]:
    """Measure `job` as Python calls. `scales` must ascend, since peak memory never decreases."""
    measured = []
    for scale, interface in [(scales[0], "first"), *((scale, "python") for scale in scales)]:
        arguments, options = job.build_arguments(scale, interface)
        start, cpu_s = time.perf_counter(), sum(os.times()[:4])
        getattr(algofit, job.command)(*arguments, **options)
        targets = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
        peak = max(resource.getrusage(target).ru_maxrss for target in targets)
        measured.append(
            build_measurement(time.perf_counter() - start, sum(os.times()[:4]) - cpu_s, peak)
        )
    return measured[1:]


def measure_command(job: BenchmarkJob, scale: str) -> dict[str, float]:
    """Measure `job` at `scale` as a shell command."""
    words, options = job.build_arguments(scale, "shell") if job.kind else ([], {})
    for name, option_value in options.items():
        values = option_value if isinstance(option_value, list) else [option_value]
        words += [f"--{name.replace('_', '-')}={value}" for value in values]
    command = [Path(sys.executable).with_name("algofit"), job.command, *words]
    with Path("output").open("w") as output:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=output, stderr=output)
        _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise RuntimeError(Path("output").read_text().splitlines()[-1])
    return build_measurement(
        time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss
    )


def call_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a new process, to keep low the peak memory that children inherit."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_job(job: BenchmarkJob, scales: list[str]) -> dict[str, Any]:
    """Return the measurements of `job` at all `scales`, and the size of its largest report."""
    with TemporaryDirectory() as directory, chdir(directory):
        if not job.kind:
            return {
                "python": [],
                "shell": [measure_command(job, "") for _ in range(2)][1:],
                "report": 0,
            }
        call_in_subprocess(write_inputs, job, scales)
        return {
            "python": call_in_subprocess(measure_python_calls, job, scales),
            "shell": [measure_command(job, scale) for scale in scales],
            "report": max((p.stat().st_size for p in Path().glob("*/report.html")), default=0),
        }


def format_row(job: BenchmarkJob, measured: dict[str, Any], scales: list[str]) -> list[str]:
    """Return the table cells for `job`."""
    sizes = ", ".join(f"{job.compute_input_size(scale):,}" for scale in scales)
    kind = "rows" if job.count == 1 else f"`{job.kind}` of {job.size}"
    cells = [f"`{job.title}`", f"{sizes} {kind}" if job.kind else ""]
    for interface in ("shell", "python"):
        measured_cells = [
            "{wall:.2f} / {cpu:.2f} / {mb:.0f}".format(**measurement)
            for measurement in measured[interface]
        ]
        cells += measured_cells + [""] * (len(scales) - len(measured_cells))
    return [*cells, f"{measured['report'] / 1e3:.0f} kB" if measured["report"] else ""]


def main() -> None:
    """Print the table. A failed job is reported in its row, and is retried on the next run."""
    parser = create_parser(__doc__)
    parser.add_argument(
        "--only", nargs="+", default=[""], help="run only jobs whose title has one of these"
    )
    arguments = parser.parse_args()
    directory = create_output_directory(arguments, "speed").absolute()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    scales = list(SCALES)[: 1 if arguments.quick else None]
    print("Each cell: wall seconds / CPU seconds / peak MB.\n")
    columns = [f"{interface}, {scale}" for interface in ("shell", "Python") for scale in scales]
    print_row(["job", "instances", *columns, "report"], heading=True)
    failed = False
    for job in call_in_subprocess(build_jobs):
        if any(words in job.title for words in arguments.only):
            path = directory / ("".join(c if c.isalnum() else "_" for c in job.title) + ".json")
            try:
                print_row(format_row(job, measure_cached(path, measure_job, job, scales), scales))
            except (RuntimeError, algofit.AlgofitError) as error:
                print_row([f"`{job.title}`", f"failed: {error}"])
                failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
