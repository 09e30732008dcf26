"""A node's logs and model, opened for a command. Bad input fails before torch is imported."""

from pathlib import Path
from typing import TYPE_CHECKING

from presentation.imports import lasting_imports

if TYPE_CHECKING:
    import polars as pl

    from institution_node.logs.tables import Logs
    from institution_node.scoring.trained_node import TrainedNode


def trained_node(data: Path, state: Path) -> "TrainedNode":
    return _with_model(_logs(data, state), state)


def node_and_people(
    data: Path, state: Path, *, need_tutors: bool = False
) -> tuple["TrainedNode", "pl.DataFrame"]:
    from institution_node.logs.people import load_people

    logs = _logs(data, state)
    people = load_people(data, logs, need_tutors=need_tutors)
    return _with_model(logs, state), people


def _logs(data: Path, state: Path) -> "Logs":
    from institution_node.logs.folder import load_logs
    from institution_node.state.location import cache_in

    return load_logs(data, cache=cache_in(state))


def _with_model(logs: "Logs", state: Path) -> "TrainedNode":
    with lasting_imports():
        from institution_node.scoring.trained_node import TrainedNode
    return TrainedNode.open(logs, state)
