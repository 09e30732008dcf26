from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509

from presentation.failure import Failure
from privacy.trust import membership
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership, default_folder
from tests.privacy.trust.certificates import variant

NORTH_IDENTITY = Identity.generate("north", Role.MEMBER)
NORTH = NORTH_IDENTITY.certificate


def certificate(name, role=Role.MEMBER):
    return Identity.generate(name, role).certificate


SOUTH, HUB = certificate("south"), certificate("hub", Role.COORDINATOR)


@pytest.fixture
def federation():
    federation = Membership(default_folder())
    for party in NORTH, SOUTH, HUB:
        federation.enrol(party)
    return federation


def test_a_missing_folder_has_nobody_and_is_not_made_by_reading():
    federation = Membership(default_folder())
    assert (federation.members(), federation.coordinator()) == ({}, None)
    assert not default_folder().exists()


def test_enrolled_parties_are_found_by_role_in_a_private_folder(federation):
    federation.enrol(NORTH)
    assert federation.members() == {NORTH.fingerprint: NORTH, SOUTH.fingerprint: SOUTH}
    assert federation.coordinator() == HUB
    assert federation.folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("tick", [0, membership._CLOCK_TICK_NS], ids=["cached", "just written"])
def test_answers_follow_the_folder(federation, monkeypatch, tick):
    monkeypatch.setattr(membership, "_CLOCK_TICK_NS", tick)
    before = federation.fingerprint()
    federation.members().clear()
    assert len(federation.members()) == 2
    (federation.folder / "member-south.pem").rename(federation.folder / "member-south.pem.old")
    assert list(federation.members().values()) == [NORTH]
    east = certificate("a college in the east")
    (federation.folder / "member-north.pem").write_bytes(east.pem)
    assert list(federation.members().values()) == [east]
    assert federation.fingerprint() != before


def test_copies_line_ends_and_stray_files_change_nothing(federation, tmp_path):
    copy = tmp_path / "copy"
    (copy / "old.pem").mkdir(parents=True)
    (copy / "1.CRT").write_bytes(b"\xef\xbb\xbf" + SOUTH.pem.replace(b"\n", b"\r\n"))
    (copy / "2.pem").write_bytes(NORTH.pem)
    (copy / "2 (copy).pem").write_bytes(NORTH.pem)
    (copy / "3.cer").write_bytes(b"From the consortium:\n" + HUB.pem)
    (copy / "README.txt").write_text("Our members")
    (copy / "._2.pem").write_bytes(b"\0\5\26\7")
    (copy / "empty.pem").touch()
    assert Membership(copy).members() == federation.members()
    assert Membership(copy).fingerprint() == federation.fingerprint()


REFUSED = {
    "one key": variant(NORTH_IDENTITY, name="west"),
    "one name": certificate("NORTH").pem,
    "could issue": variant(NORTH_IDENTITY, extensions=[x509.BasicConstraints(True, None)]),
    "damaged": SOUTH.pem[:200],
    "several": NORTH.pem + SOUTH.pem,
    "both a coordinator's": certificate("rival", Role.COORDINATOR).pem,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_named_with_its_cause(federation, cause):
    (federation.folder / "extra.pem").write_bytes(REFUSED[cause])
    with pytest.raises(Failure, match=rf"extra\.pem.*{cause}"):
        federation.coordinator()


def test_a_file_in_place_of_the_folder_is_a_failure(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Failure, match="Cannot read"):
        Membership(tmp_path / "file").members()
    with pytest.raises(Failure, match="Cannot leave"):
        Membership(tmp_path / "file").enrol(NORTH)


@pytest.mark.parametrize("new", [certificate("North"), certificate("next", Role.COORDINATOR)])
def test_a_predecessor_is_replaced_only_on_request(federation, new):
    before = federation.fingerprint()
    with pytest.raises(Failure, match="certificate of another"):
        federation.enrol(new)
    assert federation.fingerprint() == before
    federation.enrol(new, replace=True)
    parties = [*federation.members().values(), federation.coordinator()]
    assert new in parties
    assert len(parties) == 3


def test_a_member_never_replaces_the_coordinator(federation):
    with pytest.raises(Failure, match="another coordinator"):
        federation.enrol(certificate("hub"), replace=True)
    assert federation.coordinator() == HUB


def test_a_file_that_merely_has_the_same_name_is_kept(federation):
    (federation.folder / "member-south.pem").rename(federation.folder / "member-east.pem")
    federation.enrol(certificate("east"))
    assert {each.name for each in federation.members().values()} == {"north", "south", "east"}


def test_of_parties_that_enrol_at_once_under_one_name_one_succeeds(tmp_path):
    rivals = [certificate("logs") for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        tries = {each: pool.submit(Membership(tmp_path).enrol, each) for each in rivals}
    winners = [each for each, attempt in tries.items() if attempt.exception() is None]
    assert winners == list(Membership(tmp_path).members().values())
    assert len(winners) == 1
