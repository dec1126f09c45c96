"""Sources whose settings restrict what may be asked of them, or change during the migration."""

import random

import numpy as np
import pytest
from qdrant_client import models

from eigentrim import CompressedCollection, CompressedQdrantClient, EigentrimWarning
from eigentrim.stores.locations import open_source
from eigentrim.stores.protocols.sources import sample_all
from tests.support.data import embeddings, fill, labelled

DOCS = embeddings(400)


@pytest.fixture
def migrate(server, names):
    return lambda **options: CompressedCollection.migrate(
        server.at(names("docs"), patience=3), server.at(names("small")), k=32, **options
    )


def strictly(server, name, **limits):
    strict = models.StrictModeConfig(enabled=True, **limits)
    server.client().update_collection(name, strict_mode_config=strict)


def test_a_source_that_defers_points_is_sampled(server, names, migrate):
    deferring = models.OptimizersConfigDiff(prevent_unoptimized=True)
    fill(server.client(), names("docs"), DOCS, optimizers_config=deferring)
    source = server.at(names("docs"), patience=3)
    ids = [i for batch in sample_all(open_source(source), 100) for i in batch.ids]
    assert (len(set(ids)), np.mean(ids)) == (100, pytest.approx(200, abs=50))
    assert migrate().verify(source).failures == ()


def test_the_filtered_check_uses_only_an_index_that_can_match(server, names, migrate):
    days = [{"day": f"2024-01-0{1 + n % 5}T00:00:00Z"} for n in range(400)]
    fill(server.client(), names("docs"), DOCS, days)
    server.client().create_payload_index(names("docs"), "day", "datetime")
    strictly(server, names("docs"), unindexed_filtering_retrieve=False)
    assert migrate().verify(server.at(names("docs"))).failures == ()


def test_tenants_that_cannot_be_searched_together_are_measured_one_alone(server, names, migrate):
    tenants = [{"a": n % 40, "user": f"u{n % 3}"} for n in range(400)]
    fill(server.client(), names("docs"), DOCS, tenants, hnsw_config={"m": 0, "payload_m": 16})
    index = models.KeywordIndexParams(type="keyword", is_tenant=True)
    server.client().create_payload_index(names("docs"), "user", index)
    server.client().create_payload_index(names("docs"), "a", "integer")
    strictly(server, names("docs"), search_allow_exact=False)
    with pytest.warns(EigentrimWarning, match="agreement within"):
        result = migrate().cutover(server.at(names("docs")), names("app"), queries=labelled(DOCS))
    assert (result.quality.measure, result.quality.filter[:4]) == ("agreement", "user")


def test_settings_that_change_or_drift_are_caught_up_with(server, names, migrate):
    client, rng = server.client(), random.Random(1)
    floats = {f"f{n}": rng.random() * 1e-8 for n in range(30)}
    fill(client, names("docs"), DOCS, metadata={"old": 1, **floats})
    docs = migrate()
    client.update_collection(
        names("docs"),
        metadata={"old": None},
        collection_params=models.CollectionParamsDiff(on_disk_payload=False),
    )
    assert len(docs.verify(server.at(names("docs"))).failures) == 2
    assert docs.cutover(server.at(names("docs")), names("app")).ok


def test_a_shard_key_that_is_deleted_goes_from_the_target(server, names, migrate):
    client, params = server.client(), models.VectorParams(size=48, distance="Cosine")
    client.create_collection(names("docs"), params, sharding_method="custom", shard_number=1)
    for key, ids in (("x", range(200)), (7, range(200, 400))):
        client.create_shard_key(names("docs"), key)
        batch = models.Batch(ids=list(ids), vectors=DOCS[ids].tolist())
        client.upsert(names("docs"), batch, shard_key_selector=key)
    docs = migrate()
    client.delete_shard_key(names("docs"), 7)
    assert (docs.cutover(server.at(names("docs")), names("app")).ok, len(docs)) == (True, 200)
    assert CompressedQdrantClient(client).delete_collection(names("small"))
    assert len(docs) == 0


def test_rescoring_stays_inside_strict_mode(server, names, migrate):
    fill(server.client(), names("docs"), DOCS)
    strictly(server, names("docs"), max_query_limit=100, search_allow_exact=False)
    docs, client = migrate(rescore=True), CompressedQdrantClient(server.client())
    small, fusion = names("small"), models.FusionQuery(fusion="rrf")
    assert len(docs.search(DOCS[0], limit=30)) == 30
    assert len(client.query_points(small, DOCS[0], limit=30).points) == 30
    hybrid = client.query_points(small, fusion, prefetch=models.Prefetch(query=DOCS[0].tolist()))
    assert hybrid.points[0].id == 0
    assert client.query_points(small, 3, lookup_from=models.LookupLocation(collection=small)).points
