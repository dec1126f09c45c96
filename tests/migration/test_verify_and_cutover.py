import pytest
from qdrant_client import models

from eigentrim import CheckFailed, CompressedCollection, CompressedQdrantClient, InputError
from eigentrim.stores.qdrant.switch import QdrantSwitch
from eigentrim.stores.qdrant.target import QdrantTarget
from tests.support.data import aliases, dump, embeddings, fill, labelled, point_alias

DOCS = embeddings(400)


@pytest.fixture
def docs(qdrant):
    fill(qdrant.client, qdrant.name("docs"), DOCS)
    qdrant.client.create_payload_index(qdrant.name("docs"), "group", "integer")
    point_alias(qdrant.client, qdrant.name("app"), qdrant.name("docs"))
    return CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("small"), k=32, codec="fp16")


def point(point_id, row):
    return models.PointStruct(id=point_id, vector=DOCS[row].tolist(), payload={"new": True})


def test_verify_catches_each_planted_fault(qdrant, docs):
    client, small, stored = qdrant.client, qdrant.name("small"), docs.info()["stored_vector"]
    assert docs.verify(qdrant.at("docs")).ok
    client.delete(small, [1])
    client.upsert(small, [models.PointStruct(id=5000, vector={})])
    client.set_payload(small, {"n": 2.0}, [2])
    nearly = docs.transform.documents(DOCS[3] + 0.02 * DOCS[4]).tolist()
    client.update_vectors(small, [models.PointVectors(id=3, vector={stored: nearly})])
    client.delete_vectors(small, [stored], [4])
    client.delete_payload_index(small, "group")
    result = docs.verify(qdrant.at("docs"))
    found = {difference[:2] for difference in result.differences}
    assert found == {("missing", 1), ("extra", 5000), ("payload", 2), ("vector", 3), ("vector", 4)}
    assert any("payload index.group" in f for f in result.failures) == bool(qdrant.server)
    assert not result.ok
    again = CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("small"), k=32, codec="fp16")
    assert again.verify(qdrant.at("docs")).ok


def test_writes_on_both_sides_of_the_cursor_arrive(qdrant):
    client, name, written = qdrant.client, qdrant.name("docs"), []
    fill(client, name, DOCS, ids=list(range(10, 410)))

    def write_once(stage, done, total):
        if stage == "Copying" and not written:
            written.append(client.upsert(name, [point(i, 0) for i in (1, 11, 400, 900)]))
            client.delete(name, [12, 401])
            client.set_payload(name, {"edited": True}, [13, 402])

    CompressedCollection.migrate((client, name), qdrant.at("small"), k=32, progress=write_once)
    source, target = dump(client, name), dump(client, qdrant.name("small"))
    assert {i: p.payload for i, p in target.items()} == {i: p.payload for i, p in source.items()}
    assert {1, 900} <= target.keys()


def test_cutover_catches_up_and_rollback_restores(qdrant, docs):
    client, app = qdrant.client, qdrant.name("app")
    client.upsert(app, [point(777, 0)])
    client.delete(app, [5])
    assert docs.cutover(qdrant.at("docs"), app, queries=labelled(DOCS, first=10)).ok
    assert aliases(client)[app] == qdrant.name("small")
    assert [p.id for p in client.retrieve(app, [5, 777])] == [777]
    assert docs.cutover(qdrant.at("docs"), app) is None
    with pytest.raises(InputError, match="is live"):
        CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("small"), k=32, codec="fp16")
    assert CompressedCollection.open(qdrant.at("app")).rollback() == qdrant.name("docs")
    assert aliases(client)[app] == qdrant.name("docs")
    assert docs.cutover(qdrant.at("docs"), app).ok


def test_rollback_lists_the_writes_it_would_lose(qdrant, docs):
    app = qdrant.name("app")
    docs.cutover(qdrant.at("docs"), app)
    CompressedQdrantClient(qdrant.client).upsert(app, [point(4242, 0)])
    with pytest.raises(CheckFailed, match=r"would lose writes.*4242"):
        docs.rollback()
    assert aliases(qdrant.client)[app] == qdrant.name("small")
    docs.rollback(force=True)
    with pytest.raises(CheckFailed, match="4242"):
        docs.cutover(qdrant.at("docs"), app)
    assert qdrant.client.retrieve(qdrant.name("small"), [4242])


