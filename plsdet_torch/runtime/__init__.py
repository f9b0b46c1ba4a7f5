"""Running a model: limits, tiles, batches, buffers, graphs and transfers."""
