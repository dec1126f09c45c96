import asyncio
import json
import shutil
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from qdrant_client import AsyncQdrantClient, models

from eigentrim import (
    AsyncCompressedQdrantClient,
    CompressedCollection,
    CompressedQdrantClient,
    LabeledQueries,
    fit,
)
from eigentrim.recording import Asked, Recorder
from eigentrim.stores.faiss.notes import FolderNotes
from eigentrim.stores.qdrant import arrivals, switch
from eigentrim.stores.qdrant.claims import ClientAsking
from tests.proxy.running import eventually
from tests.support.data import embeddings, fill, near, point_alias, unit
from tests.support.fixtures import FIXTURES
from tests.support.proxies import rest_proxy
from tests.support.servers import Process

DOCS, LATER = embeddings(300, 96), embeddings(120, 96, seed=1)
FOREIGN = embeddings(120, 96, encoder=1)
TOPIC = unit(LATER + 0.3 * (FOREIGN - FOREIGN.mean(axis=0)))
IDS = list(range(1000, 1120))


def batch(vectors):
    return models.Batch(ids=IDS, vectors=vectors.tolist())


@pytest.fixture
def folder(tmp_path):
    return f"faiss:{tmp_path / 'small'}"


def test_it_tells_the_same_documents_from_a_new_topic_and_a_new_encoder(place):
    CompressedCollection.migrate(DOCS, place, k=12).close()

    def after(vectors, times=1):
        with CompressedCollection.open(place) as writer:
            for _ in range(times):
                writer.upsert(IDS[: len(vectors)], vectors)
        found = CompressedCollection.open(place).drift()
        return found.documents.status, found.cure

    assert "no writer" in CompressedCollection.open(place).drift().documents.reason
    assert after(LATER[:20]) == ("unknown", None)
    assert after(LATER) == ("fits", None)
    assert after(TOPIC, 2) == ("drifted", "migrate")
    assert after(FOREIGN, 2) == ("other encoder", "encoder")


@pytest.mark.parametrize("options", [{"k": 96, "method": "none"}, {"k": 12, "method": "prefix"}])
def test_a_transform_that_does_not_centre_knows_its_encoder_too(folder, options):
    docs = CompressedCollection.migrate(DOCS, folder, **options)
    assert (docs.drift(LATER).ok, docs.drift(FOREIGN).cure) == (True, "encoder")


def test_a_distilled_collection_judges_documents_as_a_plain_one_does(folder):
    chatter = 0.3 * np.random.default_rng(0).normal(size=(300, 4)) @ FOREIGN[:4]
    queries, found = unit(DOCS + chatter), []
    for method in ("spectemp", "distilled"):
        how = {"k": 12, "method": method, "queries": queries}
        docs = CompressedCollection.migrate(DOCS, folder + method, **how)
        docs.retune(queries, DOCS)
        docs.upsert(IDS, TOPIC)
        found.append(docs.drift().documents)
    plain, distilled = found
    assert distilled.status == "drifted"
    assert distilled.kept == pytest.approx(plain.kept, abs=2e-3)
    assert distilled.expected == pytest.approx(plain.expected, abs=2e-3)


def test_queries_that_have_moved_call_for_a_retune_until_it_has_run(folder):
    docs = CompressedCollection.migrate(DOCS, folder, k=12, queries=near(DOCS[:300], 0.05))
    usual = near(LATER, 0.05)
    moved, popular = unit(usual + 0.4 * DOCS[0]), np.vstack([usual, *[usual[:1]] * 500])
    assert [docs.drift(rows).queries.status for rows in (usual, popular)] == ["fits", "fits"]
    assert docs.drift(usual[:9]).queries.status == "unknown"
    assert docs.drift(moved).cure == "retune"
    docs.retune(moved, DOCS)
    assert docs.drift(moved).ok


def test_vectors_that_were_read_back_or_are_zero_say_nothing(folder):
    docs = CompressedCollection.migrate(DOCS, folder, k=12)
    docs.upsert(range(100), docs.retrieve(range(100), vectors=True).vectors)
    docs.upsert(IDS, 0 * LATER)
    assert docs.drift().documents.count == 0


