"""The command line. Each command parses its arguments, calls the Python API and prints."""

from algofit.cli.app import main

__all__ = ["main"]
