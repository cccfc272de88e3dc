"""Tables of algorithm runs and of instance features."""

from algofit.selection.tables.performance_data import Group, Layout, PerformanceData, Plans
from algofit.selection.tables.problem import Row, RunsProblem

__all__ = ["Group", "Layout", "PerformanceData", "Plans", "Row", "RunsProblem"]
