"""A fit's record and its output directory."""
