import pytest

from tests.server.studio.launcher import start_studio


@pytest.fixture(scope="session")
def running_studio(tmp_path_factory):
    with start_studio(tmp_path_factory.mktemp("studio")) as studio:
        yield studio


@pytest.fixture
def studio(running_studio):
    """One process serves all tests. Its directory is emptied after each."""
    yield running_studio
    for path in running_studio.directory.iterdir():
        path.unlink()
