"""Image series to image series with less noise."""
