"""Raw data and its files, coil sensitivities, and the encoding from images to k-space."""
