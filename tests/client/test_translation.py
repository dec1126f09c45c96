import gc
import inspect
import typing

import numpy as np
import pytest
from qdrant_client import AsyncQdrantClient, QdrantClient, grpc, models
from qdrant_client.http.exceptions import UnexpectedResponse

from eigentrim import (
    AsyncCompressedQdrantClient,
    CompressedCollection,
    CompressedQdrantClient,
    UntranslatableError,
)
from eigentrim.client import surface
from eigentrim.translation import inputs
from eigentrim.translation.operations import OPERATIONS
from tests.support.data import dump, embeddings, fill, near, unit
from tests.support.proxies import rest_proxy

DOCS = embeddings(800)
QUERIES = unit(near(DOCS[:400], 0.1) + 0.05)

in_python = pytest.mark.parametrize("front", ["embedded"], indirect=True)


@pytest.fixture
def app(front):
    fill(front.client, front.name("docs"), DOCS)
    CompressedCollection.migrate(front.at("docs"), front.at("small"), k=16, queries=QUERIES[:300])
    return front.app, front.name("small")


@pytest.mark.parametrize("client", [QdrantClient, AsyncQdrantClient])
def test_every_public_member_of_the_client_is_classified(client):
    assert {name for name in dir(client) if not name.startswith("_")} <= surface.CLASSIFIED


def test_every_query_type_and_batch_operation_is_classified():
    kinds = {next(iter(kind.model_fields)) for kind in typing.get_args(models.Query)}
    kinds |= set(grpc.Query.DESCRIPTOR.fields_by_name)
    assert kinds <= inputs.VECTOR_QUERIES | inputs.OTHER_QUERIES
    operations = {next(iter(kind.model_fields)) for kind in typing.get_args(models.UpdateOperation)}
    assert operations == {
        *("upsert", "update_vectors", "delete_vectors", "delete"),
        *("set_payload", "overwrite_payload", "delete_payload", "clear_payload"),
    }


def test_signatures_are_the_clients_own():
    for shell, client in (
        (CompressedQdrantClient, QdrantClient),
        (AsyncCompressedQdrantClient, AsyncQdrantClient),
    ):
        for name in OPERATIONS.keys() | surface.UPLOADS:
            ours, theirs = getattr(shell, name), getattr(client, name)
            assert ours is not theirs
            assert inspect.signature(ours) == inspect.signature(theirs)
            assert inspect.iscoroutinefunction(ours) == inspect.iscoroutinefunction(theirs)


def test_reading_and_writing_back_changes_nothing(front, app):
    client, name = app
    before = dump(front.client, name)
    for _ in range(3):
        read = client.retrieve(name, list(range(50)), with_vectors=True)
        client.upsert(
            name,
            [models.PointStruct(id=p.id, vector=unit(np.array(p.vector)).tolist()) for p in read],
        )
    assert len(read[0].vector) == 48
    for point_id, point in dump(front.client, name).items():
        np.testing.assert_allclose(
            *(list(p.vector.values()) for p in (point, before[point_id])), atol=1e-5
        )


def test_a_vector_that_was_read_back_ranks_as_its_id_does(app):
    client, name = app
    vector = client.retrieve(name, [7], with_vectors=True)[0].vector
    by_vector, by_id = (
        client.query_points(name, q, limit=n).points for q, n in ((vector, 11), (7, 10))
    )
    assert [p.id for p in by_vector] == [7, *(p.id for p in by_id)]


def test_a_threshold_passes_about_as_many_hits(front, app):
    client, name = app

    def hits(through, collection):
        requests = [
            models.QueryRequest(query=q.tolist(), score_threshold=0.6, limit=800)
            for q in QUERIES[300:]
        ]
        return [
            p.score
            for reply in through.query_batch_points(collection, requests)
            for p in reply.points
        ]

    original, mapped = hits(front.client, front.name("docs")), hits(client, name)
    assert len(mapped) == pytest.approx(len(original), rel=0.2)
    assert min(mapped) >= 0.6 - 1e-5
    native = hits(CompressedQdrantClient(front.client, scores="native"), name)
    assert len(native) != pytest.approx(len(original), rel=0.2)


