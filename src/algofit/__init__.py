"""Fit an algorithm to training instances, and certify it on held-out instances.

Public names are imported lazily, so that each command loads only the modules that it uses.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from algofit.api.evaluate import evaluate as evaluate
    from algofit.api.generate import generate as generate
    from algofit.api.learn import learn as learn
    from algofit.api.online import online as online
    from algofit.api.run import run as run
    from algofit.api.select import select as select
    from algofit.api.tune import tune as tune
    from algofit.certificate.uniform import counted_gap as counted_gap
    from algofit.certificate.uniform import instances_needed as instances_needed
    from algofit.certificate.uniform import pseudo_dimension as pseudo_dimension
    from algofit.certificate.uniform import structural_gap as structural_gap
    from algofit.core.errors import AlgofitError as AlgofitError
    from algofit.core.errors import InputError as InputError
    from algofit.core.family import Family as Family
    from algofit.core.metric import Metric as Metric
    from algofit.core.outcome import Outcome as Outcome
    from algofit.core.parameters import Choice as Choice
    from algofit.core.parameters import Real as Real
    from algofit.core.progress import Progress as Progress
    from algofit.core.space import Space as Space
    from algofit.families.knapsack.instance import Knapsack as Knapsack
    from algofit.families.targets.function import family as family
    from algofit.jobs.fit import Fit as Fit
    from algofit.jobs.fit import Interrupted as Interrupted
    from algofit.jobs.fit import load as load
    from algofit.learning.heuristic import Heuristic as Heuristic
    from algofit.networks.embedding import View as View
    from algofit.networks.episodes import Recipe as Recipe
    from algofit.online_tuning.tuner import Tuner as Tuner
    from algofit.problems.graph import Graph as Graph
    from algofit.problems.graph import WeightedGraph as WeightedGraph

    __version__: str

_MODULES_BY_NAME = {
    "AlgofitError": "algofit.core.errors",
    "Choice": "algofit.core.parameters",
    "Family": "algofit.core.family",
    "Fit": "algofit.jobs.fit",
    "Graph": "algofit.problems.graph",
    "Heuristic": "algofit.learning.heuristic",
    "InputError": "algofit.core.errors",
    "Interrupted": "algofit.jobs.fit",
    "Knapsack": "algofit.families.knapsack.instance",
    "Metric": "algofit.core.metric",
    "Outcome": "algofit.core.outcome",
    "Progress": "algofit.core.progress",
    "Real": "algofit.core.parameters",
    "Recipe": "algofit.networks.episodes",
    "Space": "algofit.core.space",
    "Tuner": "algofit.online_tuning.tuner",
    "View": "algofit.networks.embedding",
    "WeightedGraph": "algofit.problems.graph",
    "counted_gap": "algofit.certificate.uniform",
    "evaluate": "algofit.api.evaluate",
    "family": "algofit.families.targets.function",
    "generate": "algofit.api.generate",
    "instances_needed": "algofit.certificate.uniform",
    "learn": "algofit.api.learn",
    "load": "algofit.jobs.fit",
    "online": "algofit.api.online",
    "pseudo_dimension": "algofit.certificate.uniform",
    "run": "algofit.api.run",
    "select": "algofit.api.select",
    "structural_gap": "algofit.certificate.uniform",
    "tune": "algofit.api.tune",
}
__all__ = sorted(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("algofit")
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'algofit' has no attribute {name!r}")
    return getattr(import_module(_MODULES_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
