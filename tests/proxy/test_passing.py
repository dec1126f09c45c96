"""What does not concern a compressed collection is as it is without the proxy."""

import gzip
import hashlib
import json
import os
import re

import grpc as transport
import pytest
from langchain_core.embeddings import Embeddings
from langchain_qdrant import QdrantVectorStore
from qdrant_client import grpc

from eigentrim import CompressedCollection, CompressedQdrantClient, EigentrimError, plan
from tests.proxy.running import DOCS, PAGE, SECRET, http, rpc

QUERY = {"query": DOCS[0].tolist(), "with_vector": True, "with_payload": True}
ORIGIN = {"origin": "http://app.example"}
PREFLIGHT = ORIGIN | {"access-control-request-method": "POST"}
JSON = {"content-type": "application/json"}


def seen(server, method, path, **request):
    with http(server) as client, client.stream(method, path, **request) as reply:
        body = re.sub(rb'"time":[-+.e\d]+', b"", b"".join(reply.iter_raw()))
    varying = {"date", "server", "connection"} | (set() if method == "HEAD" else {"content-length"})
    headers = {k: sorted(v.split(", ")) for k, v in reply.headers.items() if k not in varying}
    headers.pop("transfer-encoding", None)
    headers.setdefault("content-type", ["application/octet-stream"])  # as HTTP itself assumes
    return reply.status_code, headers, body


@pytest.mark.parametrize(
    ("method", "path", "more"),
    [
        ("GET", "/", {}),
        ("GET", "/dashboard", {}),
        ("GET", "/dashboard/index.html", {"headers": {"range": "bytes=3-20"}}),
        ("HEAD", "/dashboard/index.html", {}),
        ("HEAD", "/collections/docs", {}),
        ("GET", "/nowhere?a=%20b&c", {}),
        ("GET", "/collections/docs", {"headers": ORIGIN}),
        ("GET", "/collections//docs/points/3/", {}),
        ("GET", "/collections/no%20such%2Fthing", {}),
        ("GET", "/collections/docs/snapshots/..%2Fnone", {}),
        ("OPTIONS", "/collections/small/points/query", {"headers": PREFLIGHT}),
        ("POST", "/collections/docs/points/query", {"json": QUERY, "headers": ORIGIN}),
        ("POST", "/collections/docs/points/query", {"json": {"query": [1.0]}}),
        ("POST", "/collections/docs/points/query?timeout=x", {"json": QUERY}),
        ("POST", "/collections/none/points/query", {"json": QUERY}),
        ("POST", "/collections/small/points/query", {"content": b"{", "headers": JSON}),
        ("POST", "/collections/docs/points/scroll", {"content": b"{}"}),
        ("PUT", "/collections/none/points", {"json": {"points": []}}),
        ("PUT", "/collections/docs/points", {"json": {}, "headers": ORIGIN | {"api-key": "no"}}),
        ("DELETE", "/collections/none", {}),
    ],
)
def test_rest_replies_are_qdrants_own(behind, front, method, path, more):
    more = more | {"headers": {"accept-encoding": "identity"} | more.get("headers", {})}
    assert seen(front.server, method, path, **more) == seen(behind, method, path, **more)


def test_a_streamed_reply_stays_compressed(behind, front):
    direct, through = (seen(one, "GET", "/dashboard") for one in (behind, front.server))
    assert through[1] == direct[1] and "content-encoding" in through[1]
    assert http(front.server).get("/dashboard").text == PAGE


def test_snapshots_go_both_ways_whatever_the_body_limit(behind, front):
    behind.client().set_payload("small", {"bulk": os.urandom(1 << 20).hex()}, [1])
    with http(front.server) as client:
        name = client.post("/collections/small/snapshots").json()["result"]["name"]
        behind.client().delete_payload("small", ["bulk"], [1])
        path = f"/collections/small/snapshots/{name}"
        snapshot = client.get(path, headers={"accept-encoding": "identity"}).content
        assert len(snapshot) > 1 << 20
        assert snapshot == http(behind).get(path, headers={"accept-encoding": "identity"}).content
        upload = {"files": {"snapshot": snapshot}}
        upload["params"] = {"checksum": hashlib.sha256(snapshot).hexdigest()}
        assert client.post("/collections/copy/snapshots/upload", **upload).status_code == 200
        assert front.server.client().query_points("copy", DOCS[7]).points[0].id == 7
        over = client.post("/collections/small/snapshots/upload", **upload)
        assert over.status_code == 400 and "transform" in over.json()["status"]["error"]
        denied = client.post("/collections/x/snapshots/upload", headers={"api-key": "no"}, **upload)
        assert denied.status_code == 401


