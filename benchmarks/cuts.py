"""The SDP solver and its roundings: speed, bounds, cuts, and what tuning gains.

Times are CPU seconds on one thread, after compiling, and include the proof of the bound.
Gset and Biq Mac are read from DATA/maxcut; their cuts use the defaults and seeds 0 to 9.
The peer is cvxpy with SCS at a tolerance of 1e-4, on the faster of the primal and the dual
program, for unweighted Erdős-Rényi graphs (seeds 0 to 2). Only the time inside SCS is counted.
Other instances are from the family's generators with seed 0; 30% are held out when tuning.
"""

import csv
import multiprocessing
import resource
import time
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row
from threadpoolctl import threadpool_limits

import algofit
from algofit.families.graphs.rounding import SdpRounding
from algofit.families.graphs.rounding.relaxation import get_relaxation, solve_relaxation
from algofit.problems.graph import WeightedGraph
from algofit.problems.graph.generators import sample_uniform_edges

SEEDS = range(10)
DEFAULT, OUTWARD = SdpRounding(), SdpRounding(rounding="outward")
VARIANTS = {
    "default": {},
    "--sweeps 0": {"sweeps": 0},
    "--rounding s-linear": {"rounding": "s-linear"},
    "--rounding outward": {"rounding": "outward"},
}


def time_call(function, *arguments) -> tuple:
    """Return the result of ``function(*arguments)`` and its CPU seconds."""
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def run_baseline(family: SdpRounding, graph: WeightedGraph, seed: int = 0) -> algofit.Outcome:
    """Return the outcome of the baseline."""
    return family.run(graph, family.space.build_configuration(), seed, np.inf)


def generate_instances(kind: str, size: int, count: int, directory: str) -> list[Path]:
    """Write `count` instances of `kind` to `directory`, and return their paths."""
    rng, paths = np.random.default_rng(0), [Path(directory, f"{k}.txt") for k in range(count)]
    for path in paths:
        path.write_text(DEFAULT.problem.generators[kind].write(size, rng))
    return paths


def measure_published(path: Path) -> dict:
    """Return the time, the bound and the cuts of a published graph."""
    graph = DEFAULT.problem.read(path)[0].data
    relaxation, seconds = time_call(get_relaxation, graph)
    return {
        "seconds": seconds,
        "gap": relaxation.gap,
        "bound": run_baseline(DEFAULT, graph).answer.bound,
        "hyperplanes": [run_baseline(OUTWARD, graph, seed).score for seed in SEEDS],
        "cuts": [run_baseline(DEFAULT, graph, seed).score for seed in SEEDS],
    }


def compare_with_scs(size: int, degree: int, seed: int) -> dict:
    """Return both solvers' times and values on one graph."""
    import cvxpy

    edges = sample_uniform_edges(size, degree, np.random.default_rng(seed))
    relaxation, algofit_s = time_call(solve_relaxation, WeightedGraph(range(size), edges))
    weights = np.zeros((size, size))
    weights[tuple(edges.T)] = weights[tuple(edges.T[::-1])] = 1
    quarter = (np.diag(weights.sum(axis=1)) - weights) / 4
    gram, y = cvxpy.Variable((size, size), PSD=True), cvxpy.Variable(size)
    programs = [
        cvxpy.Problem(cvxpy.Maximize(cvxpy.trace(quarter @ gram)), [cvxpy.diag(gram) == 1]),
        cvxpy.Problem(cvxpy.Minimize(cvxpy.sum(y)), [cvxpy.diag(y) >> quarter]),
    ]
    results = []
    for program in programs:
        data, chain, inverse = program.get_problem_data("SCS")
        raw, seconds = time_call(chain.solve_via_data, program, data, False, False, {"eps": 1e-4})
        program.unpack_results(raw, chain, inverse)
        results.append((seconds, program.value))
    scs_s, value = min(results)
    return {"ours_s": algofit_s, "scs_s": scs_s, "apart": abs(value / relaxation.value - 1)}


