"""Per-instance algorithm selection, and the construction of portfolios."""