def test_no_write_fails_for_a_note(folder, monkeypatch):
    monkeypatch.setattr(FolderNotes, "write", lambda *_: 1 / 0)
    with CompressedCollection.migrate(DOCS, folder, k=12) as docs:
        docs.upsert(IDS, LATER)
    assert len(CompressedCollection.open(folder)) == 420


def test_format_1_gets_the_check_of_the_encoder_alone(tmp_path):
    folder = shutil.copytree(FIXTURES / "used/sq8", tmp_path / "old")
    own, docs = np.load(FIXTURES / "used/docs.npy"), CompressedCollection.open(f"faiss:{folder}")
    docs.upsert(IDS, own[:120])
    assert docs.drift().ok
    assert "older than drift" in docs.drift().documents.reason
    old = replace(new := fit(DOCS, 12), fit=new.fit.model_copy(update={"documents": None}))
    docs = CompressedCollection.migrate(DOCS, f"faiss:{tmp_path / 'wider'}", transform=old)
    assert (docs.drift(LATER).cure, docs.drift(FOREIGN).cure) == (None, "encoder")


def test_the_drop_in_client_notes_what_it_writes_during_a_mirror(qdrant, monkeypatch):
    monkeypatch.setattr(switch, "WRITER_LAG", 0.2)
    fill(qdrant.client, qdrant.name("docs"), DOCS)
    docs = CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("small"), k=12, mirror=True)
    client = CompressedQdrantClient(qdrant.client)
    client.upsert(qdrant.name("docs"), models.Batch(ids=IDS[:40], vectors=FOREIGN[:40].tolist()))
    eventually(lambda: docs.drift().cure == "encoder")
    assert not client.get_collection(qdrant.name("small")).config.metadata
    assert not any(docs.verify(qdrant.at("docs")).counts.values())


def test_the_async_client_notes(server, names):
    docs = CompressedCollection.migrate(DOCS, server.at(names("small")), k=12)

    async def write():
        client = AsyncCompressedQdrantClient(AsyncQdrantClient(**server.options()))
        await client.upsert(names("small"), batch(LATER))
        await client.upsert(names("small"), models.Batch(ids=[1], vectors=LATER[:1].tolist()))
        await client.close()

    asyncio.run(write())
    found = docs.drift().documents
    assert (found.status, found.count) == ("fits", 121)


def test_a_note_that_hangs_holds_up_no_write(server, names, monkeypatch):
    """As one does in a cluster that has lost its quorum, where points are still written."""
    monkeypatch.setattr(arrivals, "CLOSING_SECONDS", 0.01)
    CompressedCollection.migrate(DOCS, server.at(name := names("small")), k=12).delete([0])
    hung, over = [], threading.Event()

    def hang(method, path, _):
        if method == "PATCH":
            hung.append(path)
            over.wait(20)
            return 500
        return None

    async def write(address):
        client = AsyncCompressedQdrantClient(AsyncQdrantClient(**address.options()))
        while len(hung) < 3:
            await client.upsert(name, batch(LATER))
        await client.close()

    with rest_proxy(server, hang) as address:
        started, client = time.monotonic(), CompressedQdrantClient(address.client())
        with CompressedCollection.open(address.at(name)) as docs:
            for _ in range(3):
                docs.upsert(IDS, LATER)
                client.upsert(name, batch(LATER))
            asyncio.run(asyncio.wait_for(write(address), 15))
        client.close()
        over.set()
    assert time.monotonic() - started < 15
    assert len(hung) == 3


def test_writers_that_come_and_go_share_one_ration_of_notes(server, names, monkeypatch):
    monkeypatch.setattr("eigentrim.stores.arrivals._BURST", 2)
    monkeypatch.setattr("eigentrim.stores.arrivals._SECONDS", 1000)
    docs = CompressedCollection.migrate(DOCS, server.at(names("small")), k=12)
    for _ in range(4):
        with CompressedCollection.open(server.at(names("small"))) as writer:
            writer.upsert(IDS[:10], LATER[:10])
    assert docs.drift().documents.count == 20


