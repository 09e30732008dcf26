"""Building a model from its name."""

from collections.abc import Callable
from functools import partial
from threading import Lock

import torch

from models.dpm_mts import dpm_mts
from models.dropout_model import DropoutModel
from models.flpadpm import Flpadpm
from models.mfcn_vib import mfcn_vib

_BUILDERS: dict[str, Callable[[int], DropoutModel]] = {
    "flpadpm": partial(Flpadpm, summary_path=True),
    "flpadpm-paper": partial(Flpadpm, summary_path=False),
    "mfcn-vib": lambda _: mfcn_vib(),
    "dpm-mts": lambda _: dpm_mts(),
}
_seeding = Lock()  # torch's generator is one for all threads


def build(name: str, *, course_slots: int, seed: int) -> DropoutModel:
    """One seed gives every node the same start, so that their encoders agree for longer."""
    return seeded(partial(_BUILDERS[name], course_slots), seed)


def seeded(builder: Callable[[], DropoutModel], seed: int) -> DropoutModel:
    with _seeding, torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return builder()
