"""Solvers for many small inverse problems at once. They know no MRI."""

from autoprotocol.inference.least_squares import Gaussian, by_differences, levenberg_marquardt

__all__ = ["Gaussian", "by_differences", "levenberg_marquardt"]
