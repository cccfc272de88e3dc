"""Searches that turn training instances into parameters."""
