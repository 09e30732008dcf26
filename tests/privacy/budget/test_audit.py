import pytest

from privacy.budget.audit import AuditLog


@pytest.fixture
def audit(tmp_path):
    audit = AuditLog(tmp_path)
    for number in range(4):
        audit.record("tested", number=number, text="a\nb")
    return audit


def test_entries_are_only_ever_added_and_are_for_the_owner_alone(audit):
    before = audit.path.read_bytes()
    audit.record("tested", number=4)
    assert audit.path.read_bytes().startswith(before)
    assert [entry["number"] for entry in audit.entries()] == [0, 1, 2, 3, 4]
    assert (audit.first_break(), audit.path.stat().st_mode & 0o777) == (None, 0o600)


@pytest.mark.parametrize(("keep", "broken"), [([1, 2, 3], 1), ([0, 2, 3], 2), ([0, 1, 3, 2], 3)])
def test_a_removed_or_moved_line_shows(audit, keep, broken):
    lines = audit.path.read_bytes().splitlines(keepends=True)
    audit.path.write_bytes(b"".join(lines[number] for number in keep))
    assert audit.first_break() == broken


def test_a_changed_line_shows(audit):
    audit.path.write_bytes(audit.path.read_bytes().replace(b'"number": 1', b'"number": 9'))
    assert audit.first_break() == 3


def test_half_a_line_left_by_a_crash_is_no_alteration(audit):
    audit.path.write_bytes(audit.path.read_bytes()[:-30])
    audit.record("tested", number=4)
    assert [entry["number"] for entry in audit.entries()] == [0, 1, 2, 4]
    assert audit.first_break() is None
