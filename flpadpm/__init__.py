"""Federated early warning of student dropout."""

from typing import TYPE_CHECKING

from presentation.failure import BadInput, Failure

if TYPE_CHECKING:
    from flpadpm.api import Logs, evaluate, load_logs, logs_from_frames, predict, simulate

__all__ = [
    "BadInput",
    "Failure",
    "Logs",
    "evaluate",
    "load_logs",
    "logs_from_frames",
    "predict",
    "simulate",
]


def __getattr__(name: str) -> object:
    """Import the API on first use, so that the command line starts without torch or pandas."""
    if name not in __all__:
        raise AttributeError(f"module 'flpadpm' has no attribute '{name}'")
    from flpadpm import api

    return getattr(api, name)
