"""Quality is measured from the requests that an application makes, within each tenant too."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from qdrant_client import QdrantClient, models

from eigentrim import CompressedCollection, EigentrimWarning, LabeledQueries
from eigentrim.recording import Asked, Recorder
from tests.support.data import aliases, embeddings, fill, labelled, matching, near, unit

DOCS = embeddings(400)
LABELS = labelled(DOCS, 40)


def strictly(server, name, **limits):
    strict = models.StrictModeConfig(enabled=True, **limits)
    server.client().update_collection(name, strict_mode_config=strict)


def test_the_top_ten_comes_from_a_request_for_ten(tmp_path, monkeypatch):
    docs, limits = CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", k=32), []
    honest, search = docs.evaluate(LABELS, DOCS).metrics, type(docs._target).search

    def better_when_deeper(index, queries, limit, *rest):
        limits.append(limit)
        return search(index, queries if limit > 10 else -queries, limit, *rest)

    monkeypatch.setattr(type(docs._target), "search", better_when_deeper)
    for source in (DOCS, None):
        metrics = docs.evaluate(LABELS, source).metrics
        assert metrics["ndcg@10"].compressed == 0
        assert metrics["recall@100"].compressed == honest["recall@100"].compressed
    assert docs.verify(DOCS, queries=LABELS).quality.kept == 0
    assert set(limits) == {10, 100}


def test_the_source_is_asked_with_its_default_parameters(server, names, monkeypatch):
    fill(server.client(), names("docs"), DOCS, [{}] * 400)
    docs = CompressedCollection.migrate(server.at(names("docs")), server.at(names("small")), k=32)
    sent, send = [], QdrantClient.query_batch_points

    def noting(client, name, requests, **rest):
        sent.extend((name == names("docs"), r.limit, r.params) for r in requests)
        return send(client, name, requests, **rest)

    monkeypatch.setattr(QdrantClient, "query_batch_points", noting)
    assert docs.verify(server.at(names("docs")), queries=LABELS).ok
    assert [request[1:] for request in sent if request[0]] == [(10, None)] * len(LABELS)


@pytest.mark.parametrize("most", [10, 20])
def test_a_limit_on_hits_costs_only_the_deep_recall(server, names, most):
    source = server.at(names("docs"))
    fill(server.client(), names("docs"), DOCS, [{}] * 400)
    strictly(server, names("docs"), max_query_limit=most)
    docs = CompressedCollection.migrate(source, server.at(names("small")), k=32)
    with pytest.warns(EigentrimWarning, match="no recall@100"):
        metrics = docs.evaluate(LABELS, source).metrics
    assert (set(metrics), metrics["ndcg@10"].kept > 0.9) == (
        {"ndcg@10", "mrr@10", "recall@10"},
        True,
    )
    assert docs.verify(source).ok


def test_a_vector_that_may_only_rerank_gets_through_a_cutover(server, names):
    source = server.at(names("docs"))
    fill(server.client(), names("docs"), DOCS, hnsw_config={"m": 0})
    strictly(server, names("docs"), search_allow_exact=False)
    poor, good = (
        CompressedCollection.migrate(source, server.at(names(f"k{k}")), k=k) for k in (2, 32)
    )
    with pytest.warns(EigentrimWarning, match="rerank"):
        assert not poor.verify(source, queries=LABELS).ok
        assert good.cutover(source, names("app"), queries=LABELS).quality.measure == "ndcg@10"
    assert aliases(server.client())[names("app")] == names("k32")


def with_a_foreign_tenant(count):
    """Its points differ from one another only in the directions that the rest hardly use."""
    documents = embeddings(count)
    weak = np.linalg.eigh(np.cov(documents.T))[1][:, :24]
    noise = np.random.default_rng(0).normal(size=(40, 24)) @ weak.T
    documents[:40] = unit(near(np.tile(documents[0], (40, 1)), 0.005) + 0.03 * noise)
    return documents, ["odd" if n < 40 else f"t{n % 3}" for n in range(count)]


@pytest.mark.parametrize("declared", [True, False])
def test_a_small_tenant_that_suffers_fails_the_target(server, names, declared):
    documents, tenants = with_a_foreign_tenant(3000)
    source = server.at(names("docs"))
    fill(server.client(), names("docs"), documents, [{"user": name} for name in tenants])
    index = models.KeywordIndexParams(type="keyword", is_tenant=declared)
    server.client().create_payload_index(names("docs"), "user", index)
    docs = CompressedCollection.migrate(source, server.at(names("small")), k=24, method="pca")
    result = docs.verify(source)
    assert result.quality.kept > 0.7
    assert ["user = 'odd'" in failure for failure in result.failures] == [True]


def test_so_does_one_that_the_sample_misses(server, names, monkeypatch):
    monkeypatch.setattr("eigentrim.migration.tenants._SAMPLE", 8)
    documents, tenants = with_a_foreign_tenant(3000)
    source = server.at(names("docs"))
    fill(server.client(), names("docs"), documents, [{"user": name} for name in tenants])
    index = models.KeywordIndexParams(type="keyword", is_tenant=True)
    server.client().create_payload_index(names("docs"), "user", index)
    strictly(server, names("docs"), max_query_limit=500, search_allow_exact=False)
    docs = CompressedCollection.migrate(source, server.at(names("small")), k=24, method="pca")
    assert ["user = 'odd'" in failure for failure in docs.verify(source).failures] == [True]


@pytest.mark.parametrize(("k", "ok"), [(24, False), (47, True)])
def test_so_does_one_in_a_file(tmp_path, k, ok):
    documents, tenants = with_a_foreign_tenant(1500)
    path = tmp_path / "docs.parquet"
    pq.write_table(pa.table({"vector": list(documents), "user": tenants}), path)
    docs = CompressedCollection.migrate(path, (QdrantClient(":memory:"), "s"), k=k, method="pca")
    assert docs.verify(path).ok == ok


def test_recorded_filters_that_leave_no_choice_pass_nothing(tmp_path):
    client = QdrantClient(":memory:")
    fill(client, "docs", DOCS, [{"user": n // 5} for n in range(400)])
    recorder = Recorder(tmp_path)
    for n, vector in enumerate(LABELS.vectors):
        asked = Asked(7, matching("user", n).model_dump(exclude_none=True))
        recorder.offer("docs", "", lambda query=(vector, asked): query)
    recorder.close()
    recorded = LabeledQueries.from_files(tmp_path / "docs")
    ruined = CompressedCollection.migrate((client, "docs"), (client, "small"), k=2)
    with pytest.warns(EigentrimWarning, match="too few different answers"):
        assert not ruined.verify((client, "docs"), queries=recorded).ok


def test_a_recording_is_measured_request_by_request(qdrant, tmp_path):
    fill(qdrant.client, qdrant.name("docs"), DOCS)
    options = {"k": 8, "queries": None}
    vectors, recorder = near(DOCS[:30], 0.1), Recorder(tmp_path)
    kinds = [
        Asked(3),
        Asked(25, {"must": [{"key": "group", "match": {"value": 1}}]}, {"exact": True}),
    ]
    for n, vector in enumerate(vectors):
        recorder.offer("app", "", lambda vector=vector, n=n: (vector, kinds[n % 2]))
    recorder.close()
    options["queries"] = recorded = LabeledQueries.from_files(tmp_path / "app")
    docs = CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("small"), **options)
    shares = []
    for n, vector in enumerate(vectors):
        limit, where = kinds[n % 2].limit, matching("group", 1) if n % 2 else None
        before = qdrant.client.query_points(
            qdrant.name("docs"), vector, query_filter=where, limit=limit
        )
        after = docs.search(vector, limit, filter=where)
        shares.append(len({p.id for p in before.points} & {hit.id for hit in after}) / limit)
    assert docs.evaluate(recorded, qdrant.at("docs")).agreement == pytest.approx(np.mean(shares))
    verified = docs.verify(qdrant.at("docs"), queries=recorded)
    assert verified.quality.kept == pytest.approx(np.mean(shares))
    options["queries"] = recorded.take(list(range(20)))  # as it would be, some time later
    assert (
        len(CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("small"), **options)) == 400
    )
