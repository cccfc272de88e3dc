"""Families for mixed-integer programs: solver back ends, and plug-ins for SCIP."""
