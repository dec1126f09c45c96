"""Older clients' calls get what the queries that they equal get."""

import grpc as transport
import httpx
import pytest
from qdrant_client import grpc, models

from eigentrim import CompressedCollection, CompressedQdrantClient
from tests.support.data import embeddings, fill, matching

DOCS = embeddings(300)
A, B = DOCS[:2].tolist()
PAIR = models.ContextPair(positive=5, negative=B)
QUERIES = {
    "search": A,
    "recommend": models.RecommendQuery(recommend={"positive": [5, A], "negative": [B]}),
    "discover": models.DiscoverQuery(discover={"target": A, "context": [PAIR]}),
}
JSON = {
    "search": {"vector": A},
    "recommend": {"positive": [5, A], "negative": [B]},
    "discover": {"target": A, "context": [{"positive": 5, "negative": B}]},
}
FIVE, OLD_A, OLD_B = grpc.PointId(num=5), grpc.Vector(data=A), grpc.Vector(data=B)
MESSAGES = {
    "search": {"vector": A},
    "recommend": {"positive": [FIVE], "positive_vectors": [OLD_A], "negative_vectors": [OLD_B]},
    "discover": {
        "target": {"single": {"vector": OLD_A}},
        "context": [{"positive": {"id": FIVE}, "negative": {"vector": OLD_B}}],
    },
}


@pytest.fixture(params=["compressed", "rescored", "uncompressed"])
def name(request, server, names):
    fill(server.client(), names("docs"), DOCS)
    if request.param == "uncompressed":
        return names("docs")
    rescore = request.param == "rescored"
    CompressedCollection.migrate(
        server.at(names("docs")), server.at(names("small")), k=16, rescore=rescore
    ).close()
    return names("small")


def scored(points):
    return [(getattr(p.id, "num", p.id), pytest.approx(p.score, abs=1e-5)) for p in points]


def test_over_rest(server, proxy, name):
    client = CompressedQdrantClient(server.client())

    def post(path, body):
        reply = httpx.post(f"{proxy.server.address(name)}/points/{path}", json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()["result"]

    def hits(points):
        return [(point["id"], point["score"]) for point in points]

    for kind, query in QUERIES.items():
        where = matching("group", 2)
        body = {
            **JSON[kind],
            "limit": 4,
            "offset": 1,
            "filter": where.model_dump(exclude_none=True),
        }
        expected = scored(client.query_points(name, query, None, None, where, None, 4, 1).points)
        assert hits(post(kind, body)) == expected
        assert list(map(hits, post(f"{kind}/batch", {"searches": [body] * 2}))) == [expected] * 2
        if kind != "discover":
            groups = client.query_points_groups(name, "group", query, limit=2, group_size=2).groups
            found = post(
                f"{kind}/groups", {**JSON[kind], "group_by": "group", "limit": 2, "group_size": 2}
            )
            assert [hits(g["hits"]) for g in found["groups"]] == [scored(g.hits) for g in groups]
    named = {"vector": {"name": "", "vector": A}, "top": 50, "score_threshold": 0.7}
    found = post("search", {**named, "with_vectors": True})
    assert hits(found) == scored(client.query_points(name, A, limit=50, score_threshold=0.7).points)
    assert {len(point["vector"]) for point in found} == {48}
    assert len(httpx.get(f"{proxy.server.address(name)}/points/3").json()["result"]["vector"]) == 48
    for malformed in ({"limit": 3}, {"vector": A}, {"vector": 7, "limit": 1}, [1]):
        reply = httpx.post(f"{proxy.server.address(name)}/points/search", json=malformed)
        assert (reply.status_code, list(reply.json()["status"])) == (400, ["error"])


def test_over_grpc(server, proxy, name):
    client = CompressedQdrantClient(server.client())
    stub = grpc.PointsStub(transport.insecure_channel(f"127.0.0.1:{proxy.server.grpc_port}"))
    for kind, query in QUERIES.items():
        title, members = kind.title(), {"collection_name": name, **MESSAGES[kind]}
        request = getattr(grpc, f"{title}Points")(**members, limit=4, offset=1)
        expected = scored(client.query_points(name, query, limit=4, offset=1).points)
        assert scored(getattr(stub, title)(request).result) == expected
        batch = getattr(grpc, f"{title}BatchPoints")(
            collection_name=name, **{f"{kind}_points": [request]}
        )
        assert scored(getattr(stub, f"{title}Batch")(batch).result[0].result) == expected
        if kind != "discover":
            groups = client.query_points_groups(name, "group", query, limit=2, group_size=2).groups
            request = getattr(grpc, f"{title}PointGroups")(
                **members, group_by="group", limit=2, group_size=2
            )
            found = getattr(stub, f"{title}Groups")(request).result.groups
            assert [scored(g.hits) for g in found] == [scored(g.hits) for g in groups]
    old = grpc.PointStruct(
        id=grpc.PointId(num=900), vectors={"vector": {"data": (-DOCS[0]).tolist()}}
    )
    stub.Upsert(grpc.UpsertPoints(collection_name=name, points=[old], wait=True))
    assert client.query_points(name, -DOCS[0]).points[0].id == 900
