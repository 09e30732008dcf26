"""The side of a node that holds the data, as the gRPC client sees it."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from flpadpm_proto.federation_pb2 import Declaration, Guarantee, Run
from institution_node.examples.holdout import hash_ids, hold_out
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from institution_node.oversight.guarantees import guarantees_of
from institution_node.policy import Policy, Refusal
from institution_node.scoring.local_model import FEDERATED
from institution_node.scoring.tuning import build_local_model, federated_model, lacks_local_model
from institution_node.state.approvals import Approvals
from institution_node.training.admission import admit, label_of, readmit
from institution_node.training.run_training import RunTraining
from models.catalogue import WITH_SUMMARY_PATH
from privacy.budget.audit import JOINED, AuditLog
from privacy.budget.ledger import Ledger, RunRecord, now
from privacy.trust.membership import Membership


class Node:
    """A `Participant`. Its refusals and declarations follow from settings, never from rows."""

    def __init__(
        self,
        timeline: Timeline,
        *,
        policy: Policy,
        score_only: bool,
        ledger: Ledger,
        membership: Membership,
        device: torch.device,
    ) -> None:
        self._timeline, self._policy, self._score_only = timeline, policy, score_only
        self._ledger, self._membership, self._device = ledger, membership, device
        self._state = ledger.path.parent
        self._audit = AuditLog(self._state)
        learners = timeline.logs.enrolments["learner"]
        self._holdout, self._hashes = hold_out(learners), hash_ids(learners, key=ledger.key)
        self._training: RunTraining | None = None
        self._trains = False

    @property
    def min_threshold(self) -> int:
        return self._policy.min_threshold

    @property
    def requires_dp(self) -> bool:
        return self._policy.require_peer_dp

    def note(self, event: str, **facts: object) -> None:
        self._audit.record(event, **facts)

    def declare(self) -> Declaration:
        policy = self._policy
        return Declaration(
            guarantee=Guarantee(epsilon=policy.epsilon, delta=policy.delta) if policy.dp else None,
            has_outcomes=self._timeline.logs.has_outcomes,
            score_only=self._score_only,
        )

    def join(self, run: Run) -> None:
        plan, ledger = run.plan, self._ledger
        self._policy.check(plan)
        if len(self._membership.members()) < self.min_threshold and not self._score_only:
            raise Refusal(
                f"This node's policy asks for sums over at least {self.min_threshold} members, "
                "and its membership folder lists fewer."
            )
        label = label_of(plan)
        offered = self._record(run, label)
        if not offered.trains and plan.model not in WITH_SUMMARY_PATH:
            raise Refusal(f"This node would not train, and {plan.model} cannot score untrained.")
        if record := ledger.run(run.id):
            readmit(ledger, self._policy, record, offered)
        self._check_approved(run)
        if record is None:
            candidates = Examples(self._timeline, label, self._holdout.training & offered.trains)
            record = admit(ledger, self._policy, offered, plan, self._hashes[candidates.enrolments])
        elif self._training and self._training.record.id == run.id:
            return
        self._audit.record(JOINED, run=run.id, plan=record.plan, policy=self._policy.model_dump())
        admitted = np.isin(self._hashes, ledger.learners(run.id))
        examples = Examples(self._timeline, label, admitted)
        # With no noise and no learner the update would be zeros, which hide nobody in a sum.
        self._trains = record.trains and offered.trains and bool(record.budget or examples.learners)
        self._training = RunTraining(record, plan, examples, ledger, self._device)

    def train(self, round_number: int, shared: NDArray[np.float32]) -> NDArray[np.float32] | None:
        training = self._joined()
        return training.train(round_number, shared) if self._trains else None

    def finish(self, shared: NDArray[np.float32]) -> None:
        training = self._joined()
        training.check_size(shared)
        training.model.write_shared(shared)
        model = federated_model(
            training.plan.model, training.model, training.slots, training.examples
        )
        replace(model, run=training.record.id).save(self._state / FEDERATED)
        self._ledger.finish(training.record.id)
        training.discard_checkpoint()
        self._training = None
        self._audit.record("finished a run", run=training.record.id)

    def catch_up(self) -> bool:
        """Build the local model of the last run if that is still to be done, and say if it was."""
        if lacking := lacks_local_model(self._state):
            build_local_model(self._state, self._timeline, self._device)
            guarantees_of(self._ledger, self._policy)  # so that the report is ready at once
        return lacking

    def has_finished(self, run_id: str) -> bool:
        return self._ledger.has_finished(run_id)

    def _check_approved(self, run: Run) -> None:
        if self._policy.require_approval:
            Approvals(self._state).claim(run, self._policy)

    def _joined(self) -> RunTraining:
        """The run in hand, unless its approval has since been withdrawn."""
        if self._training is None:
            raise Refusal("This node has joined no run.")
        self._check_approved(Run(id=self._training.record.id, plan=self._training.plan))
        return self._training

    def _record(self, run: Run, label: Label) -> RunRecord:
        logs, coordinator = self._timeline.logs, self._membership.coordinator()
        plan = {field.name: getattr(run.plan, field.name) for field in run.plan.DESCRIPTOR.fields}
        return RunRecord(
            id=run.id,
            plan=plan | {"label": label.kind},
            coordinator=coordinator.fingerprint.hex() if coordinator else "",
            inferred=logs.inferred,
            trains=not self._score_only and (logs.has_outcomes or label.kind == "inactivity"),
            budget=None,
            joined=now(),
        )
