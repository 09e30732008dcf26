"""What both sides of secure aggregation are given, and what each must make of it."""

import numpy as np

PARAMETERS = 125_000
_TOLERANCE = (
    1e-4  # A mean with one update too many or too few is out by about a hundred times this.
)


def updates_of(nodes: int, parameters: int) -> np.ndarray:
    return np.random.default_rng(0).normal(0, 0.1, (nodes, parameters)).astype(np.float32)


def check_mean(mean: np.ndarray, of: np.ndarray) -> None:
    if not (error := np.abs(mean - of.mean(0, np.float64)).max()) < _TOLERANCE:
        raise SystemExit(f"The mean of {len(of)} updates is out by {error}.")
