"""The coordinator's identity, and its place in the membership folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from presentation.failure import BadInput, Failure
from privacy.state_folder import locked, make_private, user_folder
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from privacy.trust.listing import Enrolled
from privacy.trust.membership import Membership, default_folder


def state_folder(given: Path | None) -> Path:
    return (given or user_folder() / "coordinator").absolute()


def initialise(federation: Path | None, state: Path | None, *, new_key: bool = False) -> Enrolled:
    """Safe to repeat: a key that exists is kept, unless a new one is asked for."""
    state = state_folder(state)
    membership = Membership(federation or default_folder())
    if new_key:
        with locked(state):
            Identity.renew(state, None, Role.COORDINATOR)
    make_private(state)
    identity = Identity.open(state, None, Role.COORDINATOR)
    if federation:
        membership.enrol(identity.certificate, earlier=identity.predecessors)
    else:
        with holding_default_folder(identity):
            pass
    return Enrolled.of(identity.certificate, state, membership)


def enrolled_identity(federation: Path, state: Path) -> Identity:
    """Nobody is put in a consortium's folder unasked."""
    if Identity.exists(state):
        identity = Identity.open(state, None, Role.COORDINATOR)
        if Membership(federation).coordinator() == identity.certificate:
            return identity
    raise BadInput(
        f"The membership folder {federation} does not hold the certificate of the coordinator "
        f"whose state is in {state}. Check --federation and --state, or run: "
        f"coordinator init --federation {federation} --state {state}"
    )


@contextmanager
def holding_default_folder(identity: Identity) -> Iterator[None]:
    """Become the coordinator of the per-user folder, unless that would cut off a running one."""
    folder = default_folder()
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder.with_suffix(".lock")))
        except Failure:
            raise Failure(
                f"Another coordinator is using the membership folder {folder}. "
                "Stop it, or give this federation its own folder with --federation."
            ) from None
        Membership(folder).enrol(identity.certificate, replace=True)
        yield
