import logging

import pytest

from institution_node import dialling
from models import catalogue
from tests.coordinator.federation import INITIAL, Federation


@pytest.fixture
def federation(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(catalogue, "initial_shared", lambda name, seed: INITIAL)
    monkeypatch.setattr(dialling, "_PAUSE_SECONDS", (0.02, 0.1))
    caplog.set_level(logging.INFO)
    federation = Federation(tmp_path)
    yield federation
    federation.close()
