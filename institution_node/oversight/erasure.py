"""Taking one learner out of all that a node has made from its logs."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from institution_node.advice.page_data import learners_in
from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs
from institution_node.state.location import (
    CACHE,
    OPT_OUTS,
    check_erasures,
    has_state,
    one_machine_state,
)
from institution_node.state.outputs import outputs
from presentation.failure import BadInput
from presentation.files import is_page, replacing
from presentation.frames import remove_rows
from privacy.budget.audit import ERASED, AuditLog
from privacy.state_folder import locked


@dataclass(frozen=True)
class Erasure:
    enrolments: int
    opt_outs: Path
    outputs: dict[str, int]  # the rows taken out of each file
    deleted: list[str]  # the pages that named the learner
    model_rebuilt: bool


def erase(learner: str, data: Path, state: Path) -> Erasure:
    """Safe to repeat. The ledger keeps a keyed hash, lest the learner's budget start again."""
    if not has_state(state):
        # Going on would report an erasure, while the real node's lists and model kept the learner.
        raise BadInput(
            f"There is no node's state in {state}, so nothing was erased. If the node ran with "
            "--state, give the same folder here. If none has run yet, list the learner in "
            f"{data / 'excluded.csv'}, and write any file of counts again."
        )
    learner = learner.strip()
    # Before the node first served, `check` without --state kept its files in the default place.
    places = dict.fromkeys([state, one_machine_state(data)])
    with locked(state, remedy="Stop the node, erase the learner, and start it again."):
        check_erasures(state, data)
        enrolments = load_logs(data).enrolments.filter(learner=learner).height
        noted = dict.fromkeys(path for place in places for path in outputs(place))
        written = [path for path in noted if path.exists()]
        pages = [path for path in written if is_page(path) and learner in learners_in(path)]
        removed = {
            str(path): remove_rows(path, "learner", learner)
            for path in written
            if not is_page(path)
        }
        for path in pages:
            path.unlink()
        listed = _listed(data / OPT_OUTS)
        if not (enrolments or pages or any(removed.values()) or learner in listed):
            raise BadInput(
                f"No learner in {data} or in the node's outputs has that id. Give it as the "
                "`learner` column of a risk list spells it."
            )
        if learner not in listed:
            with replacing(data / OPT_OUTS) as file:
                pl.DataFrame({"learner": [*listed, learner]}).write_csv(file)
        for cache in filter(Path.exists, (place / CACHE for place in places)):
            shutil.rmtree(cache)
        rebuilt = _rebuild_model(data, state)
        facts = {"enrolments": enrolments, "rows": sum(removed.values())}
        AuditLog(state).record(ERASED, **facts, listed_in=(data / OPT_OUTS).resolve())
    return Erasure(enrolments, data / OPT_OUTS, removed, [*map(str, pages)], rebuilt)


def _listed(path: Path) -> list[str]:
    return pl.read_csv(path, infer_schema=False)["learner"].to_list() if path.exists() else []


def _rebuild_model(data: Path, state: Path) -> bool:
    """The local model was tuned on the learner without noise, so it is tuned afresh."""
    from institution_node.scoring.local_model import FEDERATED
    from institution_node.scoring.tuning import build_local_model
    from institution_node.training.device import prepare_device

    if not (state / FEDERATED).exists():
        return False
    build_local_model(state, Timeline(load_logs(data)), prepare_device("cpu"))
    return True
