"""Bloch-McConnell physics: pools, lineshapes, two solvers and the simulator that they serve."""
