"""The options that several of the node's commands take."""

from pathlib import Path
from typing import Annotated

import typer

from models.catalogue import SCHEDULES
from presentation.command import option
from presentation.failure import BadInput

DEFAULT_COORDINATOR = "127.0.0.1:50051"

_DATA = option("data", "DIR", "The folder of LMS exports.")
Data = Annotated[Path, _DATA]
OptionalData = Annotated[Path | None, _DATA]
State = Annotated[Path | None, option("state", "DIR", "Where the key, ledger and model are kept.")]
Name = Annotated[str | None, option("name", "NAME", "The name that the other members see.")]
Coordinator = Annotated[str, option("coordinator", "HOST:PORT", "Where to dial.")]
ScoreOnly = Annotated[bool, option("score-only", None, "Receive the model, and send nothing.")]
Epsilon = Annotated[
    float | None, option("epsilon", "ε", "The privacy budget of one run. By default, 3.")
]


def known_model(name: str) -> str:
    if name not in SCHEDULES:
        raise BadInput(f"There is no model called '{name}'. Choose from: {', '.join(SCHEDULES)}.")
    return name


Model = Annotated[
    str, typer.Option(metavar="NAME", help=", ".join(SCHEDULES), callback=known_model)
]
