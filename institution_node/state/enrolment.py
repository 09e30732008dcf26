"""A node's ledger and identity, which its state always holds together."""

import logging
from pathlib import Path

from institution_node.state.location import consortium_state, has_state
from presentation.failure import BadInput
from privacy.budget.audit import AuditLog
from privacy.budget.ledger import Ledger
from privacy.state_folder import locked
from privacy.trust.certificate import Role, checked_name
from privacy.trust.identity import Identity
from privacy.trust.listing import Enrolled
from privacy.trust.membership import Membership, default_folder

log = logging.getLogger(__name__)


def open_state(state: Path, name: str | None) -> tuple[Ledger, Identity]:
    """The ledger is made first, so an identity with no ledger beside it always means a loss."""
    if name is not None:
        checked_name(name)
    if not has_state(state):
        Ledger.create(state)
        AuditLog(state).record("started a new ledger")
        log.info("Started a new privacy ledger in %s.", state)
    return checked_ledger(state), Identity.open(state, name, Role.MEMBER)


def checked_ledger(state: Path) -> Ledger:
    opened = Ledger(state)
    AuditLog(state).check_ledger(opened)
    return opened


def initialise(
    name: str | None, federation: Path | None, state: Path | None, *, new_key: bool = False
) -> Enrolled:
    """Make a consortium node's ledger and key, or keep those that it has, and enrol it."""
    state = state or consortium_state()
    if name is None and not new_key and not Identity.exists(state):
        raise BadInput("Give the institution's name, as the others should see it, with --name.")
    membership = Membership(federation or default_folder())
    with locked(state):
        if new_key:
            if has_state(state):
                checked_ledger(state)
            new = Identity.renew(state, name, Role.MEMBER)
            old, now = new.predecessors[-1].hex(), new.certificate.fingerprint.hex()
            AuditLog(state).record("replaced its key", old=old, new=now)
        _, identity = open_state(state, name)
    membership.enrol(identity.certificate, earlier=identity.predecessors)
    return Enrolled.of(identity.certificate, state, membership)
