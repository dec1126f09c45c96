"""A running application follows cut-overs and rollbacks, and mirrors its writes."""

import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from qdrant_client import AsyncQdrantClient, models

from eigentrim import (
    AsyncCompressedQdrantClient,
    CheckFailed,
    CompressedCollection,
    CompressedQdrantClient,
    InputError,
)
from tests.support.data import dump, embeddings, fill, matching, point_alias

DOCS, FRESH = embeddings(300), embeddings(3000, seed=7)
WITHOUT = models.Filter(must_not=[models.HasVectorCondition(has_vector="")])


def point(point_id, row, **payload):
    return models.PointStruct(id=point_id, vector=FRESH[row].tolist(), payload=payload)


@pytest.fixture
def app(front):
    fill(front.client, front.name("docs"), DOCS)
    point_alias(front.client, front.name("app"), front.name("docs"))
    return front.name("app")


def finds(client, app, row):
    return client.query_points(app, FRESH[row]).points[0].id


def unawaited_upsert(client, app):
    client.upsert(app, [point(500, 0)], wait=False)
    client.set_payload(app, {}, [0])  # awaited, so that the write before it has been applied
    return finds(client, app, 0) == 500


def batch_applied_once(client, app):
    operations = [
        models.DeleteOperation(delete=models.FilterSelector(filter=matching("step", 1))),
        models.SetPayloadOperation(set_payload=models.SetPayload(payload={"step": 1}, points=[3])),
        models.UpsertOperation(upsert=models.PointsList(points=[point(501, 1)])),
    ]
    client.batch_update_points(app, operations)
    return finds(client, app, 1) == 501 and client.retrieve(app, [3])[0].payload["step"] == 1


FIRST_CALLS = {
    "query": lambda c, app: c.query_points(app, DOCS[4]).points[0].id == 4,
    "scroll": lambda c, app: np.dot(c.scroll(app, with_vectors=True)[0][0].vector, DOCS[0]) > 0.9,
    "retrieve": lambda c, app: len(c.retrieve(app, [1], with_vectors=[""])[0].vector) == 48,
    "upsert": lambda c, app: c.upsert(app, [point(502, 2)]) and finds(c, app, 2) == 502,
    "unawaited upsert": unawaited_upsert,
    "upload": lambda c, app: (
        c.upload_points(app, [point(503, 3)], wait=True) or finds(c, app, 3) == 503
    ),
    "filtered delete": lambda c, app: c.delete(app, WITHOUT) and c.count(app).count == 300,
    "batch": batch_applied_once,
    "matrix": lambda c, app: c.search_matrix_pairs(app, sample=5, limit=1).pairs,
}


def test_no_call_uses_a_stale_transform(front, app):
    client, originals = front.app, dump(front.client, front.name("docs"))
    one, two = (
        CompressedCollection.migrate(front.at("docs"), front.at(method), k=32, method=method)
        for method in ("pca", "spectemp")
    )
    assert one.transform.fingerprint != two.transform.fingerprint
    for name, first_call in FIRST_CALLS.items():
        for collection in ("pca", "spectemp", "docs"):
            client.query_points(app, DOCS[0])
            client.set_payload(app, {"warm": True}, [0])
            point_alias(front.client, app, front.name(collection))
            assert first_call(client, app), (name, collection)
            front.client.delete(app, [500, 501, 502, 503])
            front.client.overwrite_payload(app, originals[3].payload, [3])


@pytest.mark.parametrize("front", ["embedded", "sync"], indirect=True)
def test_an_upload_follows_a_cutover_halfway(front, app):
    docs = CompressedCollection.migrate(front.at("docs"), front.at("small"), k=32)

    def points():
        for n in range(20):
            if n == 10:
                docs.cutover(front.at("docs"), app)
            yield point(1000 + n, n)

    front.app.upload_points(app, points(), batch_size=5, wait=True)
    assert len(docs) == 320


@pytest.mark.parametrize("front", ["embedded", "sync"], indirect=True)
def test_uploads_behind_an_alias_take_what_the_plain_client_takes(front, app):
    client = front.app
    client.upload_points(app, client.scroll(app, with_vectors=True)[0], wait=True)
    client.upload_collection(app, FRESH[:3], ids=range(400, 500), wait=True)
    assert client.count(app).count == 303


def test_an_upload_waits_out_a_rate_limit(server, names):
    fill(server.client(), names("docs"), DOCS)
    point_alias(server.client(), names("app"), names("docs"))
    strict = models.StrictModeConfig(enabled=True, write_rate_limit=120)
    server.client().update_collection(names("docs"), strict_mode_config=strict)
    client = CompressedQdrantClient(server.client())
    points = [point(1000 + n, n) for n in range(126)]
    client.upload_points(names("app"), points, batch_size=2, max_retries=1, wait=True)
    assert client.count(names("app")).count == 426


def test_a_reader_follows_its_alias_to_another_dimension(front, app):
    CompressedCollection.migrate(front.at("docs"), front.at("small"), k=32)
    fill(front.client, front.name("wider"), embeddings(20, 64))
    client = front.app
    for name, query in (("small", DOCS[4]), ("wider", embeddings(20, 64)[4])):
        point_alias(front.client, app, front.name(name))
        assert client.query_points(app, query).points[0].id == 4


