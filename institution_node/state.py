"""A node's state folder: where it is, and the ledger and identity that it always holds together."""

import hashlib
import logging
import os
from pathlib import Path

from presentation.failure import BadInput, Failure
from presentation.files import replacing
from privacy import audit, ledger
from privacy.audit import AuditLog
from privacy.identity import Identity, Role, checked_name
from privacy.ledger import Ledger
from privacy.membership import Membership, default_folder
from privacy.state_folder import locked, note_occupation, occupation, user_folder

log = logging.getLogger(__name__)

CACHE = "cache"
_SERVED = "data-folder"
_SERVING = "serving as a node"


def consortium_state() -> Path:
    """What `init` makes by default. It does not depend on where the data lies."""
    return user_folder() / "node"


def one_machine_state(data: Path) -> Path:
    return user_folder() / "nodes" / digest(data)


def digest(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]


def has_state(state: Path) -> bool:
    """Whether a node has ever lived here, so that a missing ledger would be a lost one."""
    return Identity.exists(state) or any(
        (state / name).exists() for name in (ledger.FILE, audit.FILE)
    )


def state_for(state: Path | None, data: Path | None) -> Path:
    """The state that a command other than `serve` is about. It need not exist yet."""
    if state:
        return state
    joined = consortium_state()
    if data is None:
        if not has_state(joined):
            raise BadInput("Say which node is meant, with --data DIR or --state DIR.")
        return joined
    own = one_machine_state(data)
    return (
        joined if _has_served(joined, data) or (has_state(joined) and not has_state(own)) else own
    )


def existing_state(state: Path | None, data: Path | None) -> Path:
    state = state_for(state, data)
    if not has_state(state):
        raise BadInput(
            f"There is no node's state in {state}. Run institution_node serve first or, if it ran "
            "with --state, give the same folder here."
        )
    return state


def open_state(state: Path, name: str | None) -> tuple[Ledger, Identity]:
    """The ledger is made first, so an identity with no ledger beside it always means a loss."""
    if name is not None:
        checked_name(name)
    if not has_state(state):
        Ledger.create(state)
        AuditLog(state).record("started a new ledger")
        log.info("Started a new privacy ledger in %s.", state)
    opened = Ledger(state)
    AuditLog(state).check_ledger(opened)
    return opened, Identity.open(state, name, Role.MEMBER)


def note_output(state: Path, path: Path) -> None:
    """Record a file that names learners, so that erasing one can find it."""
    if has_state(state):
        AuditLog(state).record(audit.WROTE, file=path.resolve())


def initialise(name: str | None, federation: Path | None, state: Path | None) -> dict[str, str]:
    """Make a consortium node's ledger and key, or keep those that it has, and enrol it."""
    state = state or consortium_state()
    if name is None and not Identity.exists(state):
        raise BadInput("Give the institution's name, as the others should see it, with --name.")
    membership = Membership(federation or default_folder())
    with locked(state):
        _, identity = open_state(state, name)
    membership.enrol(identity.certificate)
    return {
        "name": identity.certificate.name,
        "state": str(state.absolute()),
        "federation": str(membership.folder.absolute()),
        "certificate_fingerprint": identity.certificate.fingerprint.hex(),
        "folder_fingerprint": membership.fingerprint(),
    }


def note_served(state: Path, data: Path) -> None:
    """Call this with the state locked."""
    with replacing(state / _SERVED) as file:
        file.write(os.fsencode(data.resolve()))
    note_occupation(state, _SERVING)


def is_serving(state: Path) -> bool:
    return occupation(state) == _SERVING


def check_serving(state: Path) -> None:
    if not is_serving(state):
        raise Failure(f"No node is serving from {state}. Start one, or check --state.")


def _has_served(state: Path, data: Path) -> bool:
    note = state / _SERVED
    return note.exists() and note.read_bytes() == os.fsencode(data.resolve())
