import httpx
import numpy as np
import pytest
from qdrant_client import models

from eigentrim import CompressedCollection, CompressedQdrantClient, InputError, fit, plan
from tests.support.data import dump, embeddings, point_alias

TEXT, IMAGE = embeddings(300, 48), 3 * embeddings(300, 64, seed=1, encoder=1)


def point(point_id, row):
    vectors = {"text": TEXT[row].tolist(), "image": IMAGE[row].tolist(), "tag": [row, 1.0]}
    if row % 10 == 9:
        del vectors["image"]
    return models.PointStruct(id=point_id, vector=vectors)


def filled(qdrant):
    shapes = {"text": (48, "Cosine"), "image": (64, "Euclid"), "tag": (2, "Dot")}
    vectors = {n: models.VectorParams(size=size, distance=d) for n, (size, d) in shapes.items()}
    qdrant.client.create_collection(qdrant.name("source"), vectors)
    qdrant.client.upsert(qdrant.name("source"), [point(row, row) for row in range(300)])
    return qdrant.at("source"), qdrant.at("target")


def test_each_vector_is_compressed_verified_searched_and_mirrored(qdrant):
    (source, target), alias = filled(qdrant), qdrant.name("alias")
    point_alias(qdrant.client, alias, source[1])
    how = {"vector": "text", "k": 32, "mirror": True}
    with CompressedCollection.migrate(source, target, also=["image"], **how) as docs:
        held = dump(qdrant.client, target[1])
        assert sorted(map(len, held[0].vector.values())) == [2, 32, 32]
        assert sorted(map(len, held[9].vector.values())) == [2, 32]
        with pytest.raises(InputError, match="other options"):
            CompressedCollection.migrate(source, target, **how)

        changed = models.PointVectors(id=4, vector={"image": IMAGE[200].tolist()})
        qdrant.client.update_vectors(source[1], [changed])
        checked = docs.verify(source)
        assert [(d.kind, d.id) for d in checked.differences] == [("vector", 4)]
        assert checked.further["image"].evaluation.agreement > 0.8
        docs.cutover(source, alias)

        client = CompressedQdrantClient(qdrant.client)
        client.upsert(alias, [point(900, 20)])
        for name, rows in (("text", TEXT), ("image", IMAGE)):
            found = client.query_points(alias, rows[20].tolist(), using=name, limit=2).points
            assert {hit.id for hit in found} == {20, 900}
        read = client.retrieve(alias, [900], with_vectors=True)[0].vector
        assert {name: len(v) for name, v in read.items()} == {"text": 48, "image": 64, "tag": 2}
        assert docs.verify(source).ok
    np.testing.assert_allclose(dump(qdrant.client, source[1])[900].vector["image"], IMAGE[20])


def test_a_plan_counts_the_other_compressed_vectors_as_they_are_held(qdrant):
    source, target = filled(qdrant)
    CompressedCollection.migrate(source, target, vector="text", also=["image"], k=16).close()
    verdict = plan(target, vector="text", bytes=32, codec="fp16", method="pca").verdict
    now, after = (c.bill.parts["other vectors"].disk for c in (verdict.now, verdict.eigentrim))
    assert after - now == pytest.approx(300 * 4 * (64 - 16), rel=0.05)
    assert verdict.now.bill.query_cpu == 1
    if qdrant.server:
        total = httpx.get(f"{qdrant.server.address(target[1])}/memory").json()["result"]["total"]
        assert verdict.now.bill.disk == pytest.approx(total["disk_bytes"], rel=0.01)


def test_each_vector_may_bring_its_own_transform(qdrant):
    source, target = filled(qdrant)
    how = {"vector": "text", "transform": fit(source, 16, vector="text")}
    for also, message in ((["image"], "fits one vector"), (["text"], "is not one")):
        with pytest.raises(InputError, match=message):
            CompressedCollection.migrate(source, target, also=also, **how)
    also = {"image": fit(source, 24, vector="image")}
    with CompressedCollection.migrate(source, target, also=also, **how) as docs:
        assert docs.info()["also"] == {"image": "24 flat"}
        docs.upsert([0], TEXT[1:2])
    assert sorted(map(len, dump(qdrant.client, target[1])[0].vector.values())) == [2, 16, 24]
