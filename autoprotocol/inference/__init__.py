"""Solvers for many small inverse problems at once. They know no MRI."""
