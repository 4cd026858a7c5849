import pytest

from support.clients import client_of, shared_environment


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    with shared_environment(tmp_path_factory) as environment:
        environment.pool().limit(50)
        yield environment


@pytest.fixture(scope="module")
def server(environment):
    return environment.serve("--root", environment.folder)


@pytest.fixture
def api(server):
    with client_of(server) as client:
        yield client
