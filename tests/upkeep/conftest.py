import pytest
from qdrant_client import QdrantClient

from eigentrim.stores.faiss import index
from eigentrim.stores.qdrant import notes


@pytest.fixture
def eager(monkeypatch):
    """Readers look for a new revision at every search."""
    monkeypatch.setattr(index, "FOLLOW_SECONDS", -1)
    monkeypatch.setattr(notes, "FOLLOW_SECONDS", -1)


@pytest.fixture(params=["faiss", "embedded", "server"])
def place(request, tmp_path):
    if request.param == "faiss":
        return f"faiss:{tmp_path / 'small'}"
    if request.param == "embedded":
        return QdrantClient(":memory:"), "small"
    return request.getfixturevalue("server").at(request.getfixturevalue("names")("small"))
