"""A target is judged on queries that it did not learn from, and held to its plan's promise."""

from dataclasses import replace

import numpy as np
import pytest

from eigentrim import CompressedCollection, EigentrimWarning, LabeledQueries, Transform, fit, plan
from tests.support.data import embeddings, labelled, near

DOCS = embeddings(1200, 96)
TAUGHT, FRESH = labelled(DOCS, 240, 0.12), labelled(DOCS, 600, 0.12, first=600)


@pytest.fixture(scope="module")
def refined(tmp_path_factory):
    """By way of a file, so that what it remembers is what was saved."""
    path = tmp_path_factory.mktemp("refined") / "transform.json"
    fit(DOCS, 24, method="refined", queries=TAUGHT).save(path)
    return CompressedCollection.migrate(DOCS, f"faiss:{path.parent}/small", transform=path)


def test_the_labels_that_were_fitted_on_give_an_honest_verdict(refined):
    quality = refined.verify(DOCS, queries=TAUGHT).quality
    with pytest.warns(EigentrimWarning, match="learned from 180 of these 240"):
        flattered = refined.evaluate(TAUGHT, DOCS).metrics["ndcg@10"].kept
    true = refined.evaluate(FRESH, DOCS).metrics["ndcg@10"].kept
    assert (quality.left_out, quality.evaluation.labelled_queries) == (180, 60)
    assert abs(quality.kept - true) < abs(flattered - true) / 2


def test_they_are_known_under_other_ids_rounded_and_rescaled(refined):
    vectors = 3 * np.vstack([FRESH.vectors[:50], TAUGHT.vectors[::-1]]).astype(np.float16)
    qrels = {n: [row] for n, row in enumerate([*range(600, 650), *range(239, -1, -1)])}
    assert refined.verify(DOCS, queries=LabeledQueries(vectors, qrels)).quality.left_out == 180


@pytest.mark.parametrize("marks", ["kept", "from an older release"])
def test_with_none_left_over_labels_can_fail_a_target_but_not_pass_it(tmp_path, marks):
    transform = fit(DOCS, 64, method="spectemp+rrc", queries=TAUGHT)
    assert transform.fit.labelled_queries == len(TAUGHT)
    if marks != "kept":
        older = replace(transform, fit=transform.fit.model_copy(update={"query_marks": None}))
        assert Transform.from_json(older.to_json()).fingerprint == transform.fingerprint
        transform = older
    docs = CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", transform=transform)
    with pytest.warns(EigentrimWarning, match="flatter"):
        assert docs.verify(DOCS, queries=TAUGHT, keep=0.5).quality.measure == "agreement"
    strict = docs.verify(DOCS, queries=TAUGHT, keep=1.9)
    assert (strict.ok, strict.quality.measure) == (False, "ndcg@10")


def test_the_floor_without_labels_is_what_the_plan_promised(tmp_path):
    plan(DOCS, keep=0.85, codec="flat").transform.save(tmp_path / "planned.json")
    docs = CompressedCollection.migrate(
        DOCS, f"faiss:{tmp_path}/small", transform=tmp_path / "planned.json"
    )
    assert docs.verify(DOCS).ok
    drifted = docs.verify(DOCS, queries=near(DOCS[:200], 0.3))
    assert 0.5 < drifted.quality.kept < drifted.quality.floor == pytest.approx(0.83)
    assert not drifted.ok


@pytest.mark.parametrize("metric", ["cosine", "dot", "euclid"])
def test_with_no_plan_the_index_must_deliver_what_its_codes_can(tmp_path, metric):
    documents = DOCS * np.linspace(0.8, 1.2, len(DOCS), dtype=np.float32)[:, None]
    documents[0] = 0

    def verified(name, **options):
        options |= {"k": 64, "metric": metric}
        docs = CompressedCollection.migrate(documents, f"faiss:{tmp_path}/{name}", **options)
        return docs.verify(documents)

    coarse = verified("coarse", codec="ivfpq", m=16, nlist=16)
    assert coarse.ok
    assert coarse.quality.reachable == pytest.approx(coarse.quality.kept, abs=0.04)
    hasty = verified("hasty", codec="ivfpq", m=64, nlist=24, nprobe=1 if metric == "cosine" else 2)
    assert 0.5 < hasty.quality.kept < hasty.quality.floor
    assert "its index misses them" in hasty.failures[0]
