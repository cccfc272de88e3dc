"""Held-out error of tuned clustering, beside SciPy's linkages and scikit-learn's k-means++.

Each row is `tune` with its defaults: 140 training and 60 held-out tasks of 100 points, from 10
classes, with seeds 0 to 2. Digits are scikit-learn's. Rings are 200 generated tables of 400
points. The noisy table is digits beside 64 columns of Gaussian noise with twice the median
pixel's standard deviation, of which 4 have a pixel added; it is tuned with `--second-columns`.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row
from scipy.cluster.hierarchy import cut_tree, linkage
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

import algofit
from algofit.core.registry import make_family
from algofit.jobs.sources import read_instances, split_instances

METHODS = ("single", "complete", "average", "ward")


def load_source(name: str, data: Path, directory: str, task_count: int) -> tuple[object, dict]:
    """Return the instances of the data set `name`, and the options that it needs."""
    if name == "rings":
        return algofit.generate("rings", directory, count=task_count), {}
    if name == "letter":
        return data / "cluster" / "letter.csv", {"tasks": task_count}
    table, labels = load_digits(return_X_y=True)
    if name == "digits":
        return (table, labels), {"tasks": task_count}
    noise = np.random.default_rng(0).normal(0, 2 * np.median(table.std(axis=0)), table.shape)
    noise[:, :4] += table[:, 26:30]
    return (np.c_[table, noise], labels), {"tasks": task_count, "second_columns": "65-128"}


def measure_errors(name: str, data: Path, task_count: int, seed: int) -> dict:
    """Return the errors on one split's held-out tasks."""
    with TemporaryDirectory() as directory:
        source, options = load_source(name, data, directory, task_count)
        linkage_fit = algofit.tune("linkage", source, seed=seed, **options)
        sampling = {key: value for key, value in options.items() if key == "tasks"}
        lloyd_fit = algofit.tune("lloyd", source, seed=seed, **sampling)
        problem, progress = make_family("linkage", options).problem, algofit.Progress()
        instances = read_instances(problem, source, progress)
    tasks = [
        task.data
        for task in split_instances(problem, instances, [], "random", None, seed, progress)[1]
    ]
    errors = {
        method: [
            t.compute_error(cut_tree(linkage(t.table, method), t.class_count)[:, 0]) for t in tasks
        ]
        for method in METHODS
    }
    errors["k-means++"] = [
        t.compute_error(KMeans(t.class_count, random_state=seed).fit_predict(t.table))
        for t in tasks
    ]
    return {method: np.mean(method_errors) for method, method_errors in errors.items()} | {
        "linkage": linkage_fit.test.fitted,
        "lloyd": lloyd_fit.test.fitted,
        "its baseline": lloyd_fit.test.baseline,
        "verdict": linkage_fit.certificate.verdict,
        "seconds": [linkage_fit.job.seconds, lloyd_fit.job.seconds],
        "best": [linkage_fit.search.best, lloyd_fit.search.best],
    }


def main() -> None:
    """Print the table."""
    parser = create_parser(__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="a directory with cluster/letter.csv"
    )
    arguments = parser.parse_args()
    directory = create_output_directory(arguments, "clustering")
    task_count = 30 if arguments.quick else 200
    columns = [*METHODS, "k-means++", "linkage", "lloyd", "its baseline"]
    print_row(["error, %", *columns, "linkage against Ward", "seconds"], heading=True)
    for name in ("digits", "letter", "rings", "noisy digits"):
        splits = [
            measure_cached(
                directory / f"{name}-{seed}.json",
                measure_errors,
                name,
                arguments.data,
                task_count,
                seed,
            )
            for seed in range(1 if arguments.quick else 3)
        ]
        errors = [f"{100 * np.mean([split[key] for split in splits]):.1f}" for key in columns]
        seconds = " and ".join(f"{s:.0f}" for s in np.median([s["seconds"] for s in splits], 0))
        print_row([name, *errors, ", ".join(split["verdict"] for split in splits), seconds])


if __name__ == "__main__":
    main()
