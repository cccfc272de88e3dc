"""The configuration space and presets of SCIP. No tolerance, check or limit is tuned.

A name with a slash is a native parameter. Any other name is a switch, which sets several native
parameters, or none at ``default``. Parameters that can be active together never set the same
native parameter.
"""

from algofit.core.space import Choice, Configuration, Space


def _build_frequencies(names: str, frequency: int) -> Configuration:
    return {f"heuristics/{name}/freq": frequency for name in names.split()}


_START_HEURISTICS = "clique locks shiftandpropagate vbounds"
_ROUNDING_HEURISTICS = "intshifting randrounding rounding shifting simplerounding zirounding"
_DIVING_HEURISTICS = (
    "distributiondiving fracdiving guideddiving linesearchdiving objpscostdiving pscostdiving "
    "rootsoldiving veclendiving"
)
_LNS_HEURISTICS = "alns crossover gins lpface rins"
_PAIRWISE_HANDLERS = ("knapsack", "linear", "logicor", "setppc", "varbound")
_SLOW_PRESOLVERS = ("domcol", "dualsparsify", "gateextraction", "sparsify")

SWITCHES: dict[str, dict[str, Configuration]] = {
    "presolving": {
        "fast": {f"constraints/{name}/presolpairwise": False for name in _PAIRWISE_HANDLERS}
        | {f"presolving/{name}/maxrounds": 0 for name in _SLOW_PRESOLVERS}
        | {"constraints/components/maxprerounds": 0, "constraints/logicor/implications": False},
        "off": {"presolving/maxrounds": 0},
    },
    "cuts": {
        "root": {"separating/maxrounds": 0},
        "off": {"separating/maxrounds": 0, "separating/maxroundsroot": 0},
    },
    "start_heuristics": {"off": _build_frequencies(_START_HEURISTICS, -1)},
    "rounding_heuristics": {
        "root": _build_frequencies(_ROUNDING_HEURISTICS, 0),
        "off": _build_frequencies(_ROUNDING_HEURISTICS, -1),
    },
    "diving_heuristics": {
        "off": _build_frequencies(_DIVING_HEURISTICS, -1),
        "often": _build_frequencies(_DIVING_HEURISTICS, 3),
    },
    "neighbourhood_heuristics": {
        "off": _build_frequencies(_LNS_HEURISTICS, -1),
        "often": _build_frequencies(_LNS_HEURISTICS, 5),
    },
    "branching": {
        rule: {f"branching/{rule}/priority": 100_000} for rule in ("pscost", "inference")
    },
    "node_selection": {
        rule: {f"nodeselection/{rule}/stdpriority": 1_000_000}
        for rule in ("hybridestim", "bfs", "dfs")
    },
}


def _build_switch(name: str, about: str) -> Choice:
    return Choice(name, ("default", *SWITCHES[name]), about)


_IF_PRESOLVING = {"presolving": ("default", "fast")}
_IF_SEPARATING = {"cuts": ("default", "root")}
_IF_RELIABILITY = {"branching": ("default",)}
_IF_BEST_ESTIMATE = {"node_selection": ("default",)}
_RELPSCOST = "branching/relpscost/"

SPACE = Space(
    _build_switch("presolving", "presolving"),
    Choice("propagating/probing/maxprerounds", (-1, 0), "probing", _IF_PRESOLVING),
    Choice("presolving/maxrestarts", (-1, 0, 1), "restarts", _IF_PRESOLVING),
    Choice("misc/usesymmetry", (7, 0), "symmetry handling"),
    _build_switch("cuts", "cutting planes"),
    Choice(
        "separating/maxroundsroot", (-1, 1, 3, 10), "rounds of cuts at the root", _IF_SEPARATING
    ),
    Choice(
        "separating/maxstallroundsroot",
        (10, 1, 3),
        "idle rounds of cuts at the root",
        _IF_SEPARATING,
    ),
    Choice("separating/maxcutsroot", (2000, 20, 200), "cuts a round at the root", _IF_SEPARATING),
    Choice("separating/aggregation/freq", (10, -1), "mixed-integer rounding cuts", _IF_SEPARATING),
    Choice("separating/gomory/freq", (10, -1), "Gomory cuts", _IF_SEPARATING),
    Choice("separating/zerohalf/freq", (10, -1), "zero-half cuts", _IF_SEPARATING),
    Choice("separating/clique/freq", (0, -1), "clique cuts", _IF_SEPARATING),
    Choice("separating/rapidlearning/freq", (5, -1), "rapid learning", _IF_SEPARATING),
    _build_switch("start_heuristics", "heuristics before the first LP"),
    _build_switch("rounding_heuristics", "rounding heuristics"),
    _build_switch("diving_heuristics", "plain diving heuristics"),
    _build_switch("neighbourhood_heuristics", "large-neighbourhood heuristics"),
    Choice("heuristics/adaptivediving/freq", (5, -1), "adaptive diving"),
    Choice("heuristics/conflictdiving/freq", (10, -1), "conflict diving"),
    Choice("heuristics/farkasdiving/freq", (10, -1), "Farkas diving"),
    Choice(
        "heuristics/farkasdiving/rootsuccess",
        (True, False),
        "giving up on Farkas diving",
        {"heuristics/farkasdiving/freq": (10,)},
    ),
    Choice("heuristics/feaspump/freq", (20, -1), "the feasibility pump"),
    Choice("heuristics/rens/freq", (0, -1), "the RENS heuristic"),
    _build_switch("branching", "the branching rule"),
    Choice(
        _RELPSCOST + "maxreliable", (5.0, 1.0, 2.0), "strong branchings a variable", _IF_RELIABILITY
    ),
    Choice(_RELPSCOST + "inititer", (0, 10, 25), "LP steps a strong branching", _IF_RELIABILITY),
    Choice(
        _RELPSCOST + "sbiterquot",
        (0.5, 0.1, 0.0),
        "strong branching's share of LP steps",
        _IF_RELIABILITY,
    ),
    Choice(
        _RELPSCOST + "sbiterofs",
        (100_000, 0, 1000, 5000),
        "strong branching's extra LP steps",
        _IF_RELIABILITY,
    ),
    Choice(
        _RELPSCOST + "maxlookahead", (9, 1, 2, 4), "strong branching's look-ahead", _IF_RELIABILITY
    ),
    Choice(_RELPSCOST + "initcand", (100, 3, 10), "strong branchings a node", _IF_RELIABILITY),
    Choice(
        _RELPSCOST + "maxproprounds", (-2, 0), "propagation in strong branching", _IF_RELIABILITY
    ),
    Choice(_RELPSCOST + "degeneracyaware", (1, 0), "allowing for degeneracy", _IF_RELIABILITY),
    _build_switch("node_selection", "node selection"),
    Choice("nodeselection/childsel", ("h", "l", "p", "u", "d"), "which child comes first"),
    Choice(
        "nodeselection/estimate/maxplungequot",
        (0.25, 0.1, 0.6),
        "how far to plunge",
        _IF_BEST_ESTIMATE,
    ),
    Choice("conflict/enable", (True, False), "conflict analysis"),
    Choice("propagating/maxrounds", (100, 0), "propagation below the root"),
    Choice("lp/pricing", ("l", "q", "s"), "simplex pricing"),
    Choice("lp/solutionpolishing", (3, 0), "polishing LP solutions"),
    Choice("lp/scaling", (1, 0), "LP scaling"),
    Choice("lp/rowrepswitch", (1.2, 0.0, -1.0), "when the LP uses a row basis"),
)

