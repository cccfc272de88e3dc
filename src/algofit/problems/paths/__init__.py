"""Problems on graphs with edge lengths whose solution is a predecessor tree rooted at a source."""

from algofit.problems.paths.instance import NO_PREDECESSOR, LengthGraph
from algofit.problems.paths.problem import PathProblem, PredecessorTree

__all__ = ["NO_PREDECESSOR", "LengthGraph", "PathProblem", "PredecessorTree"]
