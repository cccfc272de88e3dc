"""Tolerant parsers for the tables, numbers and names in user-supplied files."""
