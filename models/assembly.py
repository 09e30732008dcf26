"""Building a model from its name."""

from collections.abc import Callable
from functools import partial

import torch

from models.dropout_model import DropoutModel
from models.flpadpm import Flpadpm

_BUILDERS: dict[str, Callable[[int], DropoutModel]] = {
    "flpadpm": partial(Flpadpm, summary_path=True),
    "flpadpm-paper": partial(Flpadpm, summary_path=False),
}


def build(name: str, *, course_slots: int, seed: int) -> DropoutModel:
    """One seed gives every node the same start, so that their encoders agree for longer."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return _BUILDERS[name](course_slots)
