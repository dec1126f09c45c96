import json
import os
import signal
import sys
import uuid
import warnings
from dataclasses import dataclass

# Two test processes share the cores, and small matrices gain nothing from more threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("HAYSTACK_TELEMETRY_ENABLED", "False")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

import pytest
from hypothesis import settings
from qdrant_client import QdrantClient

from eigentrim.cli import main
from tests.proxy.running import Proxy
from tests.support.servers import Process, any_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def _without_a_server(reporter):
    skipped = [str(report.longrepr) for report in reporter.stats.get("skipped", ())]
    return sum("no Qdrant" in reason or "`qdrant` on PATH" in reason for reason in skipped)


def pytest_terminal_summary(terminalreporter):
    if count := _without_a_server(terminalreporter):
        banner = f"{count} SERVER TESTS WERE SKIPPED: NO REAL QDRANT. See docs/architecture.md"
        terminalreporter.write_sep("!", banner, red=True, bold=True)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.getenv("EIGENTRIM_REQUIRE_SERVER") and reporter and _without_a_server(reporter):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with any_server(tmp_path_factory.mktemp("qdrant")) as found:
        yield found


@pytest.fixture(scope="session")
def proxy(server):
    with Proxy(server) as running:
        yield running


@pytest.fixture
def names(server):
    """Gives collection names of this test's own, and deletes those collections afterwards."""
    prefix = f"test_{uuid.uuid4().hex[:8]}_"
    yield lambda name: prefix + name
    client = server.client()
    for collection in client.get_collections().collections:
        if collection.name.startswith(prefix):
            client.delete_collection(collection.name)


@dataclass
class Qdrant:
    client: QdrantClient
    name: object
    server: object = None

    def at(self, name):
        return self.client, self.name(name)


@pytest.fixture(params=["embedded", "server"])
def qdrant(request):
    if request.param == "embedded":
        return Qdrant(QdrantClient(":memory:"), str)
    server = request.getfixturevalue("server")
    return Qdrant(server.client(), request.getfixturevalue("names"), server)


@pytest.fixture(params=["embedded", "server"])
def own_qdrant(request, tmp_path):
    """A client of a Qdrant that no other test uses, for collections whose names are given."""
    if request.param == "embedded":
        yield QdrantClient(":memory:")
    else:
        with Process(tmp_path / "qdrant") as server:
            yield server.client()


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the real entry point in this process, in a folder of the test's own."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["eigentrim", *map(str, words)])
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stopped:
            main()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        return Outcome(stopped.value.code or 0, *capsys.readouterr())

    return run
