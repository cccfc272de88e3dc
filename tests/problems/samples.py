"""A small valid file for each input format, with a reader whose results can be compared."""

import json
from collections.abc import Callable
from typing import NamedTuple

from algofit.core.registry import make_family
from algofit.families.align.matrices import read_matrix_text
from algofit.families.align.problem import AlignmentProblem
from algofit.families.astar.problem import GridPathProblem
from algofit.families.clustering.readers import read_points
from algofit.families.graphs.cut_problem import CutProblem
from algofit.families.knapsack.problem import KnapsackProblem
from algofit.families.pricing.problem import ValuationProblem
from algofit.families.targets.scenario.irace import read_irace_scenario
from algofit.families.targets.scenario.smac import read_smac_scenario
from algofit.families.tsp.problem import TourProblem
from algofit.families.voting.problem import ElectionProblem
from algofit.problems.graph import IndependentSetProblem
from algofit.problems.mip import ProgramProblem
from algofit.selection.features import cnf
from algofit.selection.tables.problem import RunsProblem
from algofit.selection.tables.spreadsheets import read_sheet, read_sheets
from algofit.spaces import read_space


class FormatSample(NamedTuple):
    """A sample file with its reader.

    `keywords` lists its case-insensitive words, and `dependencies` names the other samples that
    must be in the same directory.
    """

    read: Callable
    text: str
    comment_prefix: str = "#"
    keywords: str = ""
    dependencies: tuple[str, ...] = ()


def make_digest_reader(problem):
    return lambda path: [instance.digest for instance in problem.read(path)]


def read_graph_digest(path):
    data = IndependentSetProblem().read(path)[0].data
    assert len(data.starts) == len(data.ids) + 1
    assert ((data.neighbours >= 0) & (data.neighbours < len(data.ids))).all()
    return data.digest


def read_labelled_points(path):
    data = read_points(path, None, ())
    return data.digest, str(data.labels)


def read_queries(path):
    instances = GridPathProblem().read(path)
    assert all(
        i.data.grid.get_region(i.data.start) == i.data.grid.get_region(i.data.goal)
        for i in instances
    )
    return [instance.digest for instance in instances]


def read_aslib(path):
    return (
        RunsProblem().read_together(list(path.parent.iterdir()))[0].data.evidence.compute_digest()
    )


def read_sheet_pair(runs, features):
    return read_sheets(read_sheet(runs), read_sheet(features), 10, False)[1].compute_digest()


def read_runs(path):
    return read_sheet_pair(path, path.with_name("features.csv"))


def read_features(path):
    return read_sheet_pair(path.with_name("long.csv"), path)


def read_formula(path):
    return cnf.compute_degrees_features(cnf.read_instance(path))


def summarize_space(path):
    space = read_space(path)
    return list(space), space.forbidden, space.build_configuration()


def make_scenario_reader(read):
    def summarize_scenario(path):
        plan = read(path)
        numbers = [plan.tune_arguments[name] for name in ("max_runs", "time_limit", "budget")]
        return plan.metric, plan.presets, numbers, len(plan.tune_arguments["instances"])

    return summarize_scenario


def make_settings_reader(solver):
    return make_family(solver, {}).read_settings


def build_arff_sample(attributes, *rows):
    declarations = "".join(f"@ATTRIBUTE {name} STRING\n" for name in attributes.split())
    text = (
        f"@RELATION r\n@ATTRIBUTE instance_id STRING\n@ATTRIBUTE repetition NUMERIC\n{declarations}"
    )
    keywords = "@RELATION @ATTRIBUTE @DATA repetition algorithm runtime runstatus fold ok timeout"
    return FormatSample(read_aslib, text + "\n".join(["@DATA", *rows, ""]), "%", keywords, ASLIB)


