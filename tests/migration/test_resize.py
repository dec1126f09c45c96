"""A compressed collection as the source of another migration."""

import json

import numpy as np
import pytest
from qdrant_client import models

from eigentrim import (
    CheckFailed,
    CompressedCollection,
    CompressedQdrantClient,
    InputError,
    fit,
    plan,
    sweep,
)
from eigentrim.stores.qdrant import switch
from tests.support.data import aliases, dump, embeddings, fill, labelled, near, point_alias
from tests.support.fixtures import FIXTURES, USED

DOCS, NEW = embeddings(120, 24), embeddings(6, 24, seed=5)
migrate = CompressedCollection.migrate


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(switch, "WRITER_LAG", 0.05)
    monkeypatch.setattr("eigentrim.migration.comparing.FIRST_RECHECK", 0.001)


def point(point_id, vector):
    return models.PointStruct(id=point_id, vector=vector.tolist(), payload={"n": point_id})


def live(qdrant, **options):
    """The application and its alias, after a first cut-over and some writes."""
    client, alias = qdrant.client, qdrant.name("app")
    fill(client, qdrant.name("a"), DOCS)
    point_alias(client, alias, qdrant.name("a"))
    migrate(qdrant.at("a"), qdrant.at("b"), k=16, **options).cutover(qdrant.at("a"), alias, keep=0)
    app = CompressedQdrantClient(client)
    app.delete(alias, [7])
    app.set_payload(alias, {"n": "edited"}, [8])
    return app, alias


def assert_holds(docs, vectors):
    for point_id, vector in vectors.items():
        held = docs.transform.documents(docs.retrieve([point_id], vectors=True).vectors)[0]
        np.testing.assert_allclose(held, docs.transform.documents(vector), atol=0.02)


@pytest.mark.parametrize("first", [{"rescore": True}, {}, {"mirror": True}], ids=str)
def test_a_resize_with_a_mirror_a_rollback_and_an_end(qdrant, first):
    app, alias = live(qdrant, **first)
    if "rescore" in first:
        qdrant.client.delete_collection(qdrant.name("a"))
    before = aliases(qdrant.client)
    docs = migrate(qdrant.at("b"), qdrant.at("c"), k=20, method="whitening", mirror=True)
    app.upsert(alias, [point(200, NEW[0]), point(9, NEW[1])])
    assert docs.cutover(qdrant.at("b"), alias, keep=0.3).ok
    app.upsert(alias, [point(201, NEW[2])])
    app.delete(alias, [10])
    (read,) = app.retrieve(alias, [9], with_vectors=True)
    app.upsert(alias, [models.PointStruct(id=9, vector=read.vector)])
    assert docs.rollback() == qdrant.name("b")
    assert app.query_points(alias, NEW[2], limit=1).points[0].id == 201
    docs.cutover(qdrant.at("b"), alias, keep=0.3)
    if "rescore" not in first:
        with pytest.raises(CheckFailed, match="finalise that first"):
            CompressedCollection.open(qdrant.at("b")).finalise(force=True)
    docs.finalise()
    assert aliases(qdrant.client) == before | {alias: qdrant.name("c")}
    app.upsert(alias, [point(202, NEW[3])])
    held = dump(qdrant.client, qdrant.name("c"))
    assert set(held) == {*range(120), 200, 201, 202} - {7, 10}
    assert held[8].payload["n"] == "edited"
    assert_holds(docs, {0: DOCS[0], 9: NEW[1], 200: NEW[0], 201: NEW[2]})
    with pytest.raises(CheckFailed, match=r"would lose.*202"):
        docs.rollback()


def test_vectors_that_the_source_never_got_are_named_and_never_made_up(qdrant):
    app, alias = live(qdrant)
    app.upsert(alias, [point(200, NEW[0]), point(9, NEW[1])])
    sides, options = (qdrant.at("b"), qdrant.at("c")), {"k": 8, "mirror": True}
    with pytest.raises(CheckFailed, match=r"fallen behind.*2 points with no original.*: 9, 200"):
        migrate(*sides, **options)
    docs = CompressedCollection.open(sides[1])
    assert docs.verify(sides[0]).counts == {"original": 2}
    assert not {9, 200} & set(dump(qdrant.client, qdrant.name("c")))
    with pytest.raises(CheckFailed):
        docs.cutover(sides[0], alias, keep=0)
    (read,) = app.retrieve(alias, [9], with_vectors=True)
    with pytest.raises(InputError, match="embed it again"):  # else the old vector would be back
        app.upsert(alias, [models.PointStruct(id=9, vector=read.vector)])
    app.upsert(alias, [point(200, NEW[0]), point(9, NEW[1])])
    assert_holds(docs := migrate(*sides, **options), {9: NEW[1], 200: NEW[0]})
    assert docs.cutover(sides[0], alias, keep=0).ok


