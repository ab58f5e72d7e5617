"""Everything that is drawn. No other package imports Matplotlib."""
