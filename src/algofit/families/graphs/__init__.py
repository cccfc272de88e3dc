"""Families for maximum-weight independent set, minimum-weight vertex cover and maximum cut."""