ASLIB = (
    *("description.txt", "algorithm_runs.arff", "feature_values.arff", "feature_costs.arff"),
    *("feature_runstatus.arff", "cv.arff"),
)
read_cut, read_knapsack, read_tour = map(
    make_digest_reader, (CutProblem(), KnapsackProblem(), TourProblem())
)
read_alignment = make_digest_reader(AlignmentProblem())
read_program = make_digest_reader(ProgramProblem())
CONFIGSPACE = {
    "hyperparameters": [
        {"type": "categorical", "name": "a", "choices": ["x", "y"], "default_value": "x"},
        {"type": "uniform_float", "name": "b", "lower": 1, "upper": 9.5, "log": True},
        {"type": "normal_int", "name": "c", "mu": 3, "sigma": 2},
        {"type": "ordinal", "name": "d", "sequence": [1, 2]},
    ],
    "conditions": [{"type": "EQ", "child": "b", "parent": "a", "value": "x"}],
    "forbiddens": [{"type": "RELATION_LT", "left": "c", "right": "d"}],
}
MARKET = "%%MatrixMarket matrix "

SAMPLES = {
    "a.clq": FormatSample(
        read_graph_digest, "p edge 4 2\nn 1 2.5\ne 1 2\ne 2 3\n", "c", "p edge n e c"
    ),
    "a.graph": FormatSample(read_cut, "3 2 11\n1 2 9\n1 1 9 3 7\n1 2 7\n", "%"),
    "b.graph": FormatSample(read_graph_digest, "3 2\n2\n1 3\n2\n", "%"),
    "a.edges": FormatSample(read_graph_digest, "1 2\n2 3\n3 5\n"),
    "nx.edges": FormatSample(read_cut, "a b {'weight': 3}\nb c {'weight': -1.5}\nc d {}\n"),
    "gset.txt": FormatSample(read_cut, "5 4\n1 2 3\n2 3 -1.5\n3 4 2\n4 5 1\n"),
    "edges.csv": FormatSample(
        read_cut, "from,to,weight\na,b,3\nb,c,-1.5\nc,d,2\nd,e,2\n", "#", "from weight"
    ),
    "square.csv": FormatSample(read_cut, ",a,b,c\na,0,1.5,2\nb,1.5,0,3\nc,2,3,0\n"),
    "a.mtx": FormatSample(
        read_cut, MARKET + "coordinate real symmetric\n3 3 2\n2 1 .5\n3 2 1\n", "%", "real"
    ),
    "b.mtx": FormatSample(
        read_cut, MARKET + "coordinate real general\n2 2 2\n2 1 5\n1 2 5\n", "%", "real"
    ),
    "c.mtx": FormatSample(
        read_cut, MARKET + "array real symmetric\n2 2\n0\n1.5\n0\n", "%", "MatrixMarket"
    ),
    "a.kp": FormatSample(read_knapsack, "3\n10\n4 5.5\n3 4\n2 1\n"),
    "pisinger.csv": FormatSample(
        read_knapsack, "k1\nn 2\nc 9\nz 4\n1,4,5,1\n2,3,6,0\n-----\n", "#", "n c z"
    ),
    "items.csv": FormatSample(
        read_knapsack, "id,value,size,capacity\na,4.5,5,9.5\nb,3,6,9.5\n", "#", "value"
    ),
    "a.lp": FormatSample(read_program, "Maximize\n x + 2 y\nSubject To\n x + y <= 1\nEnd\n", "\\"),
    "a.mps": FormatSample(read_program, "NAME a\nROWS\n N o\nCOLUMNS\n x o 1\nRHS\nENDATA\n", "*"),
    "a.fa": FormatSample(read_alignment, ">one\nMKV-LA\n>two\nM--ELA\n", ";"),
    "a.a3m": FormatSample(read_alignment, ">one\nMKLA\n>two\nM-eeLAq\n"),
    "a.phy": FormatSample(read_alignment, "2 6\none MKV\ntwo M--\n-LA\nELA\n"),
    "a.aln": FormatSample(
        read_alignment, "CLUSTAL W\n\none  MKV-\ntwo  M--E\n     *\n", "#", "CLUSTAL"
    ),
    "a.sto": FormatSample(
        read_alignment, "# STOCKHOLM 1.0\none MKV.LA\ntwo M--ELA\n//\n", "#", "STOCKHOLM"
    ),
    "a.msf": FormatSample(
        read_alignment,
        "!!AA_MULTIPLE_ALIGNMENT\n\n MSF: 6 Type: P Check: 0 ..\n\n"
        " Name: one Len: 6 Check: 0 Weight: 1.00\n Name: two Len: 6 Check: 0 Weight: 1.00\n\n"
        "//\n\none MKV.LA\ntwo M..ELA\n",
        "",
    ),
    "matrix.txt": FormatSample(
        lambda path: read_matrix_text(str(path)), " A C\nA 2 -1.5\nC -1.5 2\n", "#", "A"
    ),
    "points.csv": FormatSample(
        read_labelled_points, "x,y,label\n1.5,2,a\n3,-4.25,b\n5,7,a\n", "#", "x label"
    ),
    "bids.csv": FormatSample(
        make_digest_reader(ValuationProblem(dict.fromkeys(["auction", "bidder", "bid"]))),
        "auction,bidder,bid\n1,a,2.5\n1,b,4\n2,a,7\n",
        keywords="auction bid",
    ),
    "units.csv": FormatSample(
        make_digest_reader(ValuationProblem(dict.fromkeys(["buyer", "units", "value"]))),
        "buyer,units,value\na,1,2.5\na,2,4\nb,1,7\n",
    ),
    "a.toi": FormatSample(
        make_digest_reader(ElectionProblem()),
        "# NUMBER ALTERNATIVES: 3\n# NUMBER VOTERS: 5\n3: 1, 2, 3\n2: {2, 3}\n",
        keywords="NUMBER VOTERS",
    ),
    "a.map": FormatSample(
        read_queries, "type octile\nheight 2\nwidth 3\nmap\n..T\n...\n", "#", "height map T"
    ),
    "b.scen": FormatSample(
        read_queries, "version 1\n0 a.map 3 2 0 0 2 1 3\n", "#", "version", ("a.map",)
    ),
    "description.txt": FormatSample(
        read_aslib,
        "performance_measures: [runtime]\nperformance_type: [runtime]\nmaximize: [false]\n"
        "algorithm_cutoff_time: 10\nfeature_steps: {s: {provides: [f, g], requires: []}}\n",
        keywords="runtime false",
        dependencies=ASLIB,
    ),
    "algorithm_runs.arff": build_arff_sample(
        "algorithm runtime runstatus", "i,1,a,2,ok", "i,1,b,9,timeout", "j,1,a,3,ok", "j,1,b,1,ok"
    ),
    "feature_values.arff": build_arff_sample("f g", "i,1,1.5,?", "'j',1,2,3"),
    "feature_costs.arff": build_arff_sample("s", "i,1,0.5", "j,1,?"),
    "feature_runstatus.arff": build_arff_sample("s", "i,1,ok", "j,1,presolved"),
    "cv.arff": build_arff_sample("fold", "i,1,1", "j,1,2"),
    "long.csv": FormatSample(
        read_runs,
        "instance,solver,time,status\ni,a,2.5,ok\ni,b,9,timeout\nj,a,3,ok\nj,b,1,ok\n",
        keywords="instance solver time status ok timeout",
        dependencies=("features.csv",),
    ),
    "wide.csv": FormatSample(
        read_runs, "instance,a,b\ni,2.5,timeout\nj,3,1\n", dependencies=("features.csv",)
    ),
    "features.csv": FormatSample(
        read_features, "instance,f,g\ni,1.5,\nj,2,3\n", dependencies=("long.csv",)
    ),
    "a.cnf": FormatSample(read_formula, "p cnf 3 2\n1 -2 0\n2 3\n-1 0\n", "c", "p cnf c"),
    "a.pcs": FormatSample(
        summarize_space,
        "a categorical {x, y} [x]\nb real [1, 9.5] [2] log\nc [1, 5] [2]il\n"
        "d ordinal {lo, hi} [lo]\nb | a in {x} && d > lo\n{a=y, c=3}\n{(c > 4) && (d > lo)}\n",
        keywords="categorical real log in il ordinal",
    ),
    "parameters.txt": FormatSample(
        summarize_space,
        'a "-a " c (x, y)\nb "-b " r,log (1, 9.5) | a %in% c("x")\nn "" i (1, "b * 2")\n'
        '[forbidden]\na == "y" & n > 3\n[global]\ndigits = 2\n',
        keywords="r log i forbidden global digits",
    ),
    "a.json": FormatSample(summarize_space, json.dumps(CONFIGSPACE, indent=0) + "\n", ""),
    "a.yaml": FormatSample(
        summarize_space, "hyperparameters:\n- {type: uniform_int, name: a, lower: 1, upper: 5}\n"
    ),
    "irace.txt": FormatSample(
        make_scenario_reader(read_irace_scenario),
        'trainInstancesFile = "list.txt"\nconfigurationsFile <- "starts.txt"\n'
        "maxExperiments = 2 * 50\nboundMax = 5\ncapping = T\nparallel = 2\n",
        keywords="maxExperiments",
        dependencies=("parameters.txt", "list.txt", "starts.txt"),
    ),
    "smac.txt": FormatSample(
        make_scenario_reader(read_smac_scenario),
        "algo = ./run\nparamfile = a.pcs\nrun_obj = runtime\ncutoff_time 5\nruncount-limit = 9\n"
        "instance_file = list.txt\n",
        keywords="algo runtime",
        dependencies=("a.pcs", "list.txt"),
    ),
    "list.txt": FormatSample(
        lambda path: make_scenario_reader(read_smac_scenario)(path.with_name("smac.txt")),
        "one extra\n'two'\n",
        dependencies=("smac.txt", "a.pcs"),
    ),
    "starts.txt": FormatSample(
        lambda path: make_scenario_reader(read_irace_scenario)(path.with_name("irace.txt")),
        'a b n\n1 "x" 2 3\n2 y NA 2\n',
        dependencies=("irace.txt", "parameters.txt", "list.txt"),
    ),
    "scip.set": FormatSample(
        make_settings_reader("scip"), "separating/maxrounds = 3\nlp/presolving = FALSE\n"
    ),
    "highs.txt": FormatSample(
        make_settings_reader("highs"), "mip_heuristic_effort = 0.5\npresolve = off\n"
    ),
    "a.tsp": FormatSample(
        read_tour,
        "TYPE : TSP\nDIMENSION : 3\nEDGE_WEIGHT_TYPE : GEO\n"
        "NODE_COORD_SECTION\n1 0 0\n2 3.5 0\n3 3 -4\nEOF\n",
        keywords="TSP DIMENSION GEO NODE_COORD_SECTION EOF",
    ),
    "b.tsp": FormatSample(
        read_tour,
        "DIMENSION: 3\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: UPPER_ROW\n"
        "EDGE_WEIGHT_SECTION\n1 2\n3\nDISPLAY_DATA_SECTION\n1 0 0\n2 1 0\n3 0 2\n",
    ),
    "cities.csv": FormatSample(
        read_tour, "name,x,y\na,0,0\nb,3.5,0\nc,3,-4\n", keywords="name x y"
    ),
}
TABLES = [name for name in SAMPLES if name.endswith(".csv") and name != "pisinger.csv"]


def read_sample(directory, name, content, suffix=""):
    """Write `content` and the dependencies of sample `name` to `directory`, and parse it."""
    sample, path = SAMPLES[name], directory / (name + suffix)
    for other in set(sample.dependencies) - {name}:
        if not (directory / other).exists():
            (directory / other).write_text(SAMPLES[other].text)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    try:
        return sample.read(path)
    finally:
        path.unlink()
