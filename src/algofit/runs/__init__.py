"""Running families on instances: workers, limits and the run log."""