def test_deleting_an_alias_as_a_collection_deletes_nothing(server, names):
    CompressedCollection.migrate(DOCS, server.at(names("small")), k=32)
    point_alias(server.client(), names("app"), names("small"))
    client = CompressedQdrantClient(server.client())
    assert (client.delete_collection(names("app")), client.count(names("app")).count) == (
        False,
        300,
    )


def test_a_batch_for_a_collection_that_was_made_again_is_never_dropped(server, names):
    client, name = CompressedQdrantClient(server.client()), names("small")
    CompressedCollection.migrate(DOCS, server.at(name), k=32)
    client.query_points(name, DOCS[0])
    client.wrapped.delete_collection(name)
    CompressedCollection.migrate(DOCS, server.at(name), k=16)
    batch = [models.UpsertOperation(upsert=models.PointsList(points=[point(900, 0)]))]
    with pytest.raises(Exception, match="vector"):
        client.batch_update_points(name, batch, wait=False)
    client.batch_update_points(name, batch, wait=False)
    assert client.retrieve(name, [900])


def test_mirrored_writes_reach_both_sides_until_finalised(front, app):
    client, source = front.app, front.at("docs")
    docs = CompressedCollection.migrate(source, front.at("small"), k=32, mirror=True)

    def write(n):
        client.upsert(app, [point(600 + n, n, group=9)], wait=False)
        client.upload_points(app, [point(700 + n, 10 + n)])
        client.update_vectors(app, [models.PointVectors(id=600 + n, vector=FRESH[20 + n].tolist())])
        client.set_payload(app, {"group": 10 + n}, matching("group", n))
        client.delete(app, matching("n", 100 + n))
        client.create_payload_index(app, f"field{n}", "keyword")
        assert docs.verify(source).failures == ()

    write(0)
    docs.cutover(source, app)
    write(1)
    read = client.retrieve(app, [8], with_vectors=True)[0]
    client.upsert(app, [models.PointStruct(id=8, vector=read.vector, payload={"edited": True})])
    original = front.client.retrieve(source[1], [8], with_vectors=True)[0]
    assert (original.vector, original.payload) == (
        pytest.approx(DOCS[8], abs=1e-6),
        {"edited": True},
    )
    with pytest.raises(front.refused, match="cannot be written to the source"):
        client.upsert(app, [models.PointStruct(id=9, vector=read.vector)])
    with pytest.raises(InputError, match="mirrors its source"):
        docs.delete([1])
    docs.rollback()
    write(2)
    docs.cutover(source, app)
    docs.finalise()
    client.upsert(app, [point(999, 99)])
    assert (finds(client, app, 99), front.client.retrieve(source[1], [999])) == (999, [])
    with pytest.raises(CheckFailed, match="999"):
        docs.rollback()


async def test_the_async_client_mirrors_too(server, names):
    fill(server.client(), names("docs"), DOCS)
    source = server.at(names("docs"))
    docs = CompressedCollection.migrate(source, server.at(names("small")), k=32, mirror=True)
    client = AsyncCompressedQdrantClient(AsyncQdrantClient(**server.options(prefer_grpc=True)))
    await asyncio.gather(*(client.upsert(names("docs"), [point(n % 7, n)]) for n in range(40)))
    client.upload_points(names("docs"), [point(800, 0)])
    assert (docs.verify(source).failures, len(docs)) == ((), 301)
    await client.close()


@pytest.mark.long
def test_readers_and_writers_run_through_a_mirrored_migration(server, names):
    raw, app, source = server.client(), names("app"), server.at(names("docs"))
    fill(raw, names("docs"), DOCS)
    point_alias(raw, app, names("docs"))
    clients = [CompressedQdrantClient(server.client(prefer_grpc=grpc)) for grpc in (False, True)]
    stop, model = threading.Event(), {}

    def write(number):
        rng, client = random.Random(number), clients[number % 2]
        while not stop.wait(0.02):
            point_id, row = 1000 * (number + 1) + rng.randrange(40), rng.randrange(len(FRESH))
            if point_id in model and rng.random() < 0.3:
                client.delete(app, [point_id])
                del model[point_id]
            else:
                client.upsert(app, [point(point_id, row, r=row)])
                model[point_id] = row

    def read(number):
        answered = 0
        while not stop.wait(0.02):
            assert (
                clients[number % 2].query_points(app, DOCS[answered % 300]).points[0].id
                == answered % 300
            )
            answered += 1
        return answered

    with ThreadPoolExecutor(5) as pool:
        writers, readers = (
            [pool.submit(write, n) for n in range(3)],
            [pool.submit(read, n) for n in range(2)],
        )
        try:
            docs = CompressedCollection.migrate(
                source, server.at(names("small")), k=32, mirror=True
            )
            for step in (lambda: docs.cutover(source, app), docs.rollback):
                step()
                stop.wait(1.5)
        finally:
            stop.set()
    assert [writer.result() for writer in writers] == [None] * 3
    assert all(reader.result() > 20 for reader in readers)
    for name, project in (("docs", np.asarray), ("small", docs.transform.documents)):
        written = {i: p for i, p in dump(raw, names(name)).items() if i >= 1000}
        assert {i: p.payload["r"] for i, p in written.items()} == model
        held = [
            p.vector if name == "docs" else next(iter(p.vector.values())) for p in written.values()
        ]
        np.testing.assert_allclose(held, project(FRESH[[model[i] for i in written]]), atol=1e-4)
