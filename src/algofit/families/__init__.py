"""One package for each problem domain."""
