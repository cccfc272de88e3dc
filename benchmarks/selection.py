"""The fraction of the SBS-VBS gap that selectors close on ASlib, over each scenario's ten folds.

algofit runs as `algofit select --cv` with seed 0. The other selectors use the default feature
steps, pay their cost, and are scored by the same code. They are an untuned ExtraTrees model of each
solver's regret, and asf-lib's selectors on 100-tree random forests. `--asf PYTHON` names an
interpreter that has asf-lib.
"""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml
from harness import create_output_directory, create_parser, measure_cached, print_row
from sklearn.ensemble import ExtraTreesRegressor

import algofit
from algofit.selection.model_selection import build_single_plans
from algofit.selection.tables import PerformanceData, RunsProblem

ASF_SELECTORS = ("PairwiseClassifier", "PerformanceModel", "MultiClassClassifier")
MAX_PAIRWISE_ALGORITHMS = 9  # with more, one forest per pair takes too long


def measure_algofit(scenario: Path) -> dict:
    """Return the gap closed, and the seconds for a fit, for cross-validation and for one choice."""
    start = time.perf_counter()
    fit = algofit.select(scenario)
    middle = time.perf_counter()
    gap_closed = algofit.select(scenario, cv=True).cross_validation.gap_closed
    end, selector = time.perf_counter(), fit.algorithm.selector
    for row in np.random.default_rng(0).normal(size=(100, len(selector.rule.features))):
        selector.choose_schedule(row)
    return {
        "closed": gap_closed,
        "seconds": [middle - start, end - middle, (time.perf_counter() - end) / 100],
    }


def measure_peer(scenario: Path, name: str, python: str | None) -> float:
    """Return the fraction of the gap that the selector `name` closes on `scenario`."""
    performance: PerformanceData = (
        RunsProblem().read_together([*scenario.iterdir()])[0].data.evidence
    )
    if name.startswith("Pairwise") and len(performance.layout.algorithms) > MAX_PAIRWISE_ALGORITHMS:
        return np.nan
    steps = yaml.safe_load((scenario / "description.txt").read_text())["default_steps"]
    groups = [k for k, group in enumerate(performance.layout.groups) if group.name in steps]
    features = performance.features[:, performance.layout.list_columns(groups)]
    scores = performance.scores
    features = np.where(np.isnan(features), -1, features).clip(-1e30, 1e30)
    choices = np.zeros(len(scores), int)
    if name == "ExtraTrees":
        for fold in np.unique(performance.folds):
            is_training = performance.folds != fold
            regrets = scores - scores.min(axis=1, keepdims=True)
            model = ExtraTreesRegressor(60, random_state=0).fit(
                features[is_training], regrets[is_training]
            )
            choices[~is_training] = model.predict(features[~is_training]).argmin(axis=1)
    else:
        with TemporaryDirectory() as directory:
            path, limit_s = Path(directory, "in.npz"), performance.layout.time_limit_s
            np.savez(
                path, features=features, scores=scores, folds=performance.folds, limit_s=limit_s
            )
            command = [python, Path(__file__).with_name("selection_asf.py"), name, path]
            choices = np.array(
                subprocess.check_output(command, text=True).split()[-len(scores) :], int
            )
    selector_score = performance.simulate_plans(
        (), groups, build_single_plans(performance).take_choices(choices)
    ).mean()
    single_best_score, virtual_best_score = scores.mean(axis=0).min(), scores.min(axis=1).mean()
    return (single_best_score - selector_score) / (single_best_score - virtual_best_score)


def main() -> None:
    """Print the table."""
    parser = create_parser(__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a directory of ASlib scenarios")
    parser.add_argument(
        "--asf", help="a Python with asf-lib; without it, its selectors are skipped"
    )
    arguments = parser.parse_args()
    directory = create_output_directory(arguments, "selection")
    peers = ["ExtraTrees", *ASF_SELECTORS] if arguments.asf else ["ExtraTrees"]
    scenarios = sorted(path.parent for path in arguments.data.glob("*/description.txt"))
    print_row(["gap closed", "algofit", *peers, "fit", "ten folds", "a choice"], heading=True)
    rows = []
    for scenario in scenarios[1:2] if arguments.quick else scenarios:
        algofit_result = measure_cached(
            directory / f"{scenario.name}.json", measure_algofit, scenario
        )
        peer_results = [
            measure_cached(
                directory / f"{scenario.name}-{name}.json",
                measure_peer,
                scenario,
                name,
                arguments.asf,
            )
            for name in peers
        ]
        rows.append([algofit_result["closed"], *peer_results])
        fit_s, folds_s, choice_s = algofit_result["seconds"]
        times = f"{fit_s:.1f} s", f"{folds_s:.0f} s", f"{1000 * choice_s:.1f} ms"
        print_row([scenario.name, *(f"{gap_closed:.2f}" for gap_closed in rows[-1]), *times])
    print_row(["mean", *(f"{gap_closed:.2f}" for gap_closed in np.mean(rows, axis=0)), "", "", ""])


if __name__ == "__main__":
    main()