def test_rescoring_gives_the_original_ranking_and_counts_its_bytes(front, app):
    docs = CompressedCollection.migrate(front.at("docs"), front.at("both"), k=32, rescore=True)
    assert docs.info()["footprint"]["originals"] == 2 * 48
    client, name = app[0], front.name("both")
    client.upsert(name, [models.PointStruct(id=3, vector=DOCS[3].tolist())])
    for query in near(DOCS[:10]):
        scores = DOCS @ query
        for found in (client.query_points(name, query, limit=3).points, docs.search(query, 3)):
            assert [hit.score for hit in found] == pytest.approx(np.sort(scores)[:-4:-1], abs=2e-3)
    assert client.retrieve(name, [3], with_vectors=True)[0].vector == pytest.approx(
        DOCS[3], abs=1e-3
    )


def test_ids_are_looked_up_across_collections(front, app):
    client, name = app
    for here, there in ((name, front.name("docs")), (front.name("docs"), name)):
        found = client.query_points(here, 5, lookup_from=models.LookupLocation(collection=there))
        assert found.points[0].id == 5
    lookup = models.WithLookup(collection=name, with_vectors=True)
    groups = client.query_points_groups(front.name("docs"), "group", DOCS[0], with_lookup=lookup)
    assert {len(group.lookup.vector) for group in groups.groups} == {48}


@in_python
def test_dicts_serve_for_models(app):
    client, name = app
    client.upsert(name, [{"id": 900, "vector": (-DOCS[0]).tolist(), "payload": {}}])
    assert client.count(name, {"must": [{"has_vector": ""}]}).count == 801


def test_context_feedback_and_matrices_are_translated(app):
    client, name = app
    pair = models.ContextPair(positive=(-DOCS[0]).tolist(), negative=DOCS[0].tolist())
    assert (
        client.query_points(name, models.ContextQuery(context=pair), limit=900).points[-1].id == 0
    )
    examples = [{"example": DOCS[n].tolist(), "score": 1 / n} for n in (1, 2)]
    feedback = {
        "target": DOCS[9].tolist(),
        "feedback": examples,
        "strategy": {"naive": {"a": 1, "b": 1, "c": 0}},
    }
    query = models.RelevanceFeedbackQuery(relevance_feedback=feedback)
    assert client.query_points(name, query).points[0].id == 9
    pairs = [
        p
        for p in client.search_matrix_pairs(name, sample=100, limit=1).pairs
        if max(p.a, p.b) < 800
    ]
    assert np.mean([abs(p.score - DOCS[p.a] @ DOCS[p.b]) for p in pairs]) < 0.08


def test_an_example_need_not_have_length_one(front):
    CompressedCollection.migrate(DOCS, front.at("small"), k=32, metric="dot")
    liked = models.RecommendQuery(recommend={"positive": [(0.7 * DOCS[5]).tolist()]})
    found = front.app.query_points(front.name("small"), liked)
    assert (found.points[0].id, found.points[0].score) == (5, pytest.approx(0.7, abs=0.1))


@in_python
def test_text_is_embedded_by_the_client_and_then_projected(front, app, monkeypatch):
    def embed(points, is_query, batch_size):
        return [
            p.model_copy(update={"vector": (-DOCS[int(p.vector.text)]).tolist()}) for p in points
        ]

    monkeypatch.setattr(front.client, "_embed_models", embed)
    client, name = app
    client.upsert(name, [models.PointStruct(id=901, vector=models.Document(text="4", model="any"))])
    assert client.query_points(name, models.Document(text="4", model="any")).points[0].id == 901
    monkeypatch.setattr(front.client, "cloud_inference", True)
    with pytest.raises(UntranslatableError, match="Qdrant Cloud"):
        client.query_points(name, models.Document(text="4", model="any"))


