"""Alignment on PREFAB 4 and on Rfam seeds: the exact search, the kernel, and held-out accuracy.

exact     all PREFAB pairs, with two workers; beside it 100 Optuna trials on parasail (seed 0, two
          threads, costs in hundredths), a grid of 512 generic points, and Biopython on the exports
kernel    cells a second with traceback on every fourth pair, on one core, for 64 scorings:
          in integer costs, which fit 16 bits as parasail's do, and in hundredths, which need 32
held out  `algofit tune align` with seeds 0 to 9, each of which holds out 30% of the groups
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import optuna
import parasail
from Bio.Align import PairwiseAligner, substitution_matrices
from harness import create_output_directory, create_parser, measure_cached, print_row

import algofit
from algofit.families.align import lanes
from algofit.families.align.matrices import parse_matrix, read_matrix_text
from algofit.families.align.problem import AlignmentProblem
from algofit.families.align.sequences import SequencePair

MATRIX = parse_matrix(read_matrix_text("BLOSUM62"))
TABLE = MATRIX.scores.astype(np.int64)
WITHOUT_AVX512 = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": ""}


def read_pairs(files: list[Path]) -> list[SequencePair]:
    """Return the sequence pairs in `files`."""
    return [instance.data for path in files for instance in AlignmentProblem().read(path)]


def compute_accuracies(
    pair: SequencePair, costs: list[tuple[int, int]], unit: int = 1
) -> np.ndarray:
    """Return the accuracy of `pair` for each (open, extend) in `costs`, in units of 1 / `unit`."""
    scorings = np.array([(unit, 0, *gaps, *gaps, 0) for gaps in costs])
    codes = map(MATRIX.encode, (pair.first, pair.second))
    return (
        lanes.align_pair(*codes, pair.partners, TABLE, scorings, False)[0][:, -1]
        / pair.scored_count
    )


def tune_with_optuna(pairs: list[SequencePair], trial_count: int) -> float:
    """Return the best mean accuracy on `pairs` of `trial_count` Optuna trials with parasail."""
    matrix = parasail.matrix_create(MATRIX.letters, 1, -1)
    for (row, column), score in np.ndenumerate(TABLE):
        matrix[row, column] = 100 * int(score)

    def compute_accuracy(pair: SequencePair, opening: int, extending: int) -> float:
        arguments = pair.first, pair.second, opening + extending, extending, matrix
        rows = parasail.nw_trace_scan_32(*arguments).traceback
        return pair.compute_accuracy(
            SequencePair.from_rows(pair.names, [rows.query, rows.ref]).partners
        )

    def compute_mean_accuracy(trial: optuna.Trial) -> float:
        costs = trial.suggest_int("open", 400, 2000), trial.suggest_int("extend", 0, 300)
        halves = pool.map(
            lambda k: sum(compute_accuracy(pair, *costs) for pair in pairs[k::2]), (0, 1)
        )
        return sum(halves) / len(pairs)

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    with ThreadPoolExecutor(2) as pool:
        study.optimize(compute_mean_accuracy, trial_count)
    return study.best_value


def count_disagreements(fit: algofit.Fit, files: list[Path]) -> int:
    """Count the pairs on which Biopython, with the exports of `fit`, differs from algofit."""
    options = json.loads((fit.folder / "biopython.json").read_text())
    matrix = substitution_matrices.read(fit.folder / "matrix.txt")
    aligner, count = PairwiseAligner(**options, substitution_matrix=matrix), 0
    for pair, outcome in zip(read_pairs(files), algofit.run(fit, files).values(), strict=True):
        first = aligner.align(pair.first, pair.second)[0]
        expected = (
            first.score,
            pair.compute_accuracy(SequencePair.from_rows(pair.names, list(first)).partners),
        )
        count += not np.allclose(expected, (outcome.solution["score"], outcome.score), 0, 1e-6)
    return count


def measure_exact_search(files: list[Path], trial_count: int) -> dict[str, str]:
    """Return the accuracy and time of the exact search, of Optuna and of a grid search."""
    with tempfile.TemporaryDirectory() as directory:
        (other,) = algofit.generate("homologues", directory, count=1)
        algofit.tune("align", files[:3])  # compiles
        command = [sys.executable, "-m", "algofit", "tune", "align", *files, "--test", other]
        start = time.monotonic()
        subprocess.run([*command, "--jobs", "2", "--out", f"{directory}/fit"], check=True, stdout=2)
        algofit_s, fit = time.monotonic() - start, algofit.load(f"{directory}/fit")
        assert fit.search.exact
        fit.parameters = fit.search.best
        fit.save(fit.folder)
        disagreement_count = count_disagreements(fit, files)
    pairs, start = read_pairs(files), time.monotonic()
    optuna_accuracy, optuna_s = tune_with_optuna(pairs, trial_count), time.monotonic() - start
    grid = [(4237 + 500 * k, 89 + 187 * j) for k in range(32) for j in range(16)]
    with ThreadPoolExecutor(2) as pool:
        best = np.mean(
            list(pool.map(lambda pair: compute_accuracies(pair, grid, 1000), pairs)), axis=0
        ).max()
    return {
        "algofit's whole command": f"{fit.train.fitted:.3%} in {algofit_s:.1f} s",
        f"{trial_count} Optuna trials on parasail": f"{optuna_accuracy:.3%} in {optuna_s:.1f} s",
        "the grid's best": f"{best:.3%}",
        "pairs on which Biopython differs": f"{disagreement_count} of {len(pairs):,}",
    }


def measure_kernel(files: list[Path]) -> dict[str, str]:
    """Return billions of cells per second, for algofit and for parasail's fastest traceback."""
    pairs, costs = read_pairs(files[::4]), [(o, e) for o in range(4, 20) for e in range(4)]
    cells = sum(len(pair.first) * len(pair.second) for pair in pairs) / 1e9

    def measure_throughput(align, scoring_count: int) -> float:
        times = []
        for _ in range(3):
            start = time.process_time()
            for pair in pairs:
                align(pair)
            times.append(time.process_time() - start)
        return scoring_count * cells / min(times)

    def measure_parasail(name: str) -> float:
        function = getattr(parasail, name)
        return measure_throughput(
            lambda pair: function(pair.first, pair.second, 12, 1, parasail.blosum62), 1
        )

    peers = {
        name: measure_parasail(name)
        for name in (f"nw_trace_{method}_16" for method in ("scan", "striped", "diag"))
    }
    name = max(peers, key=peers.get)
    fractional_costs = [(100 * o + 1, 100 * e + 1) for o, e in costs]
    throughputs = (
        measure_throughput(lambda pair: compute_accuracies(pair, costs), 64),
        measure_throughput(lambda p: compute_accuracies(p, fractional_costs, 100), 64),
    )
    texts = (f"{throughput:.2f} ({throughput / peers[name]:.2f}x)" for throughput in throughputs)
    return {"kernel": f"{' and '.join(texts)} against {peers[name]:.2f} for {name}"}


