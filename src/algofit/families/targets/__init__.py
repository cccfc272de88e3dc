"""Families for user-defined target algorithms: commands, Python functions and scenario files."""
