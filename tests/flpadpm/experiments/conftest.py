import pytest

from flpadpm.folders import write_folder
from flpadpm.synthetic import synthetic_logs


@pytest.fixture(scope="session")
def logs():
    return synthetic_logs(500)


@pytest.fixture(scope="session")
def data(logs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiments") / "logs"
    write_folder(logs, folder)
    return folder
