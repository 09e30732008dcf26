"""Our accuracy beside LightGBM's: `python -m benchmarks.accuracy --help`."""