def test_grpc_health_reflection_and_failures_are_qdrants_own(behind, front):
    for method, request in {
        "/grpc.health.v1.Health/Check": b"",
        "/qdrant.Qdrant/HealthCheck": b"",
        "/qdrant.Points/Count": grpc.CountPoints(collection_name="none"),
        "/qdrant.Points/Scroll": grpc.ScrollPoints(),
        "/qdrant.Points/Upsert": grpc.UpsertPoints(),
        "/qdrant.Points/UpdateBatch": grpc.UpdateBatchPoints(collection_name="docs"),
        "/qdrant.Collections/Delete": grpc.DeleteCollection(),
        "/qdrant.Snapshots/List": grpc.ListSnapshotsRequest(collection_name="none"),
        "/qdrant.Points/Later": b"",
    }.items():
        assert rpc(front.server, method, request) == rpc(behind, method, request), method

    def reflected(server):
        with transport.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
            ask = channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
            questions = [b"\x3a\x00", b"\x22\x0dqdrant.Points"]  # the services, and one's file
            return list(ask(iter(questions), 60, [("api-key", SECRET)]))

    assert reflected(front.server) == reflected(behind)
    assert b"qdrant.Points" in reflected(behind)[0]


def test_what_cannot_be_translated_fails_in_qdrants_shape(front):
    text = {"text": "hello", "model": "any"}
    for query in (text, [1.0, 2.0], {"later": 1}):
        reply = http(front.server).post(
            "/collections/small/points/query", json={"query": query}, headers=ORIGIN
        )
        assert (reply.status_code, list(reply.json())) == (400, ["status", "time"])
        assert reply.json()["status"]["error"].startswith("eigentrim: ")
        assert "access-control-allow-origin" in reply.headers
    request = grpc.QueryPoints(collection_name="small", query={"nearest": {"document": text}})
    for given in (request, b"\xff"):
        code, message = rpc(front.server, "/qdrant.Points/Query", given)
        assert code == "INVALID_ARGUMENT" and message.startswith("eigentrim: ")


def test_compressed_requests_are_translated(behind, front):
    expected = CompressedQdrantClient(behind.client()).query_points("small", DOCS[0]).points
    reply = http(front.server).post(
        "/collections/small/points/query",
        content=gzip.compress(json.dumps(QUERY).encode()),
        headers=JSON | {"content-encoding": "gzip"},
    )
    assert [p["id"] for p in reply.json()["result"]["points"]] == [p.id for p in expected]
    client = front.server.client(prefer_grpc=True, grpc_compression=transport.Compression.Gzip)
    assert [p.id for p in client.query_points("small", DOCS[0]).points] == [p.id for p in expected]


def test_langchain_needs_only_the_url(behind, front):
    class Rows(Embeddings):
        def embed_documents(self, texts):
            return list(map(self.embed_query, texts))

        def embed_query(self, text):
            return DOCS[len(text)].tolist()

    store = QdrantVectorStore.from_existing_collection(
        "small", Rows(), url=front.server.url, api_key=SECRET, check_compatibility=False
    )
    found = store.similarity_search_with_score("seven..", k=5)
    expected = CompressedQdrantClient(behind.client()).query_points("small", DOCS[7], limit=5)
    assert [(doc.metadata["_id"], score) for doc, score in found] == [
        (point.id, pytest.approx(point.score, abs=1e-5)) for point in expected.points
    ]
    assert store.max_marginal_relevance_search("seven..", k=3)[0].metadata["_id"] == 7


def test_our_own_commands_are_sent_to_qdrant_itself(front, behind):
    with pytest.raises(EigentrimError, match="Qdrant's own URL"):
        CompressedCollection.migrate(DOCS, front.server.at("misdirected"), k=8)
    assert not behind.client().collection_exists("misdirected")
    with pytest.raises(EigentrimError, match="compressed already"):
        plan(front.server.at("small"))
