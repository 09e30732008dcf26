"""The study commands where the extra is not installed. `studies/` has the tests that need it."""

import sys

import pytest

from flpadpm.cli import app
from presentation.failure import Failure
from tests.commands import invoke

NODE = "--data", "logs"
COMMANDS = [
    ("publish",),
    ("request", "--label", "outcome"),
    ("status",),
    ("list", *NODE),
    ("deposit", *NODE),
    *((name, "0" * 64, *NODE) for name in ("show", "approve", "reject")),
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_each_command_says_how_to_install_the_extra(command, monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "flpadpm.studies.syft_folder", raising=False)
    monkeypatch.setitem(sys.modules, "syft_datasets.dataset_manager", None)
    with pytest.raises(Failure, match=r"pip install '\.\[syft\]'"):
        invoke(app, "study", *command, "--syft", tmp_path, "--email", "a@example.org")