def test_notes_wait_while_a_shard_is_recovered(server, names, monkeypatch):
    docs = CompressedCollection.migrate(DOCS, server.at(names("small")), k=12)
    shards = server.client().collection_cluster_info(names("small"))
    monkeypatch.setattr(ClientAsking, "shards", lambda *_: shards)
    shards.local_shards[0].state = models.ReplicaState.RECOVERY
    docs.upsert(IDS, LATER)
    assert docs.drift().documents.count == 0
    shards.local_shards[0].state = models.ReplicaState.ACTIVE
    assert docs.drift().documents.count == 120


def test_the_proxy_notes(server, names, proxy):
    docs = CompressedCollection.migrate(DOCS, server.at(names("small")), k=12)
    for grpc, count in ((False, 120), (True, 240)):
        proxy.server.client(prefer_grpc=grpc).upsert(names("small"), batch(LATER))
        eventually(lambda count=count: docs.drift().documents.count == count)


def test_a_long_recording_does_not_hide_its_latest_queries(folder, tmp_path):
    docs = CompressedCollection.migrate(DOCS, folder, k=12, queries=near(DOCS, 0.05))
    recorder, usual = Recorder(tmp_path), near(embeddings(4000, 96, seed=2), 0.05)

    def after(queries):
        for query in queries:
            recorder.offer("app", "", lambda query=query: (query, Asked()))
        recorder.close()
        return docs.drift(LabeledQueries.from_files(tmp_path / "app")).cure

    assert after(usual[:3400]) is None
    assert after(unit(usual[3400:] + 0.4 * DOCS[0])) == "retune"
    assert after(FOREIGN[:50]) == "encoder"


def test_a_key_that_may_not_note_still_writes(tmp_path, monkeypatch):
    monkeypatch.setenv("QDRANT__SERVICE__JWT_RBAC", "true")
    with Process(tmp_path / "qdrant", api_key="a-secret-for-this-test-alone") as server:
        CompressedCollection.migrate(DOCS, server.at("small"), k=12).upsert([0], 0 * DOCS[:1])
        point_alias(server.client(), "app", "small")
        key = server.key_for("app", "small")
        CompressedQdrantClient(server.client(api_key=key)).upsert("app", batch(LATER))
        with CompressedCollection.open(server.at("app", api_key=key)) as docs:
            docs.upsert(range(2000, 2120), LATER)
            assert (len(docs), docs.drift(FOREIGN).cure) == (540, "encoder")
            assert "keys that may not" in docs.drift().documents.reason


def test_from_the_command_line(cli, folder):
    docs = CompressedCollection.migrate(DOCS, folder, k=12)
    assert (quiet := cli("drift", folder)).code == 0
    assert "not judged" in quiet.out
    docs.upsert(IDS, TOPIC)
    docs.close()
    alarm, report = cli("drift", folder), cli("drift", folder, "--json")
    assert (alarm.code, report.code, json.loads(report.out)["cure"]) == (1, 1, "migrate")
    assert "eigentrim migrate" in alarm.out
    np.save("q.npy", LATER[:, :5])
    assert cli("drift", folder, "--queries", "q.npy").code == 2


def test_product_codes_notice_a_topic_that_lies_in_the_same_directions(tmp_path):
    rng = np.random.default_rng(0)
    topics = np.pad(rng.normal(size=(21, 12)), ((0, 0), (0, 20)))

    def about(which):
        return unit(topics[which] + 0.1 * rng.normal(size=(len(which), 32)) + 0.2)

    old = about(rng.integers(20, size=1500))
    for codec, cures in {"fastscan": [None, "migrate"], "flat": [None, None]}.items():
        target = f"faiss:{tmp_path / codec}"
        with CompressedCollection.migrate(old, target, k=16, codec=codec) as docs:
            found = []
            for which in (rng.integers(20, size=250), [20] * 250):
                docs.upsert(range(2000, 2250), about(which))
                found.append(docs.drift().cure)
        assert found == cures
