"""Differentially private selection of a configuration."""
