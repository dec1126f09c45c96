import json

import numpy as np
import pytest
from qdrant_client import models

from eigentrim import CompressedCollection, CompressedQdrantClient, InputError, Transform
from tests.support.data import dump, point_alias
from tests.support.fixtures import FIXTURES, SAVED, USED, assert_finds

COLLECTION = json.loads((FIXTURES / "qdrant.json").read_text())
MIRRORED = json.loads((FIXTURES / "used/mirrored.json").read_text())


def test_the_transform():
    transform = Transform.load(FIXTURES / "transform.json")
    np.testing.assert_allclose(transform.queries(SAVED["query"]), SAVED["projected"], atol=1e-6)
    assert transform.fingerprint == SAVED["fingerprint"]


def restored(qdrant, metadata):
    name = qdrant.name("small")
    vectors = {
        name: models.VectorParams(**params) for name, params in COLLECTION["vectors"].items()
    }
    qdrant.client.create_collection(name, vectors, metadata=metadata)
    qdrant.client.upsert(name, [models.PointStruct(**point) for point in COLLECTION["points"]])
    return name


def test_a_qdrant_collection(qdrant):
    name = restored(qdrant, COLLECTION["metadata"])
    assert_finds(
        CompressedCollection.open(qdrant.at("small")).search(SAVED["query"], 3), SAVED["qdrant"]
    )
    assert (
        CompressedQdrantClient(qdrant.client).get_collection(name).config.params.vectors.size == 8
    )


@pytest.mark.parametrize(
    ("key", "old", "new", "message"),
    [
        ("eigentrim_transform_0", '"k": 4', '"k": 5', "damaged"),
        ("eigentrim", '"format": 1', '"format": 3', "upgrade"),
    ],
)
def test_damaged_or_newer_metadata_is_refused(qdrant, key, old, new, message):
    metadata = COLLECTION["metadata"]
    name = restored(qdrant, {**metadata, key: metadata[key].replace(old, new)})
    with pytest.raises(InputError, match=message):
        CompressedQdrantClient(qdrant.client).query_points(name, SAVED["query"])


def test_a_mirror_that_was_cut_over_goes_on_and_can_be_finalised(own_qdrant):
    client = own_qdrant
    for name, held in MIRRORED["collections"].items():
        vectors = {name: models.VectorParams(**params) for name, params in held["vectors"].items()}
        client.create_collection(name, vectors.get("", vectors), metadata=held["metadata"])
        client.upsert(name, [models.PointStruct(**point) for point in held["points"]])
    for alias, name in MIRRORED["aliases"].items():
        point_alias(client, alias, name)
    docs, app = CompressedCollection.open((client, "target")), CompressedQdrantClient(client)
    assert [hit.id for hit in docs.search(USED["query"], 5)] == [h[0] for h in USED["mirrored"]]

    app.upsert("app", [models.PointStruct(id=100, vector=USED["query"])])
    docs.finalise()
    app.upsert("app", [models.PointStruct(id=101, vector=USED["query"])])
    assert set(dump(client, "source")) == {*range(40), 100}
    assert set(dump(client, "target")) == {*range(40), 100, 101}
