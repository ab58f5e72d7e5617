"""Pulseq files. Only the writers import pypulseq, which is slow to load."""
