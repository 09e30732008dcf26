"""A node's logs and model, opened for a command. Bad input fails before torch is imported."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from institution_node.scoring.trained_node import TrainedNode


def trained_node(data: Path, state: Path) -> "TrainedNode":
    from institution_node.logs.folder import load_logs
    from institution_node.state import cache_in

    logs = load_logs(data, cache=cache_in(state))
    from institution_node.scoring.trained_node import TrainedNode

    return TrainedNode.open(logs, state)
