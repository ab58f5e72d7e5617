"""From signals to parameters."""
