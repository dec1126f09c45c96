import numpy as np
import pytest

from eigentrim import CompressedCollection, fit, plan
from tests.support.data import embeddings


def test_the_range_holds_under_euclid_with_skewed_lengths(tmp_path):
    sizes = np.random.default_rng(0).lognormal(0, 1.5, (3600, 1)).astype(np.float32)
    documents, queries = np.split(embeddings(3600, 96) * sizes, [3000])
    made = plan(documents, bytes=16, metric="euclid", codec="sq8", queries=queries[:300])
    docs = CompressedCollection.migrate(
        documents, f"faiss:{tmp_path}", transform=made, metric="euclid"
    )
    real = docs.evaluate(queries[300:], documents).agreement
    assert made.estimate.score.low < real < made.estimate.score.high


def test_the_range_without_queries_allows_for_real_ones_being_harder(tmp_path):
    from eigentrim.demo import load_sample

    sample = load_sample()
    documents = sample.documents[:2000]
    made = plan(documents, bytes=64, codec="sq8", method="pca")
    docs = CompressedCollection.migrate(documents, f"faiss:{tmp_path}", transform=made)
    real = docs.evaluate(sample.train.vectors[:300], documents).agreement
    assert made.estimate.score.low < real < made.estimate.score.high


@pytest.mark.parametrize("metric", ["euclid", "dot"])
@pytest.mark.parametrize("row", [0, 999])
def test_one_vector_far_too_long_does_not_cap_k(tmp_path, metric, row):
    clean = embeddings(1000) * np.linspace(1, 2, 1000, dtype=np.float32)[:, None]
    stray, queries = clean.copy(), embeddings(100, seed=3)
    stray[row] *= 10_000
    assert fit(stray, 48, metric=metric).k == 48
    with_it, without = (
        CompressedCollection.migrate(rows, f"faiss:{tmp_path}/{n}", k=24, metric=metric)
        .evaluate(queries, rows)
        .agreement
        for n, rows in enumerate((stray, clean))
    )
    assert with_it > without - 0.04
