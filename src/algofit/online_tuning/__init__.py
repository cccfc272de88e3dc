"""Online tuning: a density over configurations that is updated after each instance of a stream."""
