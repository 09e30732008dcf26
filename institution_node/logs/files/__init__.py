"""From a file's bytes to batches of raw cells, whatever they mean."""