def measure_kernel_without_avx512(data: Path, quick: bool) -> dict[str, str]:
    """Return the result of :func:`measure_kernel` in a process with AVX-512 disabled."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, "--data", data, "--kernel"]
        if quick:
            command.append("--quick")
        variables = os.environ | WITHOUT_AVX512 | {"NUMBA_CACHE_DIR": cache}
        printed = subprocess.check_output(command, env=variables, text=True)
    return {"kernel without AVX-512": printed.strip()}


def measure_held_out(files: list[Path], model: str, seed: int) -> list[float]:
    """Return the held-out accuracy of the baseline and of `model`, and the job's seconds."""
    fit = algofit.tune("align", files, model=model, seed=seed, jobs=2)
    return [fit.test.baseline, fit.test.fitted, fit.job.seconds]


def main() -> None:
    """Print the tables."""
    parser = create_parser(__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds prefab4/ and rfam/")
    parser.add_argument("--kernel", action="store_true", help="time only the kernel")
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    step = 20 if arguments.quick else 1
    sets = {name: sorted((arguments.data / name).iterdir())[::step] for name in ("prefab4", "rfam")}
    if arguments.kernel:
        return print(measure_kernel(sets["prefab4"])["kernel"])
    directory = create_output_directory(arguments, "alignment")
    figures = measure_cached(
        directory / "exact.json", measure_exact_search, sets["prefab4"], 100 // step
    )
    figures |= measure_cached(directory / "kernel.json", measure_kernel, sets["prefab4"])
    figures |= measure_cached(
        directory / "narrow.json", measure_kernel_without_avx512, arguments.data, arguments.quick
    )
    print_row(["measure", "figure"], heading=True)
    for row in figures.items():
        print_row(row)
    print_row(["pairs", "model", "baseline", "gain in points", "by seed", "seconds"], heading=True)
    for name, model in ((n, m) for n in sets for m in ("gaps", "matrix", "posterior")):
        runs = [
            measure_cached(
                directory / f"{name}-{model}-{seed}.json", measure_held_out, sets[name], model, seed
            )
            for seed in range(3 if arguments.quick else 10)
        ]
        baseline, fitted, seconds = np.array(runs).T
        gains = 100 * (fitted - baseline)
        gain_range = f"{gains.min():.1f} to {gains.max():.1f}"
        print_row(
            [
                name,
                model,
                f"{baseline.mean():.1%}",
                f"{gains.mean():.2f}",
                gain_range,
                f"{seconds.mean():.0f}",
            ]
        )
    return None


if __name__ == "__main__":
    main()
