import ir_measures
import numpy as np
import pytest
from ir_measures import RR, R, nDCG
from qdrant_client import QdrantClient
from scipy.stats import ttest_rel

from eigentrim import CompressedCollection, InputError, LabeledQueries, plan
from eigentrim.evaluation import exact
from eigentrim.evaluation.significance import p_value
from tests.support.data import embeddings, near

DOCS = embeddings(800)


@pytest.mark.parametrize("metric", ["cosine", "dot", "euclid"])
@pytest.mark.parametrize("limit", [7, 900])
def test_streamed_search_equals_sorting_everything(metric, limit):
    documents = DOCS * np.linspace(1, 3, 800, dtype=np.float32)[:, None]
    queries = embeddings(1100, seed=4)
    top = exact.TopK(queries, limit, metric)
    for at in range(0, 800, 37):
        top.add(documents[at : at + 37], [f"d{row}" for row in range(at, at + 37)])
    true = {"cosine": -queries @ DOCS.T, "dot": -queries @ documents.T}.get(metric)
    true = np.linalg.norm(queries[:, None] - documents, axis=2) if true is None else true
    rows = np.array([[int(name[1:]) for name in names] for names in top.ids()])
    np.testing.assert_allclose(
        np.take_along_axis(true, rows, 1), np.sort(true)[:, :limit], atol=1e-5
    )
    np.testing.assert_allclose(
        np.abs(top.result()[1][:, :7]), np.abs(np.sort(true)[:, :7]), atol=1e-4
    )


def test_metrics_equal_trec_evals(tmp_path):
    queries, rng = near(DOCS[:60], 0.2), np.random.default_rng(0)
    qrels = {
        str(n): {str(d): int(rng.integers(1, 4)) for d in (n, *rng.integers(800, size=n))}
        for n in range(60)
    }
    docs = CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", k=12)
    ours = docs.evaluate(LabeledQueries(queries, qrels), DOCS).metrics
    runs = {
        "compressed": [
            {str(hit.id): hit.score for hit in hits} for hits in docs.search(queries, 100)
        ],
        "uncompressed": [{str(d): float(s) for d, s in enumerate(DOCS @ q)} for q in queries],
    }
    for side, run in runs.items():
        measures = {
            "ndcg@10": nDCG @ 10,
            "mrr@10": RR @ 10,
            "recall@10": R @ 10,
            "recall@100": R @ 100,
        }
        oracle = ir_measures.calc_aggregate(
            measures.values(), qrels, dict(zip(qrels, run, strict=True))
        )
        for name, measure in measures.items():
            assert getattr(ours[name], side) == pytest.approx(oracle[measure])


def test_the_paired_test_equals_scipys():
    a, b = np.random.default_rng(0).random((2, 30))
    assert (p_value(a, b), p_value(a, a)) == (pytest.approx(ttest_rel(a, b).pvalue), 1)


def test_queries_from_the_corpus_do_not_match_themselves(tmp_path):
    docs = CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", k=8)
    original, ours = np.argsort(-DOCS[:50] @ DOCS.T)[:, 1:11], docs.search(DOCS[:50], 11)
    shared = [
        len({hit.id for hit in hits[1:]} & set(top))
        for hits, top in zip(ours, original, strict=True)
    ]
    assert docs.evaluate(DOCS[:50], DOCS).agreement == pytest.approx(np.mean(shared) / 10)
    nearest = {n: [top[0]] for n, top in enumerate(original)}
    for queries in (
        LabeledQueries(DOCS[:50], nearest),
        LabeledQueries(near(DOCS[:50], 0.001), nearest, range(50)),
    ):
        assert docs.evaluate(queries, DOCS).metrics["mrr@10"].uncompressed > 0.98
    assert (
        docs.evaluate(LabeledQueries(DOCS[:50], {n: [n] for n in range(50)}), DOCS)
        .metrics["mrr@10"]
        .compressed
        == 1
    )


@pytest.mark.parametrize("store", ["faiss", "qdrant"])
def test_without_the_source_queries_do_not_match_themselves_either(tmp_path, store):
    target = f"faiss:{tmp_path}" if store == "faiss" else (QdrantClient(":memory:"), "small")
    docs = CompressedCollection.migrate(DOCS, target, k=24)
    nearest = dict(enumerate(np.argsort(-DOCS[:50] @ DOCS.T)[:, 1:2].tolist()))
    queries = LabeledQueries(DOCS[:50], nearest)
    alone, beside = (docs.evaluate(queries, source).metrics["mrr@10"] for source in (None, DOCS))
    assert alone.compressed == beside.compressed > 0.6


def test_duplicates_agree_whichever_of_them_is_found(tmp_path):
    repeated, queries = np.repeat(DOCS[:10], 30, axis=0), near(DOCS[:10], 0.05)
    docs = CompressedCollection.migrate(repeated, f"faiss:{tmp_path}", k=48, method="none")
    assert docs.verify(repeated).quality.kept == docs.evaluate(queries, repeated).agreement == 1
    assert plan(repeated, keep=0.9).estimate.kept.value >= 0.9


def test_other_vectors_under_the_same_ids_are_refused_but_a_rounded_export_is_not(tmp_path):
    docs = CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", k=12)
    with pytest.raises(InputError, match="not those that the target holds"):
        docs.evaluate(near(DOCS[:20]), DOCS[::-1])
    assert docs.evaluate(near(DOCS[:20]), DOCS.astype(np.float16)).agreement > 0.5
