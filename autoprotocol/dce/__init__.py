"""Tracer-kinetic maps from dynamic contrast-enhanced MRI, after Dikaios (2020)."""
