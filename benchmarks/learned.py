"""Learned cover, cut and tour heuristics against optima, greedy rules and equal-time annealing.

Each policy is trained by `algofit.learn` with seed 0, on generated instances of seed 0 or on the
named public ones. Generated test instances have seed 1. All runs use one core.
"""

import csv
import time
from pathlib import Path

import classical
import highspy
import networkx as nx
import numpy as np
import pyscipopt
from harness import create_output_directory, create_parser, measure_cached, print_row

import algofit
from algofit.problems.graph.sampling import find_induced_edges

PEERS = {
    "vertex-cover": (classical.compute_matching_cover, classical.anneal_cover),
    "max-cut": (None, classical.anneal_cut),
    "tsp": (classical.compute_nearest_neighbour_length, classical.anneal_tour),
}
LARGE_INSTANCE_KINDS = {
    "vertex-cover": "random-graph",
    "max-cut": "weighted-graph",
    "tsp": "cities",
}


def compute_min_cover_size(graph):
    """Return the minimum vertex cover size: by NetworkX if small, else by both SCIP and HiGHS."""
    count = len(graph.ids)
    edges = find_induced_edges(graph.starts, graph.neighbours, np.arange(count))[0].tolist()
    if count <= 100:
        complement = nx.complete_graph(count)
        complement.remove_edges_from(edges)
        return count - nx.max_weight_clique(complement, weight=None)[1]
    scip, highs = pyscipopt.Model(), highspy.Highs()
    scip.hideOutput()
    highs.silent()
    x, y = [scip.addVar(vtype="B", obj=1) for _ in range(count)], highs.addBinaries(count, obj=1)
    for u, v in edges:
        scip.addCons(x[u] + x[v] >= 1)
        highs.addConstr(y[u] + y[v] >= 1)
    scip.optimize()
    highs.run()
    assert round(scip.getObjVal()) == round(highs.getObjectiveValue())
    return round(scip.getObjVal())


def read_best_known(table, column, is_included=lambda row: True):
    """Return the optimal or best known values in `column` of the CSV file `table`, by path."""
    with table.open() as file:
        return {
            table.parent / r["file"]: float(r[column])
            for r in csv.DictReader(file)
            if is_included(r)
        }


def list_jobs(data_directory, directory, quick):
    """Return (policy, training paths, optimum or None by test path) for each job name."""

    def generate_paths(kind, size, count, seed):
        return algofit.generate(kind, directory / "instances", count=count, size=size, seed=seed)

    train_count, test_count = (20, 3) if quick else (200, 50)
    generated_jobs = {
        "sparse covers": (
            "vertex-cover",
            generate_paths("sparse-graph", 50, train_count, 0)
            + generate_paths("sparse-graph", 100, train_count, 0),
            dict.fromkeys(generate_paths("sparse-graph", 1000, test_count // 2, 1)),
        ),
        "dense covers": (
            "vertex-cover",
            generate_paths("dense-graph", 100, 3 * train_count, 0),
            dict.fromkeys(generate_paths("dense-graph", 100, test_count, 1)),
        ),
    }
    if not data_directory.exists():
        return generated_jobs
    graphs = read_best_known(data_directory / "graphs/optima.csv", "min_vertex_cover")
    gset = read_best_known(
        data_directory / "maxcut/best_known.csv", "best_known", lambda r: "gset" in r["file"]
    )
    first_ten = {path: best for path, best in gset.items() if int(path.name[1:-7]) <= 10}
    tours = read_best_known(
        data_directory / "tsp/optima.csv", "optimum", lambda r: int(r["n"]) <= 318
    )
    cities = generate_paths("cities", 100, train_count, 0) + generate_paths(
        "clustered-cities", 100, train_count, 0
    )
    return generated_jobs | {
        "dense covers, on real graphs": (*generated_jobs["dense covers"][:2], graphs),
        "real covers, on the same graphs": ("vertex-cover", list(graphs), graphs),
        "cuts": ("max-cut", sorted(gset.keys() - first_ten.keys()), first_ten),
        "tours": ("tsp", cities, tours),
    }


def score_methods(family, path, optimum):
    """Return each method's ratio to the optimum on an instance, and the policy's CPU time."""
    data = family.problem.read(path)[0].data
    weaker, annealed = PEERS[family.name]
    scores = {}
    for policy in (family.baseline, "formula", "learned"):
        start = time.thread_time()
        scores[policy] = family.run(data, {"policy": policy}, 0, np.inf).score
    seconds = time.thread_time() - start
    scores["baseline"] = scores.pop(family.baseline)
    scores |= {"weaker": weaker(data) if weaker else np.nan, "annealing": annealed(data, seconds)}
    optimum = optimum or compute_min_cover_size(data)
    return {name: score / optimum for name, score in scores.items()} | {"seconds": seconds}


def measure_large_instance(fit, directory, size):
    """Return the CPU time to read and solve a large instance, and its score over the baseline's."""
    (path,) = algofit.generate(
        LARGE_INSTANCE_KINDS[fit.family], directory / "instances", count=1, size=size, seed=1
    )
    start = time.process_time()
    (learned,) = algofit.run(fit, path, set={"policy": "learned"}).values()
    seconds = time.process_time() - start
    (baseline,) = algofit.run(fit.family, path).values()
    return seconds, learned.score / baseline.score


def main():
    """Train the policies, and print the tables."""
    parser = create_parser(__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--budget", default="3m", help="the budget per policy")
    parser.add_argument("--only", nargs="*", help="the job names to run")
    arguments = parser.parse_args()
    directory = create_output_directory(arguments, "learned")
    size = 5000 if arguments.quick else 100_000
    columns = ["learned", "formula", "baseline", "weaker", "annealing"]
    print_row(["test", *columns, "range", "seconds", f"at {size:,}: seconds, ratio"], heading=True)
    for name, (policy, train, test) in list_jobs(
        arguments.data, directory, arguments.quick
    ).items():
        if arguments.only and name not in arguments.only:
            continue
        job_directory = directory / name.partition(",")[0].replace(" ", "-")
        budget = "20s" if arguments.quick else arguments.budget
        fit = algofit.learn(policy, train, budget=budget, jobs=1, out=job_directory / "fit")
        paths = list(test)[: 3 if arguments.quick else None]
        rows = [
            measure_cached(
                job_directory / f"{p.name}.json", score_methods, fit.algorithm, p, test[p]
            )
            for p in paths
        ]
        means = {key: np.mean([row[key] for row in rows]) for key in rows[0]}
        learned_ratios = [row["learned"] for row in rows]
        large = measure_cached(
            job_directory / "large.json", measure_large_instance, fit, directory, size
        )
        print_row(
            [
                f"{name} ({len(rows)})",
                *(f"{means[column]:.4f}" for column in columns),
                f"{min(learned_ratios):.4f} to {max(learned_ratios):.4f}",
                f"{means['seconds']:.2g}",
                "{:.0f}, {:.3f}".format(*large),
            ]
        )


if __name__ == "__main__":
    main()
