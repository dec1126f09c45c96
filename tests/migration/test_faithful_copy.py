import uuid

import httpx
import numpy as np
import pytest
from qdrant_client import QdrantClient, models

from eigentrim import CompressedCollection, CompressedQdrantClient, InputError
from tests.support.data import dump, embeddings, fill, matching
from tests.support.servers import Process

DOCS = embeddings(900)
TENANTS = {"big": range(700), "small": range(650, 880), 7: range(880, 900)}  # some ids repeat


def hybrid_point(n, tenant):
    vectors = {
        "text": DOCS[n].tolist(),
        "image": DOCS[n, :4].tolist(),
        "tokens": DOCS[n : n + 2, :4].tolist(),
        "words": models.SparseVector(indices=[n % 7, 4_000_000_000], values=[1.5, 0.25]),
    }
    if n % 10 == 1:
        del vectors["text"]
    point_id = [n, 2**64 - 1 - n, str(uuid.UUID(int=n))][n % 3]
    payload = {"tenant": str(tenant), "n": n, "body": "word " * (n % 4), "f": n / 7}
    if n == 5:
        payload |= {"huge": [2**63, 2**64 - 1], "whole": 2.0, "none": None, "empty": {}}
    return models.PointStruct(id=point_id, vector={} if n % 50 == 2 else vectors, payload=payload)


@pytest.fixture
def hybrid(server, names):
    client, name = server.client(), names("docs")
    client.create_collection(
        name,
        {
            "text": models.VectorParams(
                size=48, distance="Cosine", on_disk=True, hnsw_config={"m": 9}
            ),
            "image": models.VectorParams(size=4, distance="Euclid", datatype="float16"),
            "tokens": models.VectorParams(
                size=4, distance="Dot", multivector_config={"comparator": "max_sim"}
            ),
        },
        {"words": models.SparseVectorParams(modifier="idf")},
        sharding_method="custom",
        shard_number=1,
        on_disk_payload=False,
        hnsw_config=models.HnswConfigDiff(m=12, ef_construct=64, payload_m=8),
        optimizers_config=models.OptimizersConfigDiff(
            indexing_threshold=12_345, default_segment_number=1
        ),
        quantization_config=models.ScalarQuantization(scalar={"type": "int8"}),
        metadata={"owner": "search"},
    )
    client.create_payload_index(
        name, "tenant", models.KeywordIndexParams(type="keyword", is_tenant=True)
    )
    client.create_payload_index(
        name, "body", models.TextIndexParams(type="text", tokenizer="prefix")
    )
    for key, rows in TENANTS.items():
        client.create_shard_key(name, key, shards_number=2 if key == "big" else 1)
        client.upsert(name, [hybrid_point(n, key) for n in rows], shard_key_selector=key)
    strict = models.StrictModeConfig(
        enabled=True, max_query_limit=500, unindexed_filtering_retrieve=False
    )
    client.update_collection(name, strict_mode_config=strict)
    return client


@pytest.mark.parametrize("protocol", ["grpc", "rest"])
@pytest.mark.long
def test_a_hybrid_multi_tenant_collection_is_carried_whole(server, names, hybrid, protocol):
    port = {} if protocol == "grpc" else {"grpc_port": 0}
    source, target = (server.at(names(name), **port) for name in ("docs", "small"))
    docs = CompressedCollection.migrate(source, target, k=24, vector="text")
    for key, rows in TENANTS.items():
        before, after = (dump(hybrid, names(n), shard_key_selector=key) for n in ("docs", "small"))
        assert before.keys() == after.keys()
        assert hybrid.count(names("small"), matching("tenant", str(key))).count == len(rows)
        for point_id, point in before.items():
            copied = after[point_id]
            stored = copied.vector.pop(docs.info()["stored_vector"], None)
            if original := point.vector.pop("text", None):
                np.testing.assert_allclose(stored, docs.transform.documents(original), atol=1e-5)
            assert (stored is None) == (original is None)
            assert copied.vector == point.vector
            assert copied.payload.pop("f") == pytest.approx(point.payload.pop("f"), rel=1e-15)
            assert repr(sorted(copied.payload.items())) == repr(sorted(point.payload.items()))
    was, now = (hybrid.get_collection(names(name)) for name in ("docs", "small"))
    was.config.optimizer_config.indexing_threshold //= 2  # in kilobytes, and k is half
    for part in ("hnsw_config", "optimizer_config", "wal_config", "strict_mode_config"):
        assert getattr(now.config, part) == getattr(was.config, part)
    assert {f: i.params for f, i in now.payload_schema.items()} == {
        f: i.params for f, i in was.payload_schema.items()
    }
    vectors = now.config.params.vectors
    compressed = vectors[docs.info()["stored_vector"]]
    assert (compressed.on_disk, compressed.hnsw_config.m, compressed.quantization_config) == (
        True,
        9,
        None,
    )
    assert vectors["image"].quantization_config == was.config.quantization_config
    assert (now.config.params.on_disk_payload, now.config.metadata["owner"]) == (False, "search")
    verification = docs.verify(source)
    assert verification.failures == ()
    assert verification.quality.filter.startswith("tenant = ")


