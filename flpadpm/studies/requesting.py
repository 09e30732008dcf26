"""The coordinator's side: submitting a plan, and reading the stewards' answers."""

import logging
from typing import Any

from coordinator.plan import LABEL_NAMES, requested_plan
from coordinator.settings import Settings
from flpadpm.studies.syft_folder import SyftFolder
from flpadpm_proto.federation_pb2 import Plan
from institution_node.policy import Policy
from institution_node.state.approvals import plan_digest
from presentation.failure import BadInput

log = logging.getLogger(__name__)


def request(folder: SyftFolder, settings: Settings, to: list[str] | None) -> dict[str, Any]:
    plan = requested_plan(settings)
    Policy().check_ahead(plan)
    publishers = folder.publishers()
    datasites = sorted({*(to or publishers)})
    missing = [site for site in datasites if site not in publishers]
    if missing or not datasites:
        who = f"{missing[0]} has no" if missing else "No datasite has a"
        raise BadInput(
            f"{who} dataset card in {folder.root}. A member's steward writes one with "
            "flpadpm study publish."
        )
    folder.submit(plan, datasites)
    return {"digest": plan_digest(plan), "to": datasites, "command": _run_command(plan)}


def answers(folder: SyftFolder) -> list[dict[str, Any]]:
    """What the folder says of this party's requests. A fault at one datasite hides no other."""
    found = []
    for datasite in folder.datasites():
        try:
            for asked in folder.requests(datasite):
                if asked.sender == folder.email:
                    facts = {"datasite": datasite, "request": asked.name, "digest": asked.digest}
                    facts["command"] = _run_command(asked.plan)
                    found.append(facts | folder.answer(asked).model_dump())
        except BadInput as fault:
            log.warning("%s", fault)
    return sorted(found, key=lambda answer: answer["request"])


def _run_command(plan: Plan) -> str:
    """It spells out the defaults too, and the label, which would be settled only at the start."""
    sample = f" --nodes-per-round {plan.nodes_per_round}" * bool(plan.nodes_per_round)
    return (
        f"coordinator run --model {plan.model} --rounds {plan.rounds} "
        f"--local-steps {plan.local_steps} --learning-rate {plan.learning_rate} "
        f"--label {LABEL_NAMES[plan.label]} --horizon {plan.horizon_days} "
        f"--seed {plan.seed}{sample}"
    )
