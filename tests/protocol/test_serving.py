"""What `verify` passes is what applications get."""

import httpx
import numpy as np
import pytest
from qdrant_client import models

from eigentrim import CheckFailed, CompressedCollection, CompressedQdrantClient
from tests.protocol.stage import SOURCE, TARGET
from tests.protocol.writes import TRANSFORM, VECTORS, point
from tests.support.data import embeddings, fill, near

DOCS = embeddings(800, 64)
QUERIES = near(DOCS[:40], 0.05)


def found(client, name, **params):
    search = models.SearchParams(**params) if params else None
    requests = [models.QueryRequest(query=row.tolist(), params=search) for row in QUERIES]
    return [[hit.id for hit in one.points] for one in client.query_batch_points(name, requests)]


def shared(ours, theirs):
    return np.mean([len({*a} & {*b}) / 10 for a, b in zip(ours, theirs, strict=True)])


def coded(server, name, codec, **settings):
    fill(server.client(), name + "_docs", DOCS, **settings)
    source = server.at(name + "_docs")
    docs = CompressedCollection.migrate(source, server.at(name), k=48, codec=codec)
    return docs.verify(source, queries=QUERIES, keep=0)


def test_verify_measures_the_codes_of_a_collection_under_the_indexing_threshold(keyed_server):
    client = keyed_server.client()
    result = coded(keyed_server, "unindexed", "binary")
    info = client.get_collection("unindexed")
    assert (result.failures, info.indexed_vectors_count) == ((), len(DOCS))
    assert info.config.optimizer_config.indexing_threshold > 100
    served = found(CompressedQdrantClient(client), "unindexed")
    assert result.quality.kept == pytest.approx(
        shared(served, found(client, "unindexed_docs")), 0.01
    )


def test_an_application_that_sets_oversampling_keeps_rescoring(keyed_server):
    codec = "turbo4"  # whose rescoring Qdrant leaves off unless it is asked for
    at_once = models.OptimizersConfigDiff(indexing_threshold=1, default_segment_number=1)
    coded(keyed_server, codec, codec, optimizers_config=at_once)
    client = CompressedQdrantClient(keyed_server.client())
    floats = found(client, codec, exact=True, quantization={"ignore": True})
    assert shared(found(client, codec, quantization={"oversampling": 2}), floats) > 0.99


@pytest.fixture
def sharded(server, names):
    """Gives the function that migrates it."""
    client, params = server.client(), models.VectorParams(size=6, distance="Cosine")
    client.create_collection(names("docs"), params, sharding_method="custom", shard_number=1)
    for key, ids in (("x", range(20)), ("y", range(20, 40))):
        client.create_shard_key(names("docs"), key)
        batch = models.Batch(ids=list(ids), vectors=VECTORS[ids].tolist())
        client.upsert(names("docs"), batch, shard_key_selector=key)
    sides = server.at(names("docs")), server.at(names("small"))
    return lambda: CompressedCollection.migrate(*sides, transform=TRANSFORM)


def test_a_point_under_another_shard_key_is_found_and_moved(server, names, sharded):
    client, source, target, docs = (
        server.client(),
        server.at(names("docs")),
        names("small"),
        sharded(),
    )
    client.create_shard_key(target, "z")
    for held, key in zip(
        sorted(client.retrieve(target, [3, 7, 25], with_vectors=True), key=lambda p: p.id),
        "yzx",
        strict=True,
    ):
        planted = models.PointStruct(id=held.id, vector=held.vector)
        client.upsert(target, [planted], shard_key_selector=key)
    client.delete(target, [3], shard_key_selector="x")
    wrong = {("missing", 3, "x"), ("extra", 3, "y"), ("extra", 7, "z"), ("extra", 25, "x")}
    assert set(docs.verify(source, keep=0).differences) == wrong
    assert sharded().verify(source, keep=0).failures == ()
    assert {p.id: p.shard_key for p in client.retrieve(target, [3, 7, 25])} == {
        3: "x",
        7: "x",
        25: "y",
    }


def test_a_rollback_sees_the_points_of_a_shard_key_made_since(server, names, sharded, simulation):
    docs, client, app = sharded(), CompressedQdrantClient(server.client()), names("app")
    docs.cutover(server.at(names("docs")), app, keep=0)
    client.create_shard_key(names("small"), "new tenant")
    client.upsert(app, [point(777, 0)], shard_key_selector="new tenant")
    with pytest.raises(CheckFailed, match=r"would lose writes.*777"):
        docs.rollback()


def test_a_strict_mode_setting_that_the_client_does_not_know_is_carried(stage, simulation):
    def newer_server(request, deliver):
        """It has another name for one limit."""
        content = request.read().replace(b"max_future_count", b"max_points_count")
        request._content = content
        reply = deliver()
        content = reply.content.replace(b"max_points_count", b"max_future_count")
        return httpx.Response(reply.status_code, content=content)

    def limit(name, most):
        strict = models.StrictModeConfig(enabled=True, max_points_count=most)
        stage.admin.update_collection(name, strict_mode_config=strict)

    try:
        limit(SOURCE, 1234)
        simulation.call(lambda: stage.run("migrate"), newer_server)
        assert stage.admin.get_collection(TARGET).config.strict_mode_config.max_points_count == 1234
        limit(TARGET, 99)
        with pytest.raises(CheckFailed, match="max_future_count: 1234 in the source, 99 in the"):
            simulation.call(lambda: stage.run("verify"), newer_server)
    finally:
        stage.admin.delete_collection(SOURCE)
