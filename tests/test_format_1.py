"""What format version 1 stored must always open, whole. Never rewrite the fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from qdrant_client import models

from eigentrim import CompressedCollection, CompressedQdrantClient, InputError, Transform

FIXTURES = Path(__file__).parent / "fixtures/format-1"
SAVED = json.loads((FIXTURES / "expected.json").read_text())
COLLECTION = json.loads((FIXTURES / "qdrant.json").read_text())


def assert_finds(hits, expected):
    assert [[hit.id, hit.score, hit.payload] for hit in hits] == [
        [point_id, pytest.approx(score, abs=1e-4), payload] for point_id, score, payload in expected
    ]


def test_the_transform():
    transform = Transform.load(FIXTURES / "transform.json")
    np.testing.assert_allclose(transform.queries(SAVED["query"]), SAVED["projected"], atol=1e-6)
    assert transform.fingerprint == SAVED["fingerprint"]


@pytest.mark.parametrize("codec", ["flat", "opq"])
def test_a_faiss_folder(tmp_path, codec):
    folder = shutil.copytree(FIXTURES / codec, tmp_path / codec)
    with CompressedCollection.open(f"faiss:{folder}") as docs:
        assert_finds(docs.search(SAVED["query"], 3), SAVED[codec])
        docs.upsert(["later"], [SAVED["query"]])
    with CompressedCollection.open(f"faiss:{folder}") as docs:
        assert (len(docs), docs.retrieve([0, "later"]).ids) == (261, ["later"])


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
        ("eigentrim", '"format": 1', '"format": 2', "upgrade"),
    ],
)
def test_damaged_or_newer_metadata_is_refused(qdrant, key, old, new, message):
    metadata = COLLECTION["metadata"]
    name = restored(qdrant, {**metadata, key: metadata[key].replace(old, new)})
    with pytest.raises(InputError, match=message):
        CompressedQdrantClient(qdrant.client).query_points(name, SAVED["query"])
