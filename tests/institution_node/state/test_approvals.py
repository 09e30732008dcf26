"""A node whose policy requires approval: one plan, one run, and no more budget than was shown."""

import json

import pytest

from flpadpm.synthetic import synthetic_logs
from flpadpm_proto.federation_pb2 import LABEL_INACTIVITY, Plan
from institution_node.policy import Policy, Refusal
from institution_node.state.approvals import Approvals, plan_digest
from presentation.failure import BadInput, Failure
from privacy.budget.audit import AuditLog
from privacy.budget.ledger import Ledger
from tests.institution_node.nodes import SHARED, node_of, run_of

PLAN = run_of("").plan
DIGEST = "aa79120b0b8c6dc43dbd6ec87f99cab367e58ff1b9a3a6709d80b863d30dc2d7"
CHANGES = {
    "model": "flpadpm-paper",
    "rounds": 5,
    "local_steps": 3,
    "nodes_per_round": 3,
    "learning_rate": 0.010000000000000002,
    "final_rate": 0.5,
    "label": LABEL_INACTIVITY,
    "horizon_days": 11,
    "seed": 1,
}


@pytest.fixture
def approvals(tmp_path):
    return Approvals(tmp_path)


def test_a_node_joins_once_approved_resumes_and_stops_on_withdrawal(tmp_path):
    state, logs = tmp_path / "state", synthetic_logs(40)
    approvals, policy = Approvals(state), {"require_approval": True, "dp": False}
    node = node_of(state, logs, **policy)
    with pytest.raises(Refusal, match=f"has not approved plan {DIGEST}"):
        node.join(run_of("one"))
    assert Ledger(state).runs() == []

    approvals.approve(PLAN, ["first"], Policy(**policy))
    node.join(run_of("one"))
    node = node_of(state, logs, **policy)
    node.join(run_of("one"))
    assert node.train(1, SHARED) is not None

    approvals.reject(PLAN, [], over=[])
    for step in (
        lambda: node.train(2, SHARED),
        lambda: node.finish(SHARED),
        lambda: node.join(run_of("one")),
    ):
        with pytest.raises(Refusal, match="has rejected"):
            step()
    assert Ledger(state).run("one").updates == 1
    events = [entry["event"] for entry in AuditLog(state).entries() if "digest" in entry]
    assert events == ["approved a plan", "used an approval", "withdrew an approval"]


def test_a_change_to_any_field_of_the_plan_is_refused(approvals):
    assert {*CHANGES} == {*Plan.DESCRIPTOR.fields_by_name}
    approvals.approve(PLAN, ["first"], Policy())
    for field, value in CHANGES.items():
        with pytest.raises(Refusal, match="has not approved"):
            approvals.claim(run_of("one", **{field: value}), Policy())
    approvals.claim(run_of("one"), Policy())


def test_a_second_run_needs_a_second_request_and_approval(approvals):
    for requests in (["first"], ["first"], ["first", "its copy"]):
        approvals.approve(PLAN, requests, Policy())
    approvals.claim(run_of("one"), Policy())
    with pytest.raises(BadInput, match="needs a new request"):
        approvals.approve(PLAN, ["first", "its copy"], Policy())
    with pytest.raises(Refusal, match="was for one run, one"):
        approvals.claim(run_of("two"), Policy())

    approvals.approve(PLAN, ["first", "second"], Policy())
    for name in ("one", "two"):
        approvals.claim(run_of(name), Policy())
    assert [decision.run for decision in approvals.decisions()] == ["one", "two"]


def test_a_rejection_holds_until_the_steward_approves(approvals):
    approvals.approve(PLAN, ["first"], Policy())
    approvals.reject(PLAN, ["first"], over=[])
    with pytest.raises(Refusal, match="has rejected"):
        approvals.claim(run_of("one"), Policy())
    approvals.approve(PLAN, ["first"], Policy())
    approvals.claim(run_of("one"), Policy())
    with pytest.raises(BadInput, match="nothing to reject"):
        approvals.reject(PLAN, ["first"], over=["one"])


@pytest.mark.parametrize(
    "weaker", [{"epsilon": 3.1}, {"delta": 1e-5}, {"lifetime_epsilon": 9}, {"dp": False}]
)
def test_an_approval_does_not_cover_a_costlier_policy(approvals, weaker):
    approvals.approve(PLAN, ["first"], Policy())
    with pytest.raises(Refusal, match="under a stronger privacy policy"):
        approvals.claim(run_of("one"), Policy(**weaker))
    approvals.claim(run_of("two"), Policy(epsilon=1))


def test_the_first_format_and_its_digest_stay_valid_and_damage_approves_nothing(
    approvals, tmp_path
):
    limits = {"epsilon": 3.0, "delta": 1e-6, "lifetime_epsilon": 8.0}
    decision = {"digest": DIGEST, "plan": {}, "requests": ["a"], "approved": True, "limits": limits}
    stored = json.dumps({"version": 1, "decisions": [decision | {"run": None}]})
    (tmp_path / "approvals.json").write_text(stored)
    assert plan_digest(PLAN) == DIGEST
    approvals.claim(run_of("one"), Policy())
    for content, fault in (
        (stored[:-9], "damaged"),
        ("[]", "damaged"),
        ('{"version": 2}', "later"),
    ):
        (tmp_path / "approvals.json").write_text(content)
        with pytest.raises(Failure, match=fault):
            approvals.claim(run_of("one"), Policy())
