"""Families that tune one component of SCIP's branch and cut to minimize the tree size."""
