"""Who belongs to the federation: a folder of public certificates, and no authority above it."""

import hashlib
import os
import time
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from datetime import date
from functools import lru_cache
from pathlib import Path

import filelock

from presentation.failure import Failure
from presentation.files import replacing
from privacy.state_folder import user_folder
from privacy.trust.certificate import BadCertificate, Certificate, Role

# Renaming a certificate to anything else, such as `.pem.old`, takes its owner out.
_SUFFIXES = (".pem", ".crt", ".cer")
_MAX_FILE_BYTES = 1 << 16
# The coarsest file clock: a file changed more recently can change again under the same stamp.
_CLOCK_TICK_NS = 2 * 10**9

_Stamps = dict[str, tuple[int, ...]]
_parse = lru_cache(maxsize=1024)(Certificate.from_pem)


def default_folder() -> Path:
    """Where the parties of one user on one machine find each other."""
    return user_folder() / "federation"


class Membership:
    """Every answer is about the folder as it is now. A missing folder has no members yet."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._cache: tuple[_Stamps, dict[Certificate, Path], date] = {}, {}, date.min

    def members(self) -> dict[bytes, Certificate]:
        return {party.fingerprint: party for party in self.parties() if party.role is Role.MEMBER}

    def coordinator(self) -> Certificate | None:
        parties = self.parties()
        found = [party for party in parties if party.role is Role.COORDINATOR]
        if len(found) > 1:
            raise Failure(
                f"{parties[found[0]]} and {parties[found[1]]} are both a coordinator's "
                "certificate, and a federation has one. Remove the one that is out of date."
            )
        return found[0] if found else None

    def fingerprint(self) -> str:
        """160 bits to read aloud, whatever the files' names, copies and line ends."""
        fingerprints = sorted(party.fingerprint for party in self.parties())
        return hashlib.sha256(b"".join(fingerprints)).digest()[:20].hex(" ", 2)

    def enrol(
        self, certificate: Certificate, *, replace: bool = False, earlier: Collection[bytes] = ()
    ) -> None:
        """Leave `certificate` in the folder, in place of those with the `earlier` fingerprints.

        `replace` lets it take the place of any party of the same name and role.
        """
        try:
            files = self._read(self._stamps())
            if certificate in files.values() and not _rivals(certificate, files, earlier):
                return  # without taking the lock, since a consortium's folder may be read-only
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with filelock.FileLock(self.folder / ".lock"):
                self._place(certificate, replace, earlier)
        except OSError as error:
            raise Failure(
                f"Cannot leave a certificate in {self.folder}: {error.strerror}. "
                "Check its permissions, or choose another folder with --federation."
            ) from None

    def _place(self, certificate: Certificate, replace: bool, earlier: Collection[bytes]) -> None:
        files = self._read(self._stamps())
        rivals = _rivals(certificate, files, earlier)
        for path, rival in rivals.items():
            if rival.fingerprint not in earlier and not (
                replace and rival.role is certificate.role
            ):
                remedy = "another name" if certificate.role is Role.MEMBER else "another folder"
                raise Failure(
                    f'{path} is the certificate of another {rival.role.value}, "{rival.name}". '
                    f"Remove that file if it is out of date, or else choose {remedy}."
                )
        stem = f"member-{certificate.name}" if certificate.role is Role.MEMBER else "coordinator"
        target = self.folder / f"{stem}.pem"
        if target.exists() and target not in rivals and files.get(target) != certificate:
            target = self.folder / f"{stem}-{certificate.fingerprint[:8].hex()}.pem"
        # Rivals go first, so that no reader meets both the old certificate and the new.
        for path in rivals.keys() - {target}:
            path.unlink()
        with replacing(target) as file:
            file.write(certificate.pem)
        target.chmod(0o644)  # it is public, and the parties may run as different users

    def parties(self) -> dict[Certificate, Path]:
        """Each party's file. Those near their expiry are warned of, once a day."""
        known_stamps, known, day = self._cache
        try:
            settled = time.time_ns() - _CLOCK_TICK_NS
            stamps = self._stamps()
            if stamps == known_stamps and day == date.today():
                return known
            parties = {party: path for path, party in self._read(stamps).items()}
        except OSError as error:
            raise Failure(
                f"Cannot read {error.filename}: {error.strerror}. "
                "The membership folder and its certificates must be readable."
            ) from None
        _check_distinct(parties)
        for party in parties:
            party.warn_of_expiry()
        if all(changed < settled for changed, *_ in stamps.values()):
            self._cache = stamps, parties, date.today()
        return parties

    def _stamps(self) -> _Stamps:
        stamps: _Stamps = {}
        with suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for entry in entries:
                name = entry.name
                if name.lower().endswith(_SUFFIXES) and name[0] != "." and entry.is_file():
                    with suppress(FileNotFoundError):
                        stat = entry.stat()
                        stamps[name] = stat.st_ctime_ns, stat.st_mtime_ns, stat.st_ino, stat.st_size
        return stamps

    def _read(self, stamps: _Stamps) -> dict[Path, Certificate]:
        files = {}
        for path in (self.folder / name for name in sorted(stamps)):
            try:
                with suppress(FileNotFoundError), path.open("rb") as file:
                    content = file.read(_MAX_FILE_BYTES)
                    if b"BEGIN CERTIFICATE-" in content:
                        files[path] = _parse(content)
            except BadCertificate as error:
                raise Failure(
                    f"{path} is refused: {error}. "
                    "Remove it, and ask its owner for the certificate that init made."
                ) from None
        return files


def _folded(name: str) -> str:
    """Names that differ only in case or width would be one to a reader, and to some disks."""
    return unicodedata.normalize("NFKC", name).casefold()


def _rivals(
    certificate: Certificate, files: dict[Path, Certificate], earlier: Collection[bytes]
) -> dict[Path, Certificate]:
    """The certificates that could not share a folder with this one."""
    return {
        path: other
        for path, other in files.items()
        if other != certificate
        and (
            other.fingerprint in earlier
            or other.key_id == certificate.key_id
            or _folded(other.name) == _folded(certificate.name)
            or other.role is certificate.role is Role.COORDINATOR
        )
    }


def _check_distinct(parties: dict[Certificate, Path]) -> None:
    """One party with two certificates would count twice towards a threshold."""
    seen: dict[bytes | str, Path] = {}
    for party, path in parties.items():
        for trait, what in (party.key_id, "key"), (_folded(party.name), f'name, "{party.name}"'):
            if seen.setdefault(trait, path) != path:
                raise Failure(
                    f"{seen[trait]} and {path} are different certificates with one {what}. "
                    "Remove the one that is out of date."
                )
