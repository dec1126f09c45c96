import tempfile
from pathlib import Path

import pytest

from tests.protocol.simulation import Simulation
from tests.protocol.stage import Stage
from tests.support.servers import Process

_MEMORY = Path("/dev/shm")


@pytest.fixture(scope="session")
def keyed_server():
    """A server that takes JWTs. It stores in memory, since these tests change settings often."""
    with tempfile.TemporaryDirectory(dir=_MEMORY if _MEMORY.is_dir() else None) as folder:
        key = "a-secret-for-these-tests-alone-0123456789"
        with Process(Path(folder) / "qdrant", key, alone=True) as server:
            yield server


@pytest.fixture
def simulation():
    with Simulation().installed() as simulation:
        yield simulation


@pytest.fixture
def stage(keyed_server, simulation):
    """A source behind an alias, on a virtual clock."""
    stage = Stage(keyed_server, simulation)
    stage.reset()
    return stage
