import gzip
import io
import itertools

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from algofit import InputError
from algofit.families.graphs.cut_problem import CutProblem
from algofit.problems.graph import WeightedGraph

EDGES, WEIGHTS = [(0, 1), (1, 2), (2, 3), (3, 4)], [3, -1.5, 2, 1]
PATH_GRAPH = WeightedGraph(range(5), EDGES, WEIGHTS)
MATRIX = np.diag(WEIGHTS, 1) + np.diag(WEIGHTS, -1)
ROWS = [",".join(f"{entry:g}" for entry in row) for row in MATRIX]

EQUIVALENT_FILES = {
    "G1": "5 6 J\n1 2 3\n2 3 -1.5\n3 4 2\n4 5 1\n1 3 0\n1 4 0\n",
    "g05_5.0": "5 4 \r\n1 2 3\r\n3 2 -1.5\r\n3 4 2\r\n4 5 1\r\n",
    "both-ways.edges": "0 1 3\n1 0 3\n1 2 -1.5\n2 3 2\n3 4 1\n4 4 9\n",
    "networkx.edges": "a b {'weight': 3}\nb c {'x': 0, 'weight': -1.5}\nc d {'weight': 2}\nd e {}",
    "gephi.csv": "Source;Target;Label;Weight\n1;2;;3\n2;3;road;-1.5\n3;4;;2\n4;5;7;1\n",
    "names.csv": 'from,to,w\nAda L,"Bob, Jr",3\n"Bob, Jr",Cy,-1.5\nCy,Di,2\nDi,Ed,1\n',
    "timed.tsv": "% konect\n1\t2\t3\t99\n2\t3\t-1.5\t99\n3\t4\t2\t99\n4\t5\t1\t99\n",
    "commas.csv": "1;2;3\n2;3;-1,5\n3;4;2\n4;5;1\n",
    "a.dimacs": "p edge 5 4\ne 1 2 3\ne 2 3 -1.5\ne 3 4 2\ne 4 5 1\n",
    "a.graph": "5 4 1\n2 3\n1 3 3 -1.5\n2 -1.5 4 2\n3 2 5 1\n4 1\n",
    "a.mtx": "%%MatrixMarket matrix coordinate real symmetric\n5 5 4\n"
    "2 1 3\n3 2 -1.5\n4 3 2\n5 4 1",
    "bare.csv": "\n".join(ROWS),
    "trailing.csv": ",\n".join(ROWS) + ",\n",
    "spaces.txt": "\n".join(ROWS).replace(",", "  "),
    "headed.csv": "\n".join(["a,b,c,d,e", *ROWS]),
    "pandas.csv": "\n".join([",0,1,2,3,4", *(f"{k},{row}" for k, row in enumerate(ROWS))]),
}


def read_graph(path, goal="cut"):
    (instance,) = CutProblem(goal).read(path)
    return instance.data


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_read_equivalent_formats_returns_same_graph(name, tmp_path):
    (tmp_path / name).write_bytes(EQUIVALENT_FILES[name].encode())
    assert CutProblem().recognises(tmp_path / name)
    assert read_graph(tmp_path / name).digest == PATH_GRAPH.digest


