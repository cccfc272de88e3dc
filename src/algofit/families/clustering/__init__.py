"""Clustering, scored against labels or by its cost."""
