import logging

import pytest

from institution_node.connection import client, dialling
from tests.institution_node.scripted import Scripted


@pytest.fixture
def coordinator(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(dialling, "_PAUSE_SECONDS", (0.02, 0.1))
    monkeypatch.setattr(client, "_PAUSE_SECONDS", (0.02, 0.1))
    caplog.set_level(logging.INFO)
    coordinator = Scripted(tmp_path / "federation")
    yield coordinator
    coordinator.server.stop(0)
