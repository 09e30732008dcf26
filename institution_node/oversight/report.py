"""A node's privacy report: its ledger's guarantees, and what its audit log says was sent."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from institution_node.oversight.guarantees import guarantees_of
from institution_node.policy import LIMITS, Policy
from institution_node.settings import load_settings
from privacy.budget.audit import SENT, AuditLog
from privacy.budget.ledger import Ledger, now
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity


def privacy_report(state: Path, data: Path | None) -> dict[str, Any]:
    ledger, audit = Ledger(state), AuditLog(state)
    audit.check_ledger(ledger)
    report = guarantees_of(ledger, policy_in_force(ledger, data))
    entries = audit.entries()
    for run in report["runs"]:
        run["sent"] = _sent([e for e in entries if e["event"] == SENT and e["run"] == run["id"]])
    named = Identity.exists(state)
    return report | {
        "institution": Identity.open(state, None, Role.MEMBER).certificate.name if named else "",
        "written": now().isoformat(),
        "software": f"flpadpm {version('flpadpm')}",
        "audit_log": {"entries": len(entries), "first_break": audit.first_break()},
    }


def policy_in_force(ledger: Ledger, data: Path | None) -> Policy:
    """The data folder's policy or, without one, that of the latest run with DP."""
    if data:
        return load_settings(data).privacy
    budgets = [run.budget for run in ledger.runs() if run.budget]
    return Policy.model_validate(budgets[-1].model_dump(include=LIMITS) if budgets else {})


def _sent(entries: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "updates": len(entries),
        "bytes": sum(entry["bytes"] for entry in entries),
        "to": sorted({entry["to"] for entry in entries}),
        "first": entries[0]["time"] if entries else None,
        "last": entries[-1]["time"] if entries else None,
    }
