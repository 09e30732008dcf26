"""A node's state folder: where it is, and the ledger and identity that it always holds together."""

import hashlib
import logging
import os
from pathlib import Path

from presentation.failure import BadInput
from presentation.files import replacing
from privacy import ledger
from privacy.identity import Identity, Role, checked_name
from privacy.ledger import Ledger
from privacy.membership import Membership, default_folder
from privacy.state_folder import locked, user_folder

log = logging.getLogger(__name__)

_SERVED = "data-folder"


def consortium_state() -> Path:
    """What `init` makes by default. It does not depend on where the data lies."""
    return user_folder() / "node"


def one_machine_state(data: Path) -> Path:
    return user_folder() / "nodes" / digest(data)


def digest(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]


def existing_state(state: Path | None, data: Path | None) -> Path:
    """The state that a report is about."""
    if state is None:
        state = consortium_state()
        if data and not _has_served(state, data):
            own = one_machine_state(data)
            state = state if Identity.exists(state) and not Identity.exists(own) else own
        elif not data and not Identity.exists(state):
            raise BadInput("Say which node is meant, with --data DIR or --state DIR.")
    if not Identity.exists(state) and not (state / ledger.FILE).exists():
        raise BadInput(
            f"There is no node's state in {state}. Run institution_node serve first or, if it ran "
            "with --state, give the same folder here."
        )
    return state


def open_state(state: Path, name: str | None) -> tuple[Ledger, Identity]:
    """The ledger is made first, so an identity with no ledger beside it always means a loss."""
    if name is not None:
        checked_name(name)
    if not Identity.exists(state) and not (state / ledger.FILE).exists():
        Ledger.create(state)
        log.info("Started a new privacy ledger in %s.", state)
    return Ledger(state), Identity.open(state, name, Role.MEMBER)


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
    with replacing(state / _SERVED) as file:
        file.write(os.fsencode(data.resolve()))


def _has_served(state: Path, data: Path) -> bool:
    note = state / _SERVED
    return note.exists() and note.read_bytes() == os.fsencode(data.resolve())
