"""The held-out test, its bounds, and the decision between candidate and baseline."""