@pytest.mark.parametrize(
    ("text", "edge_count"),
    [
        ("1 2\n2 3\n", 2),
        ("1 2\n2 3\n3 1\n", 3),
        ("3 2\n3 1 1\n2 3 1\n", 2),
        ("0 1 1\n1 0 1\n1 1 0", 3),
    ],
)
def test_read_small_square_file_distinguishes_matrix_from_edge_list(text, edge_count, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    graph = read_graph(tmp_path / "a.txt")
    assert (len(graph.ids), graph.units.tolist()) == (3, [1] * 2 * edge_count)


def test_matrix_from_file_or_object_has_same_digest(tmp_path):
    matrix = MATRIX + np.diag([1, 0, -2, 0, 0.25])
    sparse, buffer = scipy.sparse.coo_array(matrix), io.BytesIO()
    np.save(buffer, matrix)
    (tmp_path / "a.npy.gz").write_bytes(gzip.compress(buffer.getvalue()))
    np.savetxt(tmp_path / "a.txt", matrix)
    for kind, symmetry in itertools.product((matrix, sparse), ("general", "symmetric")):
        name = f"{type(kind).__name__}-{symmetry}.mtx"
        scipy.io.mmwrite(tmp_path / name, kind, symmetry=symmetry)
    problem = CutProblem("quadratic")
    objects = matrix, sparse, scipy.sparse.csr_matrix(matrix), nx.from_numpy_array(matrix)
    digests = {problem.adopt(data, "a").digest for data in objects}
    assert len(digests | {read_graph(path, "quadratic").digest for path in tmp_path.iterdir()}) == 1


@given(st.integers(1, 6), st.integers(0, 10**6))
def test_check_each_goal_matches_its_definition(size, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(size, size))
    matrix += matrix.T
    x, pairs = rng.choice([-1, 1], size), np.triu(matrix, 1)
    is_same_side = np.outer(x, x) > 0
    expected = {
        "cut": pairs[~is_same_side].sum(),
        "agreement": np.abs(pairs)[is_same_side == (pairs > 0)].sum(),
        "quadratic": x @ matrix @ x,
    }
    for goal, value in expected.items():
        problem = CutProblem(goal)
        graph = problem.adopt(nx.from_numpy_array(matrix), "a").data
        assert problem.check(graph, np.flatnonzero(x > 0).tolist()) == pytest.approx(value)


def test_adopt_multigraph_sums_parallel_edges():
    graph = CutProblem().adopt(nx.MultiGraph([("a", "b"), ("b", "a")]), "a").data
    assert CutProblem().check(graph, ["a"]) == 2


@pytest.mark.parametrize("solution", [[0, 0], [7]])
def test_check_repeated_or_unknown_vertex_raises(solution):
    with pytest.raises(ValueError, match="repeat or are not"):
        CutProblem().check(PATH_GRAPH, solution)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "5 4\n1 2 3\n2 3 1\n", "line 1: may be an edge, or count 5 vertices and 4 edges"),
        ("a.txt", "1 2 3\n2 3 nan\n", "line 2: a weight is 'nan'"),
        ("a.txt", "1 2 3\n2 3\n3 4 1\n4 5 1\n5 6 1", "line 2: a weight is missing"),
        ("a.txt", "1 2 3\n2 1 4\n", "the edge of 1 and 2 has the weights 3 and 4"),
        ("a.csv", "1;2;1,500\n2;3;1\n", "line 1: 1,500 is ambiguous"),
        ("a.txt", "1000000000 2\n1 2 1\n2 3 1\n", "line 1: declares 1,000,000,000 vertices"),
        ("a.csv", "1,2,5\n2 3 5\n", "line 1: expected an edge of two vertices"),
        ("a.csv", "weight,source,target\n5,1,2\n", "line 1: the first two columns"),
        ("a.csv", ",source,target,weight\n0,1,2,5\n", "line 1: the first two columns"),
        ("a.csv", "source,target,weight\na,b,1\nTotal,,1\n", "line 3: a vertex is missing"),
        ("a.csv", "\n".join(ROWS[:4]).replace("-1.5", "1"), "line 1: has 5 numbers"),
        (
            "a.csv",
            "\n".join([*ROWS[:4], "0,0,0,7,0"]),
            "the entry at 4, 5 differs from the entry at 5, 4",
        ),
        ("a.csv", "\n".join([*ROWS[:4], "0,0,0,1,1"]), "has a nonzero diagonal.*`goal=quadratic`"),
        ("a.txt", "1 2 3\n2 3 1\n3 1 2\n", "may be a matrix or an edge list"),
        ("a.csv", "gene,partner,score\na,b,1\n", "line 1: .* or the headings source, target"),
        ("a.npy", "not NumPy's", "not a complete NumPy array"),
        ("a.mtx", "%%MatrixMarket matrix array real general\n9000 9000\n1\n", "5,000 rows"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 3 1\n", "line 3"),
        ("a.dimacs", "p edge 2000000 0\n", "over 1,000,000 vertices"),
    ],
)
def test_read_malformed_file_raises_with_location(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_graph(tmp_path / name)


def test_read_pickled_array_raises(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[None]]), allow_pickle=True)
    with pytest.raises(InputError, match="without objects"):
        read_graph(tmp_path / "a.npy")


@pytest.mark.parametrize(
    "data",
    [np.ones((2, 3)), np.ones((0, 0)), np.full((2, 2), np.inf), np.eye(2) * 1j, nx.Graph(), {}],
)
def test_adopt_invalid_object_raises(data):
    with pytest.raises(InputError, match="instance 0"):
        CutProblem().adopt(data, "instance 0")


@given(
    st.sampled_from(list(EQUIVALENT_FILES)),
    st.integers(0, 80),
    st.integers(0, 5),
    st.text('pe %0-19,;"\n\t.{', max_size=4),
)
def test_read_mutated_file_returns_valid_graph_or_raises_input_error(
    tmp_path_factory, name, start, length, insert
):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(
        (
            EQUIVALENT_FILES[name][:start] + insert + EQUIVALENT_FILES[name][start + length :]
        ).encode()
    )
    try:
        graph = read_graph(path)
    except InputError:
        return
    assert (graph.neighbours < len(graph.ids)).all()
    assert np.isfinite(graph.units).all()
