"""A real node's training side, driven without a socket."""

import torch

from flpadpm_proto.federation_pb2 import LABEL_OUTCOME, Plan, Run
from institution_node.examples.timeline import Timeline
from institution_node.policy import Policy
from institution_node.serving.node import Node
from institution_node.state.enrolment import open_state
from models.assembly import build
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership

SHARED = build("flpadpm", course_slots=1, seed=0).read_shared()
PLAN = {"model": "flpadpm", "rounds": 4, "local_steps": 2, "learning_rate": 0.01, "final_rate": 1}


def run_of(name, **changes):
    return Run(id=name, plan=Plan(**PLAN | {"label": LABEL_OUTCOME, "horizon_days": 10} | changes))


def node_of(state, logs, *, score_only=False, **policy):
    membership = Membership(state.parent / "federation")
    if not membership.members():
        for name in "abc":
            membership.enrol(Identity.generate(name, Role.MEMBER).certificate)
    return Node(
        Timeline(logs),
        policy=Policy(**policy),
        score_only=score_only,
        ledger=open_state(state, "Northfield")[0],
        membership=membership,
        device=torch.device("cpu"),
    )


def train_all(node, run):
    """Join, and train until the allowance is used. Gives the number of updates."""
    node.join(run)
    return next(count for count in range(100) if node.train(1, SHARED) is None)
