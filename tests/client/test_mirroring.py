"""Mirrored writes that fail, or that are spelled unusually, still leave both sides alike."""

import asyncio
import uuid

import pytest
from qdrant_client import AsyncQdrantClient, models
from qdrant_client.http.exceptions import UnexpectedResponse

from eigentrim import (
    AsyncCompressedQdrantClient,
    CompressedCollection,
    CompressedQdrantClient,
    StoreError,
    UntranslatableError,
)
from tests.support.data import dump, embeddings, fill, matching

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


def test_a_filter_that_cannot_be_followed_is_refused_before_the_write(server, names, mirrored):
    strict = models.StrictModeConfig(enabled=True, unindexed_filtering_retrieve=False)
    server.client().update_collection(names("small"), strict_mode_config=strict)
    with pytest.raises(StoreError, match="Index required"):
        CompressedQdrantClient(server.client()).delete(names("docs"), matching("group", 1))
    assert len(mirrored()) == 300


@pytest.mark.filterwarnings("ignore:Auth token provider is used")
async def test_an_async_token_provider_serves_the_mirror(server, names, mirrored):
    loop = asyncio.get_running_loop()

    async def token():
        assert asyncio.get_running_loop() is loop
        return server.api_key or "unused"

    plain = AsyncQdrantClient(**server.options(api_key=None, auth_token_provider=token))
    await AsyncCompressedQdrantClient(plain).set_payload(names("docs"), {"x": 1}, [1])
    assert mirrored()[1]["x"] == 1
