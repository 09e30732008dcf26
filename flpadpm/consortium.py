"""A real coordinator and real nodes on this machine, for one run."""

from collections.abc import Mapping
from pathlib import Path

from coordinator.enrolment import initialise as initialise_coordinator
from flpadpm.processes import Processes, free_address
from institution_node.state.enrolment import initialise as initialise_node

_PATIENCE_SECONDS = 600  # for the nodes to start, which on one machine they all do at once


def run_consortium(
    root: Path, members: Mapping[str, Path], *, rounds: int, log: Path | None = None
) -> None:
    """`members` have their data folders. Each gets `state` and `node.log` in its part of `root`.

    With no `log`, the coordinator's progress shows on this terminal.
    """
    federation, address = root / "federation", free_address()
    initialise_coordinator(federation, root / "coordinator")
    for name in members:
        initialise_node(name, federation, root / name / "state")
    with Processes() as processes:
        processes.start(
            "coordinator",
            ["run", "--rounds", rounds, "--listen", address, "--grace", _PATIENCE_SECONDS],
            ["--federation", federation, "--state", root / "coordinator"],
            log=log,
        )
        for name, data in members.items():
            processes.start(
                "institution_node",
                ["serve", "--data", data, "--coordinator", address, "--once"],
                ["--federation", federation, "--state", root / name / "state"],
                log=root / name / "node.log",
            )
        processes.wait()
