"""Mirrored writes that fail, or that are spelled unusually, still leave both sides alike."""

import asyncio
import uuid

import numpy as np
import pytest
from qdrant_client import AsyncQdrantClient, models
from qdrant_client.http.exceptions import UnexpectedResponse

from eigentrim import (
    AsyncCompressedQdrantClient,
    CompressedCollection,
    CompressedQdrantClient,
    UntranslatableError,
)
from tests.support.data import dump, embeddings, fill, matching, unit

DOCS = embeddings(300)


@pytest.fixture
def mirrored(server, names):
    """Gives a function that lists both sides' payloads, and checks that they agree."""
    fill(server.client(), names("docs"), DOCS)
    CompressedCollection.migrate(
        server.at(names("docs")), server.at(names("small")), k=32, mirror=True
    )

    def payloads():
        source, target = (
            {i: point.payload for i, point in dump(server.client(), names(side)).items()}
            for side in ("docs", "small")
        )
        assert target == source
        return source

    return payloads


def test_deleting_the_target_is_refused_and_spares_the_source(server, names, mirrored):
    with pytest.raises(UntranslatableError, match="mirrors"):
        CompressedQdrantClient(server.client()).delete_collection(names("small"))
    assert len(mirrored()) == 300


def test_a_write_that_fails_halfway_is_followed(server, names, mirrored):
    with pytest.raises(UnexpectedResponse, match="9999"):
        CompressedQdrantClient(server.client()).set_payload(names("docs"), {"x": 1}, [1, 9999])
    assert mirrored()[1]["x"] == 1


def test_every_spelling_of_a_uuid_is_followed(server, names, mirrored):
    ids = [uuid.UUID(int=1).urn, f"{{{uuid.UUID(int=2)}}}", uuid.UUID(int=0xAB).hex.upper()]
    points = [models.PointStruct(id=i, vector=DOCS[0].tolist()) for i in ids]
    CompressedQdrantClient(server.client()).upsert(names("docs"), points)
    assert len(mirrored()) == 303


def test_a_filter_that_strict_mode_allows_only_in_writes_is_mirrored(server, names, mirrored):
    strict = models.StrictModeConfig(enabled=True, unindexed_filtering_retrieve=False)
    server.client().update_collection(names("small"), strict_mode_config=strict)
    CompressedQdrantClient(server.client()).delete(names("docs"), matching("group", 1))
    assert len(mirrored()) == 240


@pytest.mark.filterwarnings("ignore:Auth token provider is used")
async def test_an_async_token_provider_serves_the_mirror(server, names, mirrored):
    loop = asyncio.get_running_loop()

    async def token():
        assert asyncio.get_running_loop() is loop
        return server.api_key or "unused"

    plain = AsyncQdrantClient(**server.options(api_key=None, auth_token_provider=token))
    await AsyncCompressedQdrantClient(plain).set_payload(names("docs"), {"x": 1}, [1])
    assert mirrored()[1]["x"] == 1


def test_writers_go_on_when_the_target_is_dropped(server, names, mirrored):
    client = CompressedQdrantClient(server.client())
    client.delete(names("docs"), [1])
    client.wrapped.delete_collection(names("small"))
    for point_id in (2, 3):
        client.delete(names("docs"), [point_id])
    assert client.count(names("docs")).count == 297


def test_a_uuid_is_followed_however_embedded_mode_spells_it(qdrant):
    ids = [uuid.UUID(int=0xABC + n).hex for n in range(300)]
    fill(qdrant.client, qdrant.name("docs"), DOCS, ids=ids)
    docs = CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("small"), k=32, mirror=True)
    points = [models.PointStruct(id=i, vector=DOCS[9].tolist()) for i in (ids[0], "A" * 32)]
    CompressedQdrantClient(qdrant.client).upsert(qdrant.name("docs"), points)
    assert (len(docs), docs.verify(qdrant.at("docs")).failures) == (301, ())


def test_under_rescoring_an_edit_that_the_projection_misses_still_reaches_the_source(qdrant):
    name, client = qdrant.name("docs"), CompressedQdrantClient(qdrant.client)
    fill(qdrant.client, name, DOCS)
    docs = CompressedCollection.migrate(
        qdrant.at("docs"), qdrant.at("small"), k=8, mirror=True, rescore=True
    )
    edited = docs.transform.restore(docs.transform.documents(DOCS[3:4]))[0]
    edited = unit(edited + DOCS[3])
    read = client.retrieve(qdrant.name("small"), [4], with_vectors=True)[0].vector
    client.upsert(name, models.Batch(ids=[3, 4], vectors=[edited.tolist(), read]))
    held = dump(qdrant.client, name)
    assert [*held[3].vector, *held[4].vector] == pytest.approx([*edited, *DOCS[4]], abs=1e-6)


@pytest.mark.parametrize("metric", ["Cosine", "Dot"])
def test_a_lossy_vector_that_is_written_back_leaves_the_original_in_the_source(
    server, names, metric
):
    fill(plain := server.client(), names("docs"), DOCS, distance=metric)
    sides = server.at(names("docs")), server.at(names("small"))
    CompressedCollection.migrate(*sides, k=32, codec="tq4", mirror=True)
    client = CompressedQdrantClient(plain)
    read = client.retrieve(names("small"), list(range(50)), with_vectors=True)
    client.upsert(names("small"), [models.PointStruct(id=p.id, vector=p.vector) for p in read])
    held = dump(plain, names("docs"))
    np.testing.assert_allclose([held[n].vector for n in range(50)], DOCS[:50], atol=1e-6)
    with pytest.raises(UntranslatableError, match="not that point's own"):
        client.upsert(names("small"), [models.PointStruct(id=1, vector=read[2].vector)])


def test_a_rollback_passes_over_an_earlier_target_that_has_fallen_behind(qdrant):
    source, app = qdrant.at("docs"), qdrant.name("app")
    fill(qdrant.client, source[1], DOCS)
    CompressedCollection.migrate(source, qdrant.at("first"), k=32).cutover(source, app)
    second = CompressedCollection.migrate(source, qdrant.at("second"), k=24, mirror=True)
    second.cutover(source, app, replaces=qdrant.name("first"))
    CompressedQdrantClient(qdrant.client).delete(app, [0])
    assert (second.rollback(), qdrant.client.retrieve(app, [0])) == (source[1], [])
