import signal
import subprocess
import sys

import pytest

from presentation.failure import BadInput
from presentation.files import TABLE, check_output, replacing, write_text
from tests.disks import fill_disk

WRITER = """
import os, sys
from pathlib import Path
from presentation.files import replacing
from presentation.stopping import stopping_with

with stopping_with("Stopped."), replacing(Path(sys.argv[1])) as file:
    file.write(b"new")
    os.kill(os.getpid(), int(sys.argv[2]))
"""


def interrupt_writer(path, number):
    return subprocess.run([sys.executable, "-c", WRITER, path, str(number)], capture_output=True)


def test_a_killed_writer_s_draft_is_removed_and_nobody_else_s(tmp_path):
    (tmp_path / ".download.part").touch()
    for _ in range(2):
        interrupt_writer(tmp_path / "model", signal.SIGKILL)
        assert len([*tmp_path.glob(".model.*")]) == 1
    with replacing(tmp_path / "list") as file:
        stopped = interrupt_writer(tmp_path / "model", signal.SIGTERM)
        file.write(b"whole")
    assert (stopped.returncode, stopped.stderr) == (1, b"Stopped.\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".download.part", "list"]


def test_a_full_disk_names_the_file_and_leaves_the_old_one(tmp_path):
    write_text("old", path := tmp_path / "model")
    with pytest.raises(OSError) as raised, fill_disk() as fill:
        fill(2)
        write_text("longer", path)
    assert (raised.value.filename, path.read_text()) == (str(path), "old")
    assert [*tmp_path.iterdir()] == [path]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("list.xlsx", r"must end in \.csv or \.parquet"),
        ("folder.csv", "it is a folder"),
        ("file/new/list.csv", "file is not a folder"),
    ],
)
def test_a_place_that_cannot_be_written_is_refused_beforehand(tmp_path, name, cause):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "file").touch()
    check_output(tmp_path / "new" / "LIST.CSV", *TABLE)
    with pytest.raises(BadInput, match=cause):
        check_output(tmp_path / name, *TABLE)
