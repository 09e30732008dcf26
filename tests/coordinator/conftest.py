import logging

import pytest

from models import catalogue
from tests.coordinator.federation import INITIAL, Federation


@pytest.fixture
def federation(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(catalogue, "initial_shared", lambda name, seed: INITIAL)
    caplog.set_level(logging.INFO)
    federation = Federation(tmp_path)
    yield federation
    federation.close()
