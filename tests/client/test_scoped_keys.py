"""Applications whose keys reach only some collections."""

import base64
import hmac
import json

import pytest
from qdrant_client import models

from eigentrim import CompressedCollection, CompressedQdrantClient, InputError
from tests.support.data import embeddings, fill, point_alias
from tests.support.servers import Process

DOCS, SECRET = embeddings(300), "a-secret-for-this-test-alone"
POINT = models.PointStruct(id=900, vector=DOCS[0].tolist())


def key_for(*names):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    claims = {"access": [{"collection": name, "access": "rw"} for name in names]}
    body = ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
    return f"{body}.{encoded(hmac.digest(SECRET.encode(), body.encode(), 'sha256'))}"


@pytest.fixture
def guarded(tmp_path, monkeypatch):
    monkeypatch.setenv("QDRANT__SERVICE__JWT_RBAC", "true")
    with Process(tmp_path / "qdrant", api_key=SECRET) as server:
        fill(server.client(), "docs", DOCS)
        point_alias(server.client(), "app", "docs")
        yield server


def test_a_key_that_cannot_see_the_mirror_does_not_write_past_it(guarded):
    docs = CompressedCollection.migrate(guarded.at("docs"), guarded.at("small"), k=32, mirror=True)
    docs.cutover(guarded.at("docs"), "app")
    narrow = key_for("app", "docs", "small")
    blind = CompressedQdrantClient(guarded.client(api_key=narrow, prefer_grpc=True))
    with pytest.raises(InputError, match="eigentrim-mirror-small"):
        blind.upsert("app", [POINT])
    with pytest.raises(InputError, match="eigentrim-mirror-small"):
        CompressedCollection.open(guarded.at("small", api_key=narrow)).delete([1])
    wide = key_for("app", "docs", "small", "eigentrim-mirror-small")
    CompressedQdrantClient(guarded.client(api_key=wide)).upsert("app", [POINT])
    docs.finalise()
    blind.delete("app", [900])
    assert [guarded.client().count(name).count for name in ("docs", "small")] == [301, 300]


def test_a_key_that_cannot_mark_a_target_is_told_what_to_do(guarded):
    CompressedCollection.migrate(guarded.at("docs"), guarded.at("small"), k=32)
    with pytest.raises(InputError, match="cut over to it first"):
        CompressedQdrantClient(guarded.client(api_key=key_for("small"))).upsert("small", [POINT])
