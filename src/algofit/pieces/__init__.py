"""Piecewise functions of one parameter: building, summing and maximising them."""