LP_PARAMETERS = frozenset(
    {"presolving", "misc/usesymmetry", "lp/pricing", "lp/scaling", "lp/rowrepswitch"}
)
"""The parameters of the space that affect a program without integer variables."""

_CHEAP_HEURISTICS: Configuration = {
    "start_heuristics": "off",
    "diving_heuristics": "off",
    "neighbourhood_heuristics": "off",
    "heuristics/feaspump/freq": -1,
    "heuristics/rens/freq": -1,
}
NO_HEURISTICS: Configuration = _CHEAP_HEURISTICS | {
    "rounding_heuristics": "off",
    **_build_frequencies("adaptivediving conflictdiving farkasdiving", -1),
}
CHEAP_BRANCHING: Configuration = {
    _RELPSCOST + "maxreliable": 1.0,
    _RELPSCOST + "inititer": 10,
    _RELPSCOST + "sbiterquot": 0.1,
    _RELPSCOST + "maxlookahead": 2,
    _RELPSCOST + "maxproprounds": 0,
}
FAST_PRESOLVING: Configuration = {"presolving": "fast", "propagating/probing/maxprerounds": 0}
_SHORT_ROOT: Configuration = FAST_PRESOLVING | {"presolving/maxrestarts": 0}
LOW_OVERHEAD: Configuration = {
    "cuts": "off",
    "conflict/enable": False,
    **FAST_PRESOLVING,
    **_CHEAP_HEURISTICS,
}
_FAST_TREE_SEARCH: Configuration = {
    _RELPSCOST + "sbiterofs": 1000,
    "nodeselection/childsel": "l",
    "heuristics/adaptivediving/freq": -1,
    "heuristics/farkasdiving/rootsuccess": False,
}
# If the LP is expensive, a good first solution lets a restart remove most of its columns.
EARLY_RESTART: Configuration = FAST_PRESOLVING | {
    "presolving/maxrestarts": -1,
    "rounding_heuristics": "default",
    "heuristics/rens/freq": 0,
    "lp/scaling": 0,
}
_AGGRESSIVE_HEURISTICS: Configuration = {
    "diving_heuristics": "often",
    "neighbourhood_heuristics": "often",
}

PRESETS: tuple[Configuration, ...] = (
    LOW_OVERHEAD | CHEAP_BRANCHING | _FAST_TREE_SEARCH,
    LOW_OVERHEAD | CHEAP_BRANCHING | _SHORT_ROOT,
    NO_HEURISTICS | EARLY_RESTART | CHEAP_BRANCHING,
    LOW_OVERHEAD | {"branching": "pscost"},
    _SHORT_ROOT | _CHEAP_HEURISTICS | CHEAP_BRANCHING | {"separating/maxroundsroot": 3},
    _SHORT_ROOT | _CHEAP_HEURISTICS,
    _CHEAP_HEURISTICS | CHEAP_BRANCHING,
    {"presolving/maxrestarts": 0, "separating/aggregation/freq": -1},
    _AGGRESSIVE_HEURISTICS,
)

# The gap is 1 until both a primal and a dual bound exist, so these presets find both early.
_NO_CUTS_PSEUDOCOST: Configuration = {"cuts": "off", "branching": "pscost"}
_NO_PREPROCESSING: Configuration = {
    "presolving": "off",
    "misc/usesymmetry": 0,
    "start_heuristics": "off",
}
ANYTIME_PRESETS: tuple[Configuration, ...] = (
    {"cuts": "off", "node_selection": "dfs"},
    _NO_CUTS_PSEUDOCOST | {"diving_heuristics": "often"},
    _NO_CUTS_PSEUDOCOST
    | _NO_PREPROCESSING
    | {"diving_heuristics": "off", "neighbourhood_heuristics": "often"},
    PRESETS[0],
    PRESETS[4],
    _AGGRESSIVE_HEURISTICS,
)
