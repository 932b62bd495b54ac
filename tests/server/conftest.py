import os

import pytest

from tests.server.processes import Service, find_postgres_directory, run_postgres

DEPLOYMENT = """
world = "chain"
to = "exercise"
population = { discount = [0.3, 0.5, 0.9] }
rationality = inf
explore = 0.5
menu = [{ name = "boost", shifts = "discount", mean = 0.3, spread = 0.1, cost = 0.1 }]
"""


@pytest.fixture(autouse=True)
def clear_environment(monkeypatch):
    for name in ("TRAITMAP_TOKEN", "TRAITMAP_DATABASE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def postgres():
    """A throwaway cluster. Without PostgreSQL, the test is skipped locally and fails in CI."""
    if find_postgres_directory() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed.")
    with run_postgres() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'coach.db'}"
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture
def deployment(tmp_path):
    (path := tmp_path / "deployment.toml").write_text(DEPLOYMENT)
    return path


@pytest.fixture
def start_service(deployment):
    """Start a process without waiting for it. All are killed after the test."""
    services = []

    def start(database, token=None):
        services.append(Service(deployment, database, token))
        return services[-1]

    yield start
    for service in services:
        service.kill()
