import logging
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from institution_node.connection import dialling
from models import catalogue
from tests.coordinator.federation import INITIAL, Federation

# Test workers and their child processes share the cores, where spinning threads would crawl.
os.environ["OMP_NUM_THREADS"] = "1"

# A shell's background job ignores Ctrl-C, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """Keep default state and settings, in child processes too, away from the user's own."""
    for name in [name for name in os.environ if name.startswith("FLPADPM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home" / "state"))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not at ../shared/data")
    return folder


@pytest.fixture
def federation(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(catalogue, "initial_shared", lambda name, seed: INITIAL)
    monkeypatch.setattr(dialling, "_PAUSE_SECONDS", (0.02, 0.1))
    caplog.set_level(logging.INFO)
    federation = Federation(tmp_path)
    yield federation
    federation.close()
