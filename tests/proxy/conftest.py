import pytest

from eigentrim import CompressedCollection
from tests.proxy.running import DOCS, PAGE, SECRET, Proxy
from tests.support.data import fill
from tests.support.servers import Process


@pytest.fixture(scope="session")
def qdrant_process(tmp_path_factory):
    """It has a key, JWTs, a dashboard, the collection `docs`, and `small` made from that."""
    process = Process(folder := tmp_path_factory.mktemp("guarded"), api_key=SECRET)
    process._settings["QDRANT__SERVICE__JWT_RBAC"] = "true"
    (folder / "static").mkdir()
    (folder / "static/index.html").write_text(PAGE)
    with process as server:
        fill(server.client(), "docs", DOCS)
        CompressedCollection.migrate(server.at("docs"), server.at("small"), k=16).close()
        yield process


@pytest.fixture(scope="session")
def behind(qdrant_process):
    return qdrant_process.server


@pytest.fixture(scope="session")
def front(behind):
    with Proxy(behind, "--max-body-mb", 1) as running:
        yield running