def test_a_source_that_its_own_source_has_left_behind_is_not_cut_over_to(qdrant):
    client, alias = qdrant.client, qdrant.name("app")
    fill(client, qdrant.name("a"), DOCS)
    point_alias(client, alias, qdrant.name("a"))
    migrate(qdrant.at("a"), qdrant.at("b"), k=16)
    client.upsert(alias, [point(200, NEW[0])])
    with pytest.raises(CheckFailed, match="applications use it"):
        migrate(qdrant.at("b"), qdrant.at("c"), k=8, mirror=True)
    docs = migrate(qdrant.at("b"), qdrant.at("c"), k=8)
    with pytest.raises(CheckFailed, match="left behind"):
        docs.cutover(qdrant.at("b"), alias, keep=0, replaces=qdrant.name("a"))
    client.delete_collection(qdrant.name("a"))
    with pytest.raises(InputError, match=r"is gone.*--originals"):
        migrate(qdrant.at("b"), qdrant.at("d"), k=8)
    assert len(migrate(qdrant.at("c"), qdrant.at("d"), k=12, originals=DOCS)) == 120


@pytest.mark.parametrize("codec", ["flat", "tq4"])
def test_a_float16_copy_agrees_with_writes_in_full_but_not_with_another_vector(
    server, names, codec
):
    wide, client = embeddings(400, 96), server.client()
    fill(client, names("a"), wide[:200])
    migrate(server.at(names("a")), source := server.at(names("b")), k=16, rescore=True)
    docs = migrate(
        source, server.at(names("c")), k=90, method="whitening", codec=codec, mirror=True
    )
    app = CompressedQdrantClient(client)
    app.upsert(names("b"), [point(n, wide[n]) for n in range(200, 400)])
    assert docs.verify(source, keep=0).failures == ()
    client.update_vectors(
        names("b"),
        [
            models.PointVectors(id=5, vector={name: near(wide[5], 0.001).tolist()})
            for name in dump(client, names("b"))[5].vector
            if name.endswith("-full")
        ],
    )
    assert docs.verify(source, keep=0).counts == {"vector": 1}


def test_text_ids_labels_plan_and_sweep(qdrant, tmp_path):
    ids = [f"doc {n}" for n in range(120)]
    migrate(DOCS, qdrant.at("b"), ids=ids, k=16, rescore=True).delete(["doc 119"])
    labels = labelled(DOCS, 60, ids=ids)
    found, direct = (
        sweep(source, 8, queries=labels, method="pca", **how).cells[0].score
        for source, how in ((qdrant.at("b"), {}), (DOCS[:119], {"ids": ids[:119]}))
    )
    assert found == pytest.approx(direct, abs=0.01)
    chosen = plan(qdrant.at("b"), bytes=24)
    assert (chosen.before.code, chosen.verdict.now.setting) == (64, "16 flat, rescored")
    for target in (qdrant.at("c"), f"faiss:{tmp_path}"):
        with migrate(qdrant.at("b"), target, k=20) as docs:
            assert docs.verify(qdrant.at("b"), queries=labels, keep=0.8).ok
            assert (len(docs), docs.search(DOCS[4], 1)[0][::2]) == (119, ("doc 4", {}))


@pytest.mark.parametrize("rescore", [True, False])
def test_several_vectors_and_the_settings_are_carried(qdrant, rescore):
    client, size = qdrant.client, models.VectorParams(size=24, distance="Cosine")
    client.create_collection(qdrant.name("a"), dict.fromkeys(("x", "y", "z"), size))
    vectors = {"x": DOCS.tolist(), "y": DOCS[::-1].tolist(), "z": DOCS.tolist()}
    client.upsert(qdrant.name("a"), models.Batch(ids=list(range(120)), vectors=vectors))
    how = {"vector": "x", "also": ["y"]}
    migrate(qdrant.at("a"), qdrant.at("b"), k=16, rescore=rescore, **how)
    with pytest.raises(InputError, match="add --also y"):
        migrate(qdrant.at("b"), qdrant.at("c"), k=8)
    docs = migrate(qdrant.at("b"), qdrant.at("c"), k=12, mirror=True, **how)
    new = models.PointStruct(id=200, vector={"x": NEW[0].tolist(), "y": NEW[1].tolist()})
    (app := CompressedQdrantClient(client)).upsert(qdrant.name("b"), [new])
    assert docs.verify(qdrant.at("b"), keep=0).failures == ()
    for using, vector, expected in (("y", DOCS[0], 119), ("y", NEW[1], 200), ("z", DOCS[3], 3)):
        assert app.query_points(qdrant.name("c"), vector, using=using).points[0].id == expected
    if qdrant.server:
        migrate(qdrant.at("a"), qdrant.at("d"), transform=docs.transform, vector="x")
        again, once = (client.get_collection(qdrant.name(n)).config for n in "cd")
        assert again.optimizer_config.indexing_threshold == pytest.approx(
            once.optimizer_config.indexing_threshold, abs=2
        )


