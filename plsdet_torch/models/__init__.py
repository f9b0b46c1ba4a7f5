"""The detectors, and the files that store them."""
