"""Types and utilities that every other layer uses."""