def test_what_cannot_be_translated_is_named(front, app):
    client, name = app
    prefetch = models.Prefetch(query=DOCS[0].tolist())
    formula = models.FormulaQuery(formula=models.SumExpression(sum=["$score", "n"]))
    best = models.RecommendQuery(
        recommend=models.RecommendInput(positive=[1], strategy="best_score")
    )
    stored = CompressedCollection.open(front.at("small")).info()["stored_vector"]
    with pytest.raises((UntranslatableError, UnexpectedResponse), match="recover_snapshot"):
        client.recover_snapshot(name, "file:///none")
    for call, message in [
        (lambda: client.query_points(name, formula, prefetch=prefetch), "FormulaQuery"),
        (lambda: client.query_points(name, best, score_threshold=0.5), "score_threshold"),
        (lambda: client.delete_vector_name(name, stored), "delete_vector_name"),
        (lambda: client.update_collection(name, metadata={"eigentrim": None}), "metadata"),
    ]:
        with pytest.raises(front.refused, match=message):
            call()
    by_payload = client.query_points(name, models.FormulaQuery(formula="n"), prefetch=prefetch)
    assert by_payload.points[0].score == by_payload.points[0].payload["n"]
    product = models.MultExpression(mult=[2.0, models.HasVectorCondition(has_vector="")])
    doubled = client.query_points(name, models.FormulaQuery(formula=product), prefetch=prefetch)
    assert doubled.points[0].score == 2
    with pytest.raises(front.refused, match="16 dimensions"):
        client.query_points(name, DOCS[0, :16])


@in_python
@pytest.mark.parametrize("member", ["http", "grpc_points"])
def test_the_raw_clients_are_not_offered(front, member):
    with pytest.raises(UntranslatableError, match=member):
        getattr(front.app, member)


def test_deleting_and_recreating_empties_it_and_keeps_the_transform(front, app):
    client, name = app
    params = models.VectorParams(size=48, distance="Cosine")
    with pytest.raises(Exception, match="already exists"):
        client.create_collection(name, params)
    assert client.delete_collection(name)
    with pytest.raises(front.refused, match="created again only"):
        client.create_collection(name, models.VectorParams(size=5, distance="Cosine"))
    assert client.create_collection(name, params)
    client.upsert(name, [models.PointStruct(id=1, vector=DOCS[1].tolist())])
    assert (
        client.count(name).count,
        CompressedCollection.open(front.at("small")).transform.k,
    ) == (1, 16)


def test_an_uncompressed_collection_passes_through(front):
    client, name = front.app, front.name("plain")
    fill(client, name, DOCS[:20])
    through, straight = (
        [(p.id, np.float32(p.score), p.payload) for p in side.query_points(name, DOCS[0]).points]
        for side in (client, front.client)
    )
    assert through == straight
    assert client.delete_collection(name)
    assert not client.collection_exists(name)


def test_an_ordinary_query_is_one_request(server, names):
    CompressedCollection.migrate(DOCS, server.at(names("small")), k=16)
    requests = []
    with rest_proxy(server, lambda *request: requests.append(request[1])) as proxy:
        client = CompressedQdrantClient(proxy.client())
        for query in DOCS[:10]:
            client.query_points(names("small"), query, with_vectors=True)
    assert len(requests) == 1 + 10


def test_closing_or_dropping_leaves_a_shared_client_open(tmp_path):
    client = QdrantClient(path=tmp_path)
    CompressedQdrantClient(client).close()
    CompressedQdrantClient(client)
    gc.collect()
    fill(client, "docs", DOCS[:3])
    client.close()
    only_holder = CompressedQdrantClient(QdrantClient(path=tmp_path))
    only_holder.close()
    with pytest.raises(RuntimeError, match="closed"):
        only_holder.count("docs")
    assert QdrantClient(path=tmp_path).count("docs").count == 3


async def test_closing_the_async_wrapper_frees_a_client_that_only_it_holds(tmp_path):
    shared = AsyncQdrantClient(":memory:")
    await AsyncCompressedQdrantClient(shared).close()
    assert await shared.create_collection("docs", {})
    only_holder = AsyncCompressedQdrantClient(AsyncQdrantClient(path=tmp_path))
    await only_holder.close()
    assert not QdrantClient(path=tmp_path).collection_exists("docs")
