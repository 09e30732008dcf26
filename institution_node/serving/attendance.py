"""A serving node's life: check the data, then take part in each run that comes."""

import logging
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from institution_node.connection.client import take_part
from institution_node.connection.dialling import await_run
from institution_node.examples.readiness import check_trainable
from institution_node.examples.timeline import Timeline
from institution_node.logs.data_watch import stamps
from institution_node.logs.folder import load_logs
from institution_node.logs.tables import Logs
from institution_node.policy import Refusal
from institution_node.serving.start import Options
from institution_node.settings import Settings, load_settings
from institution_node.state import location
from institution_node.state.approvals import Approvals, Decision
from institution_node.state.enrolment import open_state
from presentation.failure import BadInput, Failure
from presentation.imports import lasting_imports
from privacy.budget.ledger import Ledger
from privacy.state_folder import locked
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership, default_folder
from privacy.trust.tls import Address

if TYPE_CHECKING:
    from institution_node.serving.node import Node

log = logging.getLogger(__name__)


def attend(options: Options) -> None:
    state = _state(options)
    with locked(state):
        _serve(options, state)


def _serve(options: Options, state: Path) -> None:
    address, membership = options.coordinator, Membership(options.federation or default_folder())
    seen = stamps(options.data)
    settings, logs = _read(options, state)
    name = options.name or (
        None if Identity.exists(state) else _name(settings, options.data, state)
    )
    ledger, identity = open_state(state, name)
    location.note_served(state, options.data)
    node = _node(options, settings, logs, ledger, membership, connected=False)
    del logs  # A later reading takes its place, and must not double the memory.

    def refresh() -> "Node":
        """The node with its data, opt-outs and policy as they are now."""
        nonlocal node, seen
        if seen != (seen := stamps(options.data)):
            log.info("%s has changed, and is read again.", options.data)
            node = _node(options, *_read(options, state), ledger, membership, connected=True)
        return node

    if node.catch_up() and options.once:
        _say_ready(options)
        return  # It had stopped at the very end of its one run.
    if options.federation is None:
        membership.enrol(identity.certificate)
    name = identity.certificate.name
    log.info('Serving %s as "%s", with its state in %s.', options.data, name, state)

    # A run that was refused is tried again once the steward has decided something new.
    approvals, refused = Approvals(state), dict[str, list[Decision]]()
    while True:
        run_id = await_run(
            lambda run: ledger.has_finished(run) or refused.get(run) == approvals.decisions(),
            address=address,
            identity=identity,
            membership=membership,
        )
        decisions = approvals.decisions()
        try:
            take_part(
                refresh(),
                address=address,
                identity=identity,
                membership=membership,
                run_id=run_id,
                refresh=refresh,
            )
        except Refusal as refusal:
            if options.once:
                raise Failure(f"This node refused run {run_id}. {refusal}") from None
            refused[run_id] = decisions
        if ledger.has_finished(run_id):
            node.catch_up()
            _say_ready(options)
            if options.once:
                return


def _say_ready(options: Options) -> None:
    state = ["--state", str(options.state)] if options.state else []
    flags = shlex.join(["--data", str(options.data), *state, "--out", "at-risk.html"])
    log.info("The model is ready: institution_node predict %s", flags)


def _state(options: Options) -> Path:
    address = Address.parse(options.coordinator)
    if options.federation is None:
        if not address.is_loopback:
            raise BadInput(
                f"The default membership folder serves one machine, and {options.coordinator} is "
                "not a loopback address. Give the consortium's folder with --federation."
            )
        return options.state or location.one_machine_state(options.data)
    state = options.state or location.consortium_state()
    if not Identity.exists(state):
        raise BadInput(
            f"There is no node's key in {state}. Check --state, or make one with: "
            f"institution_node init --name NAME --federation {options.federation}"
        )
    return state


def _name(settings: Settings, data: Path, state: Path) -> str:
    """A name that tells the nodes of one machine apart, whose folders are often all `logs`."""
    if settings.name:
        return settings.name
    folder = data.resolve()
    words = re.findall(r"[A-Za-z0-9]+", f"{folder.parent.name} {folder.name}")
    return "-".join([*words, location.digest(state)[:4]])[-40:].lstrip("-")


def _read(options: Options, state: Path) -> tuple[Settings, Logs]:
    settings = load_settings(options.data)
    policy = settings.privacy.overridden(epsilon=options.epsilon, no_dp=options.no_dp)
    logs = load_logs(options.data, settings, cache=state / location.CACHE)
    return settings.model_copy(update={"privacy": policy}), logs


def _node(
    options: Options,
    settings: Settings,
    logs: Logs,
    ledger: Ledger,
    membership: Membership,
    *,
    connected: bool,
) -> "Node":
    timeline = Timeline(logs)
    if not options.score_only:
        if not connected:  # Later, stopping would tell the coordinator something of the labels.
            check_trainable(timeline, options.data)
        if not settings.privacy.dp:
            log.warning("DP-SGD is off: what this node sends has no formal privacy guarantee.")
    with lasting_imports():  # These take seconds, so a bad folder is reported first.
        from institution_node.serving.node import Node
        from institution_node.training.device import prepare_device

    return Node(
        timeline,
        policy=settings.privacy,
        score_only=options.score_only,
        ledger=ledger,
        membership=membership,
        device=prepare_device(options.device),
    )
