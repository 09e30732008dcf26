"""`coordinator status`: whether one is running, its runs, and the members of one of them."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from coordinator.reports.history import History, NoRuns, open_history
from coordinator.store import Status, StoredRun
from flpadpm_proto.federation_pb2 import Label
from presentation.failure import BadInput
from presentation.terminal import print_table, say
from privacy.state_folder import occupation
from privacy.trust.certificate import Certificate, Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership, default_folder


def status(state: Path, federation: Path | None, run_id: str | None) -> dict[str, Any]:
    running = occupation(state) is not None
    if not Identity.exists(state):
        raise BadInput(
            f"There is no coordinator's state in {state}. Check --state, or start a run first."
        )
    own = Identity.stored(state, Role.COORDINATOR).certificate
    own.warn_of_expiry()
    membership = Membership(federation or default_folder())
    is_ours = membership.coordinator() == own
    listed = membership.members() if is_ours else {}
    runs: list[dict[str, Any]] = []
    shown, members = None, {}
    with suppress(NoRuns), open_history(state) as history:
        runs = [described(history, run) for run in history.runs()]
        shown = history.run(run_id).id
        members = {member.fingerprint: member for member in history.members(shown)}
    fields = "standing", "asked", "in_sums", "dropouts", "has_received"
    rows = [
        {"name": (members.get(key) or listed[key]).name, "fingerprint": key.hex()}
        | {field: getattr(members.get(key), field, None) for field in fields}
        | {"listed": key in listed if is_ours else None, "expires": _expiry(listed.get(key))}
        for key in members.keys() | listed.keys()
    ]
    return {
        "running": running,
        "state": state,
        "expires": _expiry(own),
        "federation": membership.folder.absolute() if is_ours else None,
        "folder_fingerprint": membership.fingerprint() if is_ours else None,
        "warnings": [text for party in (own, *listed.values()) if (text := party.expiry_warning)],
        "runs": runs,
        "run": shown,
        "members": sorted(rows, key=lambda row: (row["name"], row["fingerprint"])),
    }


def described(history: History, run: StoredRun) -> dict[str, Any]:
    times = (time and time.isoformat() for time in history.times(run.id))
    return {
        "id": run.id,
        "status": run.status,
        "model": run.plan.model,
        "label": Label.Name(run.plan.label).removeprefix("LABEL_").lower(),
        "rounds": run.plan.rounds,
        "rounds_done": run.rounds_done,
    } | dict(zip(("started", "last_attempt", "ended"), times, strict=True))


def show(found: dict[str, Any]) -> None:
    runs = found["runs"]
    say(f"{'A' if found['running'] else 'No'} coordinator is running from {found['state']}")
    if found["federation"]:
        say(f"Membership folder: {found['federation']} ({found['folder_fingerprint']})")
    else:
        say("To see who is listed, give the --federation that holds its certificate.")
    if not runs:
        say("No run has started.")
    else:
        say()
        print_table(
            ("Run", "Status", "Model", "Rounds", "Started", "Last attempt"),
            (
                (
                    *(run["id"], run["status"], run["model"]),
                    f"{run['rounds_done']:,} of {run['rounds']:,}",
                    *(_local(run["started"]), _local(run["last_attempt"])),
                )
                for run in runs
            ),
        )
        if runs[-1]["status"] is Status.UNFINISHED and not found["running"]:
            say("The coordinator run command that started the last run resumes it.")
    if found["members"]:
        say(f"\nMembers, and their part in run {found['run']}:" if runs else "")
        fields = "name", "standing", "asked", "in_sums", "dropouts", "has_received", "listed"
        print_table(
            ("Member", "Standing", "Asked", "In a sum", "Dropouts", "Has result", "Listed"),
            ([member[field] for field in fields] for member in found["members"]),
        )


def _expiry(certificate: Certificate | None) -> str | None:
    return certificate.expires.date().isoformat() if certificate else None


def _local(time: str | None) -> str | None:
    return time and f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}"