def test_through_the_proxy(server, proxy, names, monkeypatch):
    monkeypatch.setattr(switch, "WRITER_LAG", 1.1)  # the proxy looks every second
    fill(server.client(), names("a"), DOCS)
    migrate(server.at(names("a")), source := server.at(names("b")), k=16, rescore=True)
    point_alias(server.client(), names("app"), names("b"))
    docs = migrate(source, server.at(names("c")), k=20, mirror=True)
    rest, grpc = proxy.server.client(), proxy.server.client(prefer_grpc=True)
    rest.upsert(names("app"), [point(200, NEW[0])])
    grpc.upsert(names("app"), [point(201, NEW[1])])
    docs.cutover(source, names("app"), keep=0)
    grpc.delete(names("app"), [200])
    rest.upsert(names("app"), [point(202, NEW[2])])
    assert grpc.query_points(names("app"), NEW[1].tolist()).points[0].id == 201
    assert docs.rollback() == names("b")
    assert set(dump(server.client(), names("b"))) == {*range(120), 201, 202}


def test_a_faiss_folder_takes_its_originals_from_a_file(cli):
    np.save("docs.npy", DOCS)
    with migrate("docs.npy", "faiss:b", k=16, codec="sq8") as docs:
        docs.delete([7])
        docs.set_payloads([8], [{"n": "edited"}])
        docs.upsert([120], NEW[:1])
    words = ["migrate", "faiss:b", "faiss:c", "--k", 20]
    assert "--originals" in cli(*words).err
    np.save("other.npy", DOCS[::-1])
    assert "not the vectors" in cli(*words, "--originals", "other.npy").err
    behind = cli(*words, "--originals", "docs.npy")
    assert (behind.code, "1 point with no original vector: 120" in behind.err) == (1, True)
    np.save("docs.npy", np.vstack([DOCS, NEW[:1]]))
    assert "verify faiss:b faiss:c --originals" in cli(*words, "--originals", "docs.npy").out
    assert cli("verify", "faiss:b", "faiss:c", "--originals", "docs.npy").code == 0
    with CompressedCollection.open("faiss:c") as docs:
        assert set(docs.ids()) == set(range(121)) - {7}
        assert docs.retrieve([8]).payloads == [{"n": "edited"}]
        assert_holds(docs, {120: NEW[0]})
    assert "goes with a source that is compressed" in (
        cli("fit", "docs.npy", "--k", 8, "-o", "t.json", "--originals", "docs.npy").err
    )


def test_collections_of_format_1(own_qdrant):
    client, saved = own_qdrant, json.loads((FIXTURES / "used/mirrored.json").read_text())
    for name, held in saved["collections"].items():
        vectors = {name: models.VectorParams(**params) for name, params in held["vectors"].items()}
        client.create_collection(name, vectors.get("", vectors), metadata=held["metadata"])
        client.upsert(name, [models.PointStruct(**point) for point in held["points"]])
    for alias, name in saved["aliases"].items():
        point_alias(client, alias, name)
    docs = migrate((client, "target"), (client, "resized"), k=6, mirror=True)
    CompressedQdrantClient(client).upsert("app", [point(100, np.array(USED["query"]))])
    assert docs.cutover((client, "target"), "app", keep=0).points == 41
    folder, originals = f"faiss:{FIXTURES / 'used/fastscan'}", FIXTURES / "used/docs.npy"
    ids = [n if n % 3 == 0 else f"doc-é{n}" for n in range(300)]  # the rest have UUIDs
    assert 190 < fit(folder, 4, originals=originals, ids=ids).fit.sample_size <= 200
