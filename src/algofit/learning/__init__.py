"""Searches that train a network. No other package imports PyTorch."""
