"""A consortium that lives in one folder: a real coordinator and node, and two light peers."""

import hashlib

import numpy as np
import torch

from coordinator.cli import app as coordinator
from coordinator.launch import coordinate
from coordinator.reports.history import open_history
from coordinator.settings import Settings, Waits
from flpadpm.processes import free_address
from institution_node.cli import app as node
from institution_node.connection.client import take_part
from institution_node.examples.holdout import hash_ids
from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs
from institution_node.policy import Policy
from institution_node.scoring.local_model import FEDERATED, FILE, LocalModel
from institution_node.serving.node import Node
from institution_node.state.enrolment import checked_ledger
from privacy.budget.audit import AuditLog
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership
from tests.commands import PATIENCE, invoke_json
from tests.coordinator.federation import Light, in_thread
from tests.institution_node.risks import predict

MEMBERS = "north", "east", "west"  # the first is the real node
FINISHED, UNFINISHED = {"rounds": 2, "local_steps": 2}, {"rounds": 4, "local_steps": 2}


def participants(root):
    real = Node(
        Timeline(load_logs(root / "logs")),
        policy=Policy(),
        score_only=False,
        ledger=checked_ledger(root / "north"),
        membership=Membership(root / "federation"),
        device=torch.device("cpu"),
    )
    peers = [Light(0.01, has_outcomes=True) for _ in MEMBERS[1:]]
    for peer in peers:
        peer.has_finished = real.has_finished
    return [real, *peers]


def hold_run(root, parties, plan, wait_limit=PATIENCE):
    address, folder = free_address(), root / "federation"
    nodes = [
        in_thread(
            take_part,
            party,
            address=address,
            identity=Identity.open(root / name, name, Role.MEMBER),
            membership=Membership(folder),
        )
        for name, party in zip(MEMBERS, parties, strict=True)
    ]
    where = {"listen": address, "federation": folder, "state": root / "coordinator"}
    result = coordinate(Settings(**where, **plan, waits=Waits(limit=wait_limit)))
    for each in nodes:
        each.result(PATIENCE)
    return result


def observe(root):
    """What this release makes of the state: values that must be exact, and rounded numbers."""
    state, logs = root / "north", load_logs(root / "logs")
    ledger, audit = checked_ledger(state), AuditLog(state)
    where = "--state", root / "coordinator"
    status = invoke_json(coordinator, "status", *where, "--federation", root / "federation")
    declared = invoke_json(coordinator, "privacy-report", *where)
    spent = invoke_json(node, "privacy-report", "--state", state)
    hashes = hash_ids(logs.enrolments["learner"], key=ledger.key)
    with open_history(root / "coordinator") as history:
        shared = [_digest(history.shared(run.id)) for run in history.runs()]
        sums = [[one.nodes for one in history.rounds(run.id)] for run in history.runs()]
    exact = {
        "folder": status["folder_fingerprint"],
        "keys": [
            Identity.open(root / m, m, Role.MEMBER).certificate.fingerprint.hex() for m in MEMBERS
        ],
        "runs": [[r["id"], r["status"], r["rounds_done"], r["rounds"]] for r in status["runs"]],
        "sums": sums,
        "shared": shared,
        "members": [[m["name"], m["asked"], m["in_sums"]] for m in status["members"]],
        "declared": declared["weakest"],
        "steps": [run.steps for run in ledger.runs()],
        "learners": [_digest(ledger.learners(run.id).tobytes()) for run in ledger.runs()],
        # If ids hashed differently, every learner's lifetime budget would start again.
        "recognised": [int(np.isin(learners, hashes).sum()) for _, learners in ledger.entries()],
        "audit": [len(audit.entries()), audit.first_break()],
    }
    close = {"epsilon": [spent["epsilon"], *(run["epsilon"] for run in spent["runs"])]}
    for name in FEDERATED, FILE:
        risks = predict(LocalModel.load(state / name), Timeline(logs), day=21)
        close[name] = risks.sort("learner", "course")["risk"].head(12).to_list()
    return {"exact": exact, "close": close}


def _digest(content):
    return hashlib.sha256(content).hexdigest()
