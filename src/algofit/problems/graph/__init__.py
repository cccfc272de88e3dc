"""Undirected graphs with vertex weights or edge weights."""

from algofit.problems.graph.instance import Graph
from algofit.problems.graph.problem import IndependentSetProblem
from algofit.problems.graph.weighted import WeightedGraph

__all__ = ["Graph", "IndependentSetProblem", "WeightedGraph"]
