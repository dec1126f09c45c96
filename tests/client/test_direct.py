"""A query goes by the client's own stubs, and must get what the client's method would."""

import functools
import uuid

import pytest
from qdrant_client import AsyncQdrantClient, QdrantClient, models

from eigentrim import AsyncCompressedQdrantClient, CompressedCollection, CompressedQdrantClient
from eigentrim.client.direct import Direct
from tests.support.data import embeddings, matching, near

DOCS = embeddings(400)
QUERY = near(DOCS[:1], 0.1)[0]
RECENT = models.DatetimeRange(gte="2024-01-03T00:00:00Z")
EXCEPT = models.MatchExcept(**{"except": [1, 2]})
OPTIONS = [
    {},
    {"limit": 30, "offset": 2, "score_threshold": 0.5, "with_payload": False},
    {"query_filter": matching("group", 2), "prefetch": None, "with_vectors": False, "using": ""},
    {"query_filter": models.Filter(must=models.FieldCondition(key="day", range=RECENT))},
    {"query_filter": models.Filter(must=[models.FieldCondition(key="group", match=EXCEPT)])},
    {"search_params": models.SearchParams(hnsw_ef=64), "consistency": None},
    {"with_payload": ["group"]},
    {"with_vectors": True},
    {"query_filter": models.Filter(must=[models.HasVectorCondition(has_vector="")])},
    {"query_filter": {"must": [{"key": "group", "match": {"value": 2}}]}},
    {"timeout": 30},
]
NEAR = models.Prefetch(query=QUERY.tolist(), limit=20)
CALLS = [
    *(("query_points", {"query": QUERY, **more}) for more in OPTIONS),
    ("query_points", {"query": 3}),
    ("query_points", {"query": models.RecommendQuery(recommend={"positive": [1, QUERY.tolist()]})}),
    ("query_points", {"query": models.FusionQuery(fusion="rrf"), "prefetch": NEAR, "limit": 1}),
    ("query_points_groups", {"query": QUERY, "group_by": "group"}),
    ("query_batch_points", {"requests": [models.QueryRequest(query=QUERY.tolist(), limit=2)] * 2}),
]


@pytest.fixture
def small(server, names, request):
    client, (sharding, codec) = server.client(), getattr(request, "param", (None, "flat"))
    params = models.VectorParams(size=48, distance="Cosine")
    client.create_collection(names("docs"), params, sharding_method=sharding, shard_number=1)
    if key := sharding and "tenant":
        client.create_shard_key(names("docs"), key)
    ids = [n if n % 2 else str(uuid.UUID(int=n)) for n in range(400)]
    payloads = [
        {"group": n % 5, "day": f"2024-01-0{1 + n % 5}"} if n % 3 else {} for n in range(400)
    ]
    batch = models.Batch(ids=ids, vectors=DOCS.tolist(), payloads=payloads)
    client.upsert(names("docs"), batch, shard_key_selector=key)
    CompressedCollection.migrate(
        server.at(names("docs")), server.at(names("small")), k=16, codec=codec
    )
    return names("small")


@pytest.mark.parametrize("small", [(None, "flat"), ("custom", "binary")], indirect=True)
@pytest.mark.parametrize("prefer_grpc", [False, True])
async def test_both_ways_give_one_reply(server, small, prefer_grpc, monkeypatch):
    options = server.options(prefer_grpc=prefer_grpc)
    for scores in ("original", "native"):
        client = CompressedQdrantClient(QdrantClient(**options), scores=scores)
        awaited = AsyncCompressedQdrantClient(AsyncQdrantClient(**options), scores=scores)
        for method, more in CALLS:
            with monkeypatch.context() as patch:
                patch.setattr(Direct, "query", lambda *_: None)
                expected = getattr(client, method)(small, **more)
            assert "score" in repr(expected)
            with monkeypatch.context() as patch:
                for remote in (client.wrapped._client, awaited.wrapped._client):
                    if not more.keys() & {"lookup_from", "timeout"}:
                        patch.setattr(remote, method, None)
                assert getattr(client, method)(small, **more) == expected
                assert await getattr(awaited, method)(small, **more) == expected
        await awaited.close()


def test_an_overridden_or_traced_query_method_is_still_called(server, small, monkeypatch):
    client, stock, seen = CompressedQdrantClient(server.client()), QdrantClient.query_points, []

    @functools.wraps(stock)
    def traced(self, **arguments):
        seen.append(arguments["collection_name"])
        return stock(self, **arguments)

    monkeypatch.setattr(QdrantClient, "query_points", traced)
    assert (client.query_points(small, DOCS[3]).points[0].id, seen) == (3, [small])
