"""What the node's steward has decided of each plan. An approval is for one plan and one run."""

import hashlib
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from flpadpm_proto.federation_pb2 import Plan, Run
from institution_node.policy import Limits, Policy, Refusal, is_weaker
from institution_node.state.record_file import RecordFile
from presentation.failure import BadInput
from privacy.budget.audit import AuditLog

FILE = "approvals.json"


def plan_json(plan: Plan) -> str:
    """One spelling for each plan. Zeros are left out, so a field added later changes none."""
    return json.dumps({field.name: value for field, value in plan.ListFields()}, sort_keys=True)


def plan_digest(plan: Plan) -> str:
    return hashlib.sha256(plan_json(plan).encode()).hexdigest()


class Decision(BaseModel):
    digest: str
    plan: dict[str, str | int | float]
    requests: list[str] = []  # those that it answers, so that none of them is approved again
    approved: bool = False
    limits: Limits = None  # of the policy under which it was approved
    run: str | None = None  # the one that took the approval up


class _Stored(BaseModel):
    decisions: list[Decision]


class Approvals:
    """The steward's commands and a serving node may use it at once."""

    def __init__(self, state: Path) -> None:
        remedy = "Move it away, and approve again the plans still wanted."
        self._file = RecordFile(state / FILE, _Stored(decisions=[]), remedy=remedy)
        self._audit = AuditLog(state)

    def decisions(self) -> list[Decision]:
        return self._file.read().decisions

    def approve(self, plan: Plan, requests: Collection[str], policy: Policy) -> Decision:
        """Approvals do not add up: a further run needs a further request, after this one began."""
        with self._changing() as decisions:
            decision = _open_decision(decisions, plan, requests)
            if decision is None:
                raise BadInput(
                    "The approval of this plan has been used for a run. Another run costs more "
                    "budget, and needs a new request from the coordinator."
                )
            decision.approved, decision.limits = True, policy.limits
            self._audit.record(
                "approved a plan", **decision.model_dump(exclude={"approved", "run"})
            )
        return decision

    def reject(
        self, plan: Plan, requests: Collection[str], *, over: Collection[str]
    ) -> list[Decision]:
        """Also withdraws the approval from a run of this plan that is not among those `over`."""
        with self._changing() as decisions:
            _open_decision(decisions, plan, requests)
            digest = plan_digest(plan)
            ended = [one for one in decisions if one.digest == digest and one.run not in over]
            if not ended:
                raise BadInput("The run of this plan is over, so there is nothing to reject.")
            for decision in ended:
                event = "withdrew an approval" if decision.approved else "rejected a plan"
                self._audit.record(event, digest=digest, run=decision.run)
                decision.approved = False
        return ended

    def claim(self, run: Run, policy: Policy) -> None:
        """Tie the plan's approval to this run for good, or raise `Refusal`. Safe to repeat."""
        digest = plan_digest(run.plan)
        with self._changing() as decisions:
            same_plan = [one for one in decisions if one.digest == digest]
            usable = [one for one in same_plan if one.approved and one.run in (run.id, None)]
            if not usable:
                raise Refusal(_why_not(same_plan, digest))
            covering = (one for one in usable if not is_weaker(policy.limits, than=one.limits))
            if (decision := next(covering, None)) is None:
                raise Refusal(
                    f"The steward approved plan {digest} under a stronger privacy policy than "
                    "this node has now. Restore the policy, or have the plan approved again."
                )
            if decision.run is None:
                self._audit.record("used an approval", digest=digest, run=run.id)
                decision.run = run.id

    @contextmanager
    def _changing(self) -> Iterator[list[Decision]]:
        with self._file.changing() as stored:
            yield stored.decisions


def _open_decision(
    decisions: list[Decision], plan: Plan, requests: Collection[str]
) -> Decision | None:
    """The plan's one decision that no run has taken up. New requests join it, or begin it."""
    digest = plan_digest(plan)
    same_plan = [one for one in decisions if one.digest == digest]
    new = sorted({*requests} - {request for one in same_plan for request in one.requests})
    decision = next((one for one in same_plan if one.run is None), None)
    if decision is None and new:
        decisions.append(decision := Decision(digest=digest, plan=json.loads(plan_json(plan))))
    if decision:
        decision.requests += new
    return decision


def _why_not(same_plan: list[Decision], digest: str) -> str:
    if not same_plan:
        return (
            f"This node joins only approved runs, and its steward has not approved plan {digest}. "
            "Submit the plan with flpadpm study request, and use the command that it prints."
        )
    if not same_plan[-1].approved:
        return f"This node's steward has rejected plan {digest}."
    return (
        f"The approval of plan {digest} was for one run, {same_plan[-1].run}. "
        "Request the plan again for another."
    )
