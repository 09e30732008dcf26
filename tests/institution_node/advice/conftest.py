import pytest

from tests.institution_node.advice.college import write_college


@pytest.fixture(scope="session")
def college(tmp_path_factory):
    return write_college(tmp_path_factory.mktemp("college"))
