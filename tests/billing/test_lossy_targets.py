import numpy as np
import pytest
from qdrant_client import models

from eigentrim import CompressedCollection, CompressedQdrantClient
from eigentrim.stores.codecs import Codec
from eigentrim.stores.qdrant import searching, turbo4
from tests.support.data import aliases, dump, embeddings, fill, near, point_alias

DOCS = embeddings(400, 96)


@pytest.mark.parametrize(("size", "distance"), [(96, "Cosine"), (33, "Euclid"), (7, "Dot")])
def test_the_servers_rounding_is_reproduced(server, names, size, distance):
    client, rows = server.client(), embeddings(50, size)
    rows[3] = 0
    if distance != "Cosine":
        rows *= np.geomspace(1e-3, 1e3, 50, dtype=np.float32)[:, None]
    params = models.VectorParams(size=size, distance=distance, datatype="turbo4")
    client.create_collection(names("docs"), params)
    client.upsert(names("docs"), models.Batch(ids=list(range(50)), vectors=rows.tolist()))
    held = np.array([point.vector for point in dump(client, names("docs")).values()], np.float32)
    assert turbo4.stands_for(held, rows).all()
    assert not turbo4.stands_for(held[4:-1], rows[5:]).any()


@pytest.mark.long
def test_a_lossy_target_is_verified_mirrored_read_and_rolled_back(server, names):
    client, source, alias = server.client(), server.at(names("source")), names("alias")
    fill(client, names("source"), DOCS)
    point_alias(client, alias, names("source"))
    how = {"k": 64, "codec": "tq4+turbo1", "mirror": True}
    with CompressedCollection.migrate(source, server.at(names("target")), **how) as docs:
        edited = near(DOCS[7:8], noise=0.003)[0]  # a third of what rounding moves it
        client.update_vectors(names("source"), [models.PointVectors(id=7, vector=edited.tolist())])
        assert [(d.kind, d.id) for d in docs.verify(source).differences] == [("vector", 7)]
        docs.cutover(source, alias)

        ours = CompressedQdrantClient(client)
        ours.upsert(alias, [models.PointStruct(id=900, vector=DOCS[1].tolist())])
        read = ours.retrieve(alias, [5], with_vectors=True)[0].vector
        assert ours.query_points(alias, read, limit=1).points[0].id == 5
        ours.upsert(alias, [models.PointStruct(id=5, vector=read, payload={"edited": True})])
        assert docs.verify(source).ok
        docs.rollback(source)
    assert aliases(client)[alias] == names("source")
    held = dump(client, names("source"))
    np.testing.assert_allclose([held[5].vector, held[900].vector], DOCS[[5, 1]], atol=1e-6)


def test_small_limits_rescore_plenty_and_applications_can_only_ask_for_more():
    codec = searching.settled(Codec(name="tq4+turbo1", links=8), 10_000)
    for limit, rescored in {1: 64, 3: 72, 10: 100, 100: 460}.items():
        params = searching.search_params(codec, None, limit, hnsw_ef=32, oversampling=2)
        assert params["quantization"]["oversampling"] * limit == pytest.approx(rescored)
        assert params["hnsw_ef"] == 110 + limit
    assert searching.search_params(codec, None, 10, hnsw_ef=900)["hnsw_ef"] == 900
    assert searching.settled(Codec(), 1_000_000).beam > searching.settled(Codec(), 10_000).beam