@pytest.mark.parametrize("queries", [None, labelled(DOCS)], ids=["agreement", "ndcg"])
def test_cutover_refuses_poor_quality(qdrant, docs, queries):
    poor = CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("poor"), k=2)
    with pytest.raises(CheckFailed, match="under the floor"):
        poor.cutover(qdrant.at("docs"), qdrant.name("app"), queries=queries)
    assert aliases(qdrant.client)[qdrant.name("app")] == qdrant.name("docs")


def test_cutover_refuses_an_unexpected_alias_or_a_real_name(qdrant, docs):
    fill(qdrant.client, qdrant.name("other"), DOCS[:5])
    point_alias(qdrant.client, qdrant.name("app"), qdrant.name("other"))
    with pytest.raises(CheckFailed, match="not at the source"):
        docs.cutover(qdrant.at("docs"), qdrant.name("app"))
    with pytest.raises(CheckFailed, match=r"real name.*create a new alias"):
        docs.cutover(qdrant.at("docs"), qdrant.name("docs"))
    with pytest.raises(CheckFailed, match="has not been cut over"):
        docs.rollback()


def test_cutover_refuses_while_writers_are_not_paused(qdrant, docs):
    def keep_writing(stage, done, total):
        if stage == "Measuring search quality":
            qdrant.client.upsert(qdrant.name("docs"), [point(999, 1)])

    with pytest.raises(CheckFailed, match="Pause the writers"):
        docs.cutover(qdrant.at("docs"), qdrant.name("app"), progress=keep_writing)


def test_a_write_that_slips_past_the_last_comparison_is_reported(qdrant, docs, monkeypatch):
    move = QdrantSwitch.point

    def write_then_move(table, alias, collection):
        qdrant.client.upsert(alias, [point(999, 1)])
        move(table, alias, collection)

    monkeypatch.setattr(QdrantSwitch, "point", write_then_move)
    with pytest.raises(CheckFailed, match=r"alias is moved.*missing from the target: 999"):
        docs.cutover(qdrant.at("docs"), qdrant.name("app"))


def test_a_replaced_target_with_writes_of_its_own_is_not_left_behind(qdrant, docs):
    app = qdrant.name("app")
    docs.cutover(qdrant.at("docs"), app)
    CompressedQdrantClient(qdrant.client).upsert(app, [point(4242, 0)])
    other = CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("other"), k=32)
    with pytest.raises(CheckFailed, match=r"would be left behind.*4242"):
        other.cutover(qdrant.at("docs"), app, replaces=qdrant.name("small"))
    assert aliases(qdrant.client)[app] == qdrant.name("small")


def test_sync_writes_deletes_and_repeats_if_the_source_moved(qdrant, docs, monkeypatch):
    client, name, write = qdrant.client, qdrant.name("docs"), QdrantTarget.write
    client.upsert(name, [point(500, 0), point(501, 0)])
    client.delete(name, [1])

    def write_then_lose_the_race(target, batch):
        write(target, batch)
        client.delete(name, [501])

    monkeypatch.setattr(QdrantTarget, "write", write_then_lose_the_race)
    docs.sync((client, name), [1, 500, 501])
    assert docs.retrieve([1, 500, 501]).ids == [500]


def test_uuids_without_hyphens_keep_their_points(qdrant):
    ids = [f"{0xABC + n:032x}" for n in range(400)]
    fill(qdrant.client, qdrant.name("docs"), DOCS, ids=ids)
    docs = CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("small"), k=32)
    qdrant.client.set_payload(qdrant.name("docs"), {"edited": True}, ids[:3])
    assert docs.cutover(qdrant.at("docs"), qdrant.name("app"), queries=labelled(DOCS, ids=ids)).ok
    source, target = (dump(qdrant.client, qdrant.name(name)) for name in ("docs", "small"))
    assert {i: p.payload for i, p in target.items()} == {i: p.payload for i, p in source.items()}


def test_a_collection_opened_by_alias_follows_it(qdrant, docs):
    app = qdrant.name("app")
    docs.cutover(qdrant.at("docs"), app)
    opened = CompressedCollection.open(qdrant.at("app"))
    other = CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("other"), k=32, method="pca")
    other.cutover(qdrant.at("docs"), app, replaces=qdrant.name("small"))
    assert opened.search(DOCS[3])[0].id == 3
    assert opened.transform.fingerprint == other.transform.fingerprint
