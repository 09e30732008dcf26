"""What each member declared and contributed. The coordinator cannot check a declaration."""

import math
from pathlib import Path
from typing import Any

from coordinator.reports.history import MemberHistory, open_history
from presentation.terminal import print_table, say


def privacy_report(state: Path) -> dict[str, Any]:
    runs: list[dict[str, Any]] = []
    with open_history(state) as history:
        for run in history.runs():
            members = [_member(member) for member in history.members(run.id)]
            runs.append(
                {"id": run.id, "status": run.status, "rounds_done": run.rounds_done}
                | {"weakest": _weakest(members), "members": members}
            )
    return {"weakest": _weakest([m for run in runs for m in run["members"]]), "runs": runs}


def _member(history: MemberHistory) -> dict[str, Any]:
    """A member may come back with another policy, and the weakest that it declared counts."""
    declared = [one for one in history.declarations if not one.score_only]
    bounded = all(one.HasField("guarantee") for one in declared)

    def largest(field: str) -> float | None:
        values = [getattr(one.guarantee, field) for one in declared]
        sound = all(0 <= value < math.inf for value in values)
        return max(values, default=0.0) if bounded and sound else None

    return {
        "name": history.name,
        "fingerprint": history.fingerprint.hex(),
        "standing": history.standing,
        "epsilon": largest("epsilon"),
        "delta": largest("delta"),
        "asked": history.asked,
        "in_sums": history.in_sums,
        "refusals": history.refusals,
    }


def _weakest(members: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Of those who were asked to train, since an update may be sent and yet not be summed."""
    trained = [member for member in members if member["asked"]]
    if not trained:
        return None
    weakest = max(trained, key=lambda m: math.inf if m["epsilon"] is None else m["epsilon"])
    deltas = [member["delta"] for member in trained]
    delta = None if None in deltas else max(deltas)
    return {"name": weakest["name"], "epsilon": weakest["epsilon"], "delta": delta}


def show(report: dict[str, Any]) -> None:
    for run in report["runs"]:
        say(f"Run {run['id']} ({run['status']}, {run['rounds_done']} rounds)")
        print_table(
            ("Member", "Standing", "Declared ε", "δ", "Asked to train", "In a sum"),
            (
                (m["name"], m["standing"], *_guarantee(m), m["asked"], m["in_sums"])
                for m in run["members"]
            ),
        )
        for member in run["members"]:
            for reason in member["refusals"]:
                say(f"{member['name']} refused: {reason}")
        say()
    if weakest := report["weakest"]:
        epsilon, delta = _guarantee(weakest)
        terms = f"ε = {epsilon}, δ = {delta}" if delta else "none, as DP was off"
        say(f"The weakest guarantee for one run is that of {weakest['name']}: {terms}.")
        say("These are the members' own declarations. Each node's report has what it has spent.")
    else:
        say("No member has trained yet.")


def _guarantee(member: dict[str, Any]) -> tuple[str, str | None]:
    if member["epsilon"] is None or member["delta"] is None:
        return "unbounded", None
    return f"{member['epsilon']:g}", f"{member['delta']:g}"
