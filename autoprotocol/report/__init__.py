"""Figures and HTML reports. No other package imports Matplotlib."""