def measure_file(path: Path) -> dict:
    """Return the costs of reading and running one file. Call it in a new process."""
    warm_up()
    (instance,), read_s = time_call(DEFAULT.problem.read, path)
    outcome, run_s = time_call(run_baseline, DEFAULT, instance.data)
    return {
        "read_s": read_s,
        "run_s": run_s,
        "gap": get_relaxation(instance.data).gap,
        "share": outcome.score / outcome.answer.bound,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def measure_large_graph(kind: str, size: int) -> dict:
    """Return the costs of one large generated graph."""
    with (
        TemporaryDirectory() as directory,
        multiprocessing.get_context("forkserver").Pool(1) as pool,
    ):
        return pool.apply(measure_file, generate_instances(kind, size, 1, directory))


def measure_tuning(kind: str, size: int, count: int, options: dict) -> dict:
    """Return the exact search's configuration, and its held-out gain relative to the baseline."""
    with TemporaryDirectory() as directory:
        paths = generate_instances(kind, size, count, directory)
        fit, seconds = time_call(lambda: algofit.tune("sdp-rounding", paths, jobs=1, **options))
    certificate = fit.certificate
    gains = certificate.gain, certificate.lower, certificate.upper
    return {
        "best": fit.search.best,
        "baseline": fit.test.baseline,
        "gains": [gain / fit.test.baseline for gain in gains],
        "verdict": certificate.verdict,
        "seconds": seconds,
    }


def time_outward_landscape(size: int, call_count: int = 5000) -> float:
    """Return the seconds per landscape of outward rotation, with the SDP already solved."""
    graph = WeightedGraph(range(size), sample_uniform_edges(size, 8, np.random.default_rng(0)))
    arguments = graph, {}, "gamma", 0.0, np.pi / 2
    OUTWARD.landscape(*arguments)
    return (
        time_call(lambda: [OUTWARD.landscape(*arguments) for _ in range(call_count)])[1]
        / call_count
    )


def warm_up() -> None:
    """Load the libraries and the kernels, and limit them to one thread."""
    run_baseline(DEFAULT, WeightedGraph(range(3), [(0, 1), (1, 2), (0, 2)]))
    threadpool_limits(1)


def print_published(directory: Path, data: Path, max_vertex_count: float) -> None:
    """Print a row for each Gset graph, and a summary of all published graphs."""
    with (data / "best_known.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if int(row["n"]) <= max_vertex_count]
    names = ["Gset", "vertices", "weights", "SDP", "gap", "bound", "best known", "hyperplane"]
    print_row([*names, "default", "its worst seed"], heading=True)
    valid_bound_count, biq_mac_ratios = 0, []
    for row in rows:
        path, best = data / row["file"], float(row["best_known"])
        case = measure_cached(directory / f"{path.name}.json", measure_published, path)
        valid_bound_count += case["bound"] >= best
        if not row["file"].startswith("gset"):
            biq_mac_ratios.append(mean(case["cuts"]) / best)
            continue
        cuts = mean(case["hyperplanes"]), mean(case["cuts"]), min(case["cuts"])
        graph = [path.name.partition(".")[0], f"{int(row['n']):,}", row["weights"]]
        solved = [f"{case['seconds']:.3f} s", f"{case['gap']:.1e}", f"{case['bound']:,.0f}"]
        print_row([*graph, *solved, f"{best:,.0f}", *(f"{cut / best:.1%}" for cut in cuts)])
    print(
        f"\nThe bound is at least the best known cut on {valid_bound_count} of {len(rows)} graphs."
    )
    count, mean_ratio = len(biq_mac_ratios), mean(biq_mac_ratios)
    print(f"On {count} Biq Mac graphs the default averages {mean_ratio:.1%} of it.\n")


def main() -> None:
    """Print the tables."""
    parser = create_parser(__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    arguments = parser.parse_args()
    directory, quick = create_output_directory(arguments, "cuts"), arguments.quick
    import cvxpy  # noqa: F401  (its libraries must be loaded before their threads are limited)

    warm_up()
    print_published(directory, arguments.data / "maxcut", 800 if quick else np.inf)

    size = 50 if quick else 200
    print_row(["vertices", "mean degree", "algofit", "SCS", "speed-up", "values differ by"], True)
    for degree in (8, size // 2):
        cases = [
            measure_cached(
                directory / f"scs-{degree}-{seed}.json", compare_with_scs, size, degree, seed
            )
            for seed in range(3)
        ]
        algofit_s, scs_s = (median(case[key] for case in cases) for key in ("ours_s", "scs_s"))
        times = [f"{1000 * algofit_s:.1f} ms", f"{scs_s:.2f} s", f"{scs_s / algofit_s:,.0f}x"]
        print_row([size, degree, *times, f"{max(case['apart'] for case in cases):.0e}"])

    print()
    size = 12_000 if quick else 100_000
    print_row([f"{size:,} vertices", "reading", "run", "gap", "cut / bound", "peak memory"], True)
    for kind in DEFAULT.problem.generators:
        case = measure_cached(directory / f"large-{kind}.json", measure_large_graph, kind, size)
        times = [f"{case['read_s']:.1f} s", f"{case['run_s']:.1f} s", f"{case['gap']:.1e}"]
        print_row([f"`{kind}`", *times, f"{case['share']:.1%}", f"{case['peak_mb']:.0f} MB"])

    print()
    count = 30 if quick else 1000
    names = [f"{count:,} instances", "options", "chosen", "baseline", "held-out gain", "verdict"]
    print_row([*names, "time"], heading=True)
    for kind, generator in DEFAULT.problem.generators.items():
        for index, (label, options) in enumerate(VARIANTS.items()):
            path = directory / f"tuned-{kind}-{index}.json"
            case = measure_cached(path, measure_tuning, kind, generator.size, count, options)
            name, value = list(case["best"].items())[-1]
            chosen = "s = 0" if name == "shape" else f"{name} = {value:.3g}"
            gain = "{:.2%} ({:.2%} to {:.2%})".format(*case["gains"])
            results = [f"{case['baseline']:,.0f}", gain, case["verdict"]]
            print_row([f"`{kind}`", f"`{label}`", chosen, *results, f"{case['seconds']:.1f} s"])

    seconds = measure_cached(directory / "outward.json", time_outward_landscape, 50)
    print(f"\nA landscape of outward rotation on 50 vertices takes {1e6 * seconds:.0f} µs.")


if __name__ == "__main__":
    main()
