"""The configuration space and presets of HiGHS. No tolerance or limit is tuned."""

from algofit.core.space import Choice, Configuration, Space

_DEFAULT_ON, _DEFAULT_OFF = (True, False), (False, True)
_IF_PRESOLVING = {"presolve": ("choose", "on")}

SPACE = Space(
    Choice("presolve", ("choose", "off"), "presolving"),
    Choice("mip_root_presolve_only", _DEFAULT_OFF, "presolving at the root only", _IF_PRESOLVING),
    Choice("mip_lifting_for_probing", (-1, 0, 1), "lifting while probing", _IF_PRESOLVING),
    Choice("mip_allow_restart", _DEFAULT_ON, "restarts", _IF_PRESOLVING),
    Choice("mip_detect_symmetry", _DEFAULT_ON, "symmetry detection"),
    Choice("mip_find_analytic_centre", _DEFAULT_ON, "computing the analytic centre"),
    Choice("mip_allow_cut_separation_at_nodes", _DEFAULT_ON, "cuts below the root"),
    Choice("mip_lp_age_limit", (10, 2, 5, 30), "how long an idle cut stays in the LP"),
    Choice("mip_pool_age_limit", (30, 3, 10, 100), "how long an idle cut or conflict is kept"),
    Choice("mip_pool_soft_limit", (10000, 1, 100, 1000), "the size of the cut and conflict pools"),
    Choice("mip_heuristic_effort", (0.05, 0.0, 0.01, 0.2, 0.5), "the share of work for heuristics"),
    Choice("mip_heuristic_run_feasibility_jump", _DEFAULT_ON, "the feasibility-jump heuristic"),
    Choice("mip_heuristic_run_rins", _DEFAULT_ON, "the RINS heuristic"),
    Choice("mip_heuristic_run_rens", _DEFAULT_ON, "the RENS heuristic"),
    Choice("mip_heuristic_run_root_reduced_cost", _DEFAULT_ON, "the reduced-cost heuristic"),
    Choice("mip_heuristic_run_zi_round", _DEFAULT_OFF, "the ZI rounding heuristic"),
    Choice("mip_heuristic_run_shifting", _DEFAULT_OFF, "the shifting heuristic"),
    Choice("mip_pscost_minreliable", (8, 0, 1, 2, 4, 16), "strong branchings before pseudocosts"),
    Choice("mip_lp_solver", ("choose", "ipx"), "the solver of the root LP"),
    Choice("simplex_scale_strategy", (2, 0, 4), "LP scaling"),
    Choice("simplex_dual_edge_weight_strategy", (-1, 0, 1, 2), "dual simplex pricing"),
    Choice("simplex_update_limit", (5000, 50, 200), "simplex steps between factorisations"),
)

NOT_PORTABLE = frozenset({"mip_find_analytic_centre"})
"""Never tuned, because HiGHS before 1.16 rejects an options file that names it."""

_NO_HEURISTICS: Configuration = {
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}
_CHEAP_NODES: Configuration = {
    "mip_pscost_minreliable": 0,
    "mip_allow_cut_separation_at_nodes": False,
}
_SHORT_ROOT: Configuration = {"mip_allow_restart": False, "mip_detect_symmetry": False}

PRESETS: tuple[Configuration, ...] = (
    _NO_HEURISTICS | _CHEAP_NODES | _SHORT_ROOT,
    _NO_HEURISTICS | _SHORT_ROOT,
    _CHEAP_NODES | _SHORT_ROOT,
    _NO_HEURISTICS,
    {"mip_heuristic_effort": 0.5, "mip_pscost_minreliable": 2},
)
