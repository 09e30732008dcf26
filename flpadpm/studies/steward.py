"""The steward's side. Requests come from the folder, and their standing from the node's state."""

import logging
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from google.protobuf.json_format import ParseDict

from coordinator.plan import LABEL_NAMES
from flpadpm.studies.guarantee import Guarantee
from flpadpm.studies.syft_folder import SyftFolder
from flpadpm_proto.federation_pb2 import Plan
from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs
from institution_node.oversight.report import privacy_report
from institution_node.policy import Policy
from institution_node.settings import FILE_NAME, load_settings
from institution_node.state.approvals import Approvals, Decision
from institution_node.state.enrolment import checked_ledger
from institution_node.state.location import existing_state
from presentation.failure import BadInput, Failure

log = logging.getLogger(__name__)


class Steward:
    def __init__(self, folder: SyftFolder, data: Path, state: Path | None) -> None:
        self._folder, self._data, self._state = folder, data, existing_state(state, data)
        self._approvals, self._ledger = Approvals(self._state), checked_ledger(self._state)
        for private in (data.resolve(), self._state.resolve()):
            if private.is_relative_to(folder.root) or folder.root.is_relative_to(private):
                raise BadInput(
                    f"The Syft folder {folder.root} and {private} lie one inside the other, so "
                    "real rows would be shared, or a mock read as real. Move one of them."
                )

    def studies(self) -> list[dict[str, Any]]:
        """Every decision, and then the plans that await one."""
        decisions = self._approvals.decisions()
        answered = {(one.digest, request) for one in decisions for request in one.requests}
        waiting: dict[str, dict[str, Any]] = {}
        for request in self._folder.requests(self._folder.email):
            if (digest := request.digest, request.id) not in answered:
                study = waiting.setdefault(digest, _study(digest, request.plan, "pending", []))
                study["requests"].append(request.id)
        self._warn_if_unenforced()
        return [*map(self._decided, decisions), *waiting.values()]

    def review(self, digest: str, epsilon: float | None) -> dict[str, Any]:
        """The plan's latest study, and what one more run of it would cost."""
        plan, _ = self._find(digest)
        study = [one for one in self.studies() if one["digest"] == digest][-1]
        policy = self._policy(epsilon)
        policy.check_ahead(plan)
        from institution_node.oversight.preview import cost  # It takes seconds to import.

        return study | {"cost": cost(plan, policy, Timeline(load_logs(self._data)), self._state)}

    def approve(self, digest: str, epsilon: float | None) -> dict[str, Any]:
        plan, requests = self._find(digest)
        policy = self._policy(epsilon)
        if not policy.require_approval:
            raise BadInput(self._unenforced())
        policy.check_ahead(plan)
        decision = self._approvals.approve(plan, requests, policy)
        self._tell([decision], self._folder.approve)
        return self._decided(decision)

    def reject(self, digest: str, reason: str | None) -> list[dict[str, Any]]:
        decisions = self._approvals.reject(*self._find(digest), over=self._runs_over())
        self._tell(decisions, lambda request: self._folder.reject(request, reason))
        self._warn_if_unenforced()
        return [*map(self._decided, decisions)]

    def deposit(self) -> list[dict[str, Any]]:
        """Write the guarantee of each approved run that can spend no more. Safe to repeat."""
        joined = [one for one in self._approvals.decisions() if self._ledger.run(one.run or "")]
        ended = [one for one in joined if self._status(one) != "running"]
        if not ended:
            raise Failure("No approved run has ended yet. flpadpm study list says where each is.")
        report = privacy_report(self._state, None)
        runs = {run["id"]: run for run in report["runs"]}
        deposits = []
        for decision in ended:
            run = runs[decision.run]
            guarantee = Guarantee(
                digest=decision.digest,
                run=run["id"],
                finished=run["finished"] is not None,
                accountant=report["accountant"],
                **{key: run[key] for key in ("epsilon", "delta", "mechanisms")},
            )
            files = [self._folder.deposit(request, guarantee) for request in decision.requests]
            deposits.append(guarantee.model_dump() | {"files": files})
        return deposits

    def _find(self, digest: str) -> tuple[Plan, list[str]]:
        """The plan with this digest, and its requests as the folder has them now."""
        if not re.fullmatch("[0-9a-f]{64}", digest):  # Two plans can be made to share a short one.
            raise BadInput("Give the plan's whole digest, as flpadpm study list prints it.")
        known = [one for one in self._approvals.decisions() if one.digest == digest]
        try:
            requests = self._folder.requests(self._folder.email)
        except (BadInput, OSError):
            if not known:
                raise
            requests = []  # Nothing that is done to the folder may prevent a withdrawal.
        requests = [request for request in requests if request.digest == digest]
        if not requests and not known:
            raise BadInput(
                f"No request to {self._folder.email} has that digest. If one had, it has been "
                "changed or removed. Look again with flpadpm study list."
            )
        plan = requests[0].plan if requests else ParseDict(known[0].plan, Plan())
        return plan, [request.id for request in requests]

    def _tell(self, decisions: Iterable[Decision], write: Callable[[str], None]) -> None:
        for request in (request for one in decisions for request in one.requests):
            try:
                write(request)
            except (BadInput, OSError) as fault:
                log.warning("The decision holds, but the Syft folder does not show it. %s", fault)

    def _decided(self, decision: Decision) -> dict[str, Any]:
        plan = ParseDict(decision.plan, Plan())
        study = _study(decision.digest, plan, self._status(decision), decision.requests)
        return study | {"run": decision.run, "limits": decision.limits}

    def _status(self, decision: Decision) -> str:
        if decision.run is None:
            return "approved" if decision.approved else "rejected"
        if self._ledger.has_finished(decision.run):
            return "finished"
        if not decision.approved:
            return "withdrawn"
        return "abandoned" if decision.run in self._runs_over() else "running"

    def _runs_over(self) -> list[str]:
        """A node never goes back to a run once it has joined a later one."""
        runs = self._ledger.runs()
        return [run.id for run in runs if run.finished or run is not runs[-1]]

    def _policy(self, epsilon: float | None) -> Policy:
        return load_settings(self._data).privacy.overridden(epsilon=epsilon, no_dp=False)

    def _warn_if_unenforced(self) -> None:
        if not self._policy(None).require_approval:
            log.warning("%s", self._unenforced())

    def _unenforced(self) -> str:
        return (
            "This node joins runs whatever its steward decides. Set require_approval = true under "
            f"[privacy] in {self._data / FILE_NAME}."
        )


def _study(digest: str, plan: Plan, status: str, requests: list[str]) -> dict[str, Any]:
    fields = {name: getattr(plan, name) for name in Plan.DESCRIPTOR.fields_by_name}
    return {
        "digest": digest,
        "status": status,
        "plan": fields | {"label": LABEL_NAMES[plan.label]},
        "requests": requests,
        "run": None,
        "limits": None,
    }
