"""`institution_node serve`: its options, and how it stops. Importing this loads nothing heavy."""

from dataclasses import dataclass
from pathlib import Path

from presentation.stopping import stopping_with


@dataclass(frozen=True, kw_only=True)
class Options:
    """The command's flags. None leaves a choice to `institution.toml` or to its default."""

    data: Path
    name: str | None
    coordinator: str
    federation: Path | None
    state: Path | None
    epsilon: float | None
    no_dp: bool
    score_only: bool
    once: bool
    device: str


def serve(options: Options) -> None:
    with stopping_with("Stopped. The ledger is up to date, and the same command carries on."):
        from institution_node.serving.attendance import attend

        attend(options)