@pytest.mark.long
def test_replicas_and_fan_out_are_carried_on_a_two_node_cluster(tmp_path):
    first = Process(tmp_path / "a")
    with first as one, Process(tmp_path / "b", bootstrap=first.peer_uri) as two:
        client = one.client()
        fill(client, "docs", DOCS, shard_number=3, replication_factor=2, write_consistency_factor=2)
        client.update_collection("docs", collection_params={"read_fan_out_factor": 1})
        docs = CompressedCollection.migrate(one.at("docs"), one.at("small"), k=24)
        assert docs.cutover(one.at("docs"), "app").ok
        params = two.client().get_collection("app").config.params
        assert (params.shard_number, params.replication_factor) == (3, 2)
        assert (params.write_consistency_factor, params.read_fan_out_factor) == (2, 1)
        assert CompressedCollection.open(two.at("app")).search(DOCS[5])[0].id == 5


def test_shard_keys_are_refused_where_they_cannot_go(server, names, hybrid, tmp_path):
    embedded = QdrantClient(":memory:")
    for target in ((embedded, "small"), f"faiss:{tmp_path / 'small'}"):
        with pytest.raises(InputError, match="custom shard keys"):
            CompressedCollection.migrate(server.at(names("docs")), target, k=8, vector="text")
    assert not embedded.get_collections().collections
    assert not list(tmp_path.iterdir())


def test_a_snapshot_restored_under_another_name_opens_and_searches(server, names):
    client = server.client()
    with CompressedCollection.migrate(DOCS, server.at(names("small")), k=24) as docs:
        expected = docs.search(DOCS[3])
    snapshot, headers = client.create_snapshot(names("small")), {"api-key": server.api_key or ""}
    data = httpx.get(f"{server.address(names('small'))}/snapshots/{snapshot.name}", headers=headers)
    upload = f"{server.address(names('restored'))}/snapshots/upload?priority=snapshot"
    httpx.post(
        upload, files={"snapshot": data.content}, headers=headers, timeout=60
    ).raise_for_status()
    client.delete_collection(names("small"))
    assert CompressedCollection.open(server.at(names("restored"))).search(DOCS[3]) == expected
    assert CompressedQdrantClient(client).query_points(names("restored"), DOCS[3]).points[0].id == 3


def test_what_cannot_be_compressed_is_refused_before_anything_is_made(qdrant):
    client = qdrant.client
    fill(client, qdrant.name("city"), DOCS[:50], distance="Manhattan")
    fill(client, qdrant.name("other"), DOCS[:50])
    params = models.VectorParams(size=4, distance="Dot")
    client.create_collection(qdrant.name("two"), {"a": params, "b": params})
    for source, target, message in [
        ("city", "small", "Manhattan"),
        ("two", "small", "--vector.*'a', 'b'"),
        ("nowhere", "small", "no collection"),
        ("other", "city", "exists"),
        ("other", "other", "exists"),
    ]:
        with pytest.raises(InputError, match=message):
            CompressedCollection.migrate(qdrant.at(source), qdrant.at(target), k=2)
    assert not client.collection_exists(qdrant.name("small"))


def test_a_replaced_source_is_not_taken_for_the_old_one(qdrant):
    fill(qdrant.client, qdrant.name("docs"), DOCS[:200])
    CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("small"), k=8)
    qdrant.client.delete_collection(qdrant.name("docs"))
    fill(qdrant.client, qdrant.name("docs"), embeddings(200, encoder=1))
    with pytest.raises(InputError, match="replaced"):
        CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("small"), k=8)


def test_a_dry_run_describes_and_writes_nothing(server, names, hybrid):
    preview = CompressedCollection.dry_run(
        server.at(names("docs")), server.at(names("small")), k=16, vector="text", codec="fp16"
    )
    assert (preview.before.code, preview.before.originals, preview.after.code) == (52, 192, 32)
    assert "'tenant'" in " ".join(preview.creates)
    assert preview.seconds > 0
    assert not hybrid.collection_exists(names("small"))
