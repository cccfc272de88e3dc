import csv

import networkx as nx
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

import algofit
from algofit.problems.graph import Graph
from algofit.problems.graph.readers import read_graph

EQUIVALENT_FILES = {
    "a.clq": "c a path and a lone vertex\np edge 4 2\ne 1 2\ne 2 3\n",
    "b.txt": "P EDGE 4 4\r\nE 1 2\r\nE 2 1\r\n\r\nE 2 3\r\nE 3 2\r\n",
    "geometric.col": "p edge 4 2\nd 1 L2\nv 0.5 7\nx RADIUS 2\ne 1 2\ne 2 3\n",
    "pace.gr": "c PACE\np td 4 2\n1 2\n2 3\n",
    "a.graph": "% comment\n4 2\n2\n1 3\n2\n\n",
    "b.graph": "4 2 11\n1 2 9\n1 1 9 3 9\n1 2 9\n1\n",
    "a.mtx": "%%MatrixMarket matrix coordinate real symmetric\n4 4 2\n2 1 .5\n3 2 1\n",
    "b.mtx": "%MatrixMarket matrix coordinate pattern symmetric\n% 4 4 2\n2 1\n3 2\n",
    "a.edges": "1 2\n2 3\n4 4\n",
    "gset.txt": "4 2\n1 2 1\n2 3 1\n",
    "a.csv": "\ufeffMy graph\nFrom;To\n1;2\n;\n3;2\n4;4\n",
    "savetxt.txt": "1.0e+00 2.0e+00\n2.0e+00 3.0e+00\n4.0e+00 4.0e+00\n",
    "c.csv": "u,v,note\nann,bob,old friends\nbob,cy,\ndi,di,\n",
    "mixed.txt": "1 2\n2 b\nc c\n",
    "b.csv": 'source,target\nAda L,"Bob, Jr"\n"Bob, Jr",Cy\nDi,Di\n',
}


def get_edges(graph):
    spans = zip(graph.ids, graph.starts, graph.starts[1:], strict=False)
    return {
        frozenset((u, graph.ids[v])) for u, start, end in spans for v in graph.neighbours[start:end]
    }


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_read_graph_equivalent_formats_returns_same_graph(name, tmp_path):
    (tmp_path / name).write_bytes(EQUIVALENT_FILES[name].encode())
    assert read_graph(tmp_path / name).digest == Graph(range(4), [(0, 1), (1, 2)]).digest


def test_read_graph_networkx_and_scipy_output_round_trips(tmp_path):
    graph = nx.karate_club_graph()
    nx.write_edgelist(graph, tmp_path / "a.edges")
    scipy.io.mmwrite(tmp_path / "a.mtx", nx.to_scipy_sparse_array(graph))
    assert get_edges(read_graph(tmp_path / "a.edges")) == set(map(frozenset, graph.edges))
    assert read_graph(tmp_path / "a.mtx").digest == Graph.from_networkx(graph).digest


def test_run_networkx_graph_uses_node_weights_and_names():
    graph = nx.Graph([("a", "hub"), ("b", "hub")])
    assert algofit.run("mwis", graph)["instance 0"].solution == ["a", "b"]
    graph.nodes["hub"]["weight"] = 9
    assert algofit.run("mwis", [graph])["instance 0"].solution == ["hub"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.clq", "p edge 3 3\ne 1 2\n", "line 1: declares 3 edges but has 1"),
        ("a.clq", "p edge 3 1\ne 1 4\n", "line 2: a vertex is '4'"),
        ("a.clq", "p edge 1000000000 0\n", "line 1: the number of vertices"),
        ("a.clq", "p edge 2 0\nn 1 -2\n", "line 2: the weight is '-2'"),
        ("a.graph", "3 2\n2\n3\n\n", "listed at one end only"),
        ("a.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 2\n", "square"),
        ("a.edges", "1 2\n3\n", "line 2: expected an edge"),
        ("a.edges", "1 2\n2 x\n3 4\n", "line 2: expected two vertex numbers"),
        ("a.csv", "from,to\nn/a,2\n2,3\n3,4\n4,5\n", "line 2: expected two vertex numbers"),
        ("a.csv", "1,2\n#DIV/0!,3\n3,4\n", "line 2: expected two vertex numbers"),
        ("a.csv", "source,target\n", "holds no edges"),
        ("a.txt", "These are my notes\non the graphs here\n", "line 1: expected an edge"),
    ],
)
def test_read_graph_malformed_file_raises_with_location(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(algofit.InputError, match=message):
        read_graph(tmp_path / name)


@given(
    st.sampled_from(list(EQUIVALENT_FILES)),
    st.integers(0, 60),
    st.integers(0, 5),
    st.text('pe %0-19,"\n\t.', max_size=4),
)
def test_read_graph_mutated_file_returns_valid_graph_or_raises_input_error(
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
    except algofit.InputError:
        return
    assert all(0 <= vertex < len(graph.ids) for vertex in graph.neighbours)


def test_public_graph_has_published_size_and_score_within_optimum(data):
    with (data / "graphs/optima.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        graph = read_graph(data / "graphs" / row["file"])
        assert (len(graph.ids), len(graph.neighbours) // 2) == (int(row["n"]), int(row["m"]))
        score = algofit.run("mwis", graph, adaptive=True)["instance 0"].score
        assert 0.7 <= score / (len(graph.ids) - int(row["min_vertex_cover"])) <= 1
