"""The membership folder as people compare it: its fingerprint, and who is in it."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from presentation.failure import BadInput
from presentation.terminal import print_table, say
from privacy.trust.certificate import Certificate
from privacy.trust.membership import Membership, default_folder


@dataclass(frozen=True)
class Enrolled:
    """What `init` has done."""

    name: str
    state: Path
    federation: Path
    certificate: Path
    certificate_fingerprint: str
    folder_fingerprint: str
    members: int

    @classmethod
    def of(cls, certificate: Certificate, state: Path, membership: Membership) -> Self:
        return cls(
            certificate.name,
            state.absolute(),
            membership.folder.absolute(),
            membership.parties()[certificate].absolute(),
            certificate.fingerprint.hex(),
            membership.fingerprint(),
            len(membership.members()),
        )

    def show(self, program: str, *steps: str, new_key: bool) -> None:
        """`steps` follow those that both sides take. `{where}` stands for the two folders."""
        folder = f"--federation {shlex.quote(str(self.federation))}"
        where = f"{folder} --state {shlex.quote(str(self.state))}"
        say(f'The {"new " * new_key}key of "{self.name}" is in {self.state}. Keep that private.')
        say(f"Its certificate, which is public, is {self.certificate}")
        say(f"Certificate fingerprint: {self.certificate_fingerprint}")
        say(f"Folder fingerprint: {self.folder_fingerprint}\n\nNext:")
        exchange = "in place of the old one" if new_key else "and put theirs beside it"
        shared = (
            f"Send that certificate to every other party, {exchange}.",
            f"Compare the folder's fingerprint with theirs:\n   {program} members {folder}",
        )
        for number, step in enumerate((*shared, *(s.format(where=where) for s in steps)), 1):
            say(f"{number}. {step}")


def listing(federation: Path | None) -> dict[str, Any]:
    membership = Membership(federation or default_folder())
    parties = sorted(membership.parties().items(), key=lambda p: (p[0].role.value, p[0].name))
    if not parties:
        raise BadInput(f"There is no certificate in {membership.folder}. Check --federation.")
    return {
        "federation": membership.folder.absolute(),
        "folder_fingerprint": membership.fingerprint(),
        "parties": [
            {"name": party.name, "role": party.role.value, "expires": party.expires.date()}
            | {"fingerprint": party.fingerprint.hex(), "file": path.name}
            for party, path in parties
        ],
    }


def show(found: dict[str, Any]) -> None:
    print_table(
        ("Name", "Role", "Expires", "Fingerprint", "File"),
        (
            (p["name"], p["role"], p["expires"], p["fingerprint"][:16], p["file"])
            for p in found["parties"]
        ),
    )
    say(f"\nFolder fingerprint: {found['folder_fingerprint']}")
