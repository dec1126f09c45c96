import numpy as np
import pytest

from eigentrim import CompressedCollection, InputError, LabeledQueries, fit, plan
from tests.support.data import embeddings, near, unit

DOCS = embeddings(2500)
CHATTER = np.linalg.qr(np.random.default_rng(5).normal(size=(48, 6)))[0].T


def chatty(rows):
    """Each query is its document, and talk that runs along the same few directions."""
    talk = np.random.default_rng(rows[0]).normal(size=(len(rows), len(CHATTER))) @ CHATTER
    return unit(near(DOCS[rows], 0.03, rows[0] + 1) + 0.4 * talk)


TAUGHT, FRESH = chatty(range(1500)), chatty(range(1500, 2500))


def accuracy(transform):
    found = (transform.queries(FRESH) @ transform.documents(DOCS).T).argmax(axis=1)
    return np.mean(found == np.arange(1500, 2500))


def test_unlabelled_queries_teach_which_directions_are_noise():
    distilled, centred = (fit(DOCS, 24, queries=TAUGHT[:count]) for count in (1500, 999))
    assert (distilled.method, centred.method) == ("distilled", "spectemp")
    assert accuracy(distilled) > accuracy(centred) + 0.1
    assert distilled.fit.labelled_queries == 0


def test_a_popular_query_counts_once():
    assert fit(DOCS, 24, queries=np.tile(TAUGHT[:300], (5, 1))).method == "spectemp"
    with pytest.raises(InputError, match="20 different queries"):
        fit(DOCS, 24, method="distilled", queries=np.tile(TAUGHT[:3], (50, 1)))
    with pytest.raises(InputError, match="give --queries"):
        fit(DOCS, 24, method="distilled")


def test_agreement_that_was_asked_for_is_not_traded_away():
    assert plan(DOCS, keep=0.5, queries=TAUGHT, codec="flat").method != "distilled"
    assert plan(DOCS, bytes=96, queries=TAUGHT, codec="flat").method == "distilled"


@pytest.mark.parametrize("judged", [10, 80])
def test_a_few_labels_cost_nothing_that_the_other_queries_give(judged):
    labels = LabeledQueries(TAUGHT, {n: [n] for n in range(judged)})
    without = accuracy(fit(DOCS, 24, queries=TAUGHT))
    assert accuracy(fit(DOCS, 24, queries=labels)) > without - 0.02


def test_labels_that_prove_nothing_leave_the_query_centre_in_place():
    queries = near(DOCS[:300], 0.03)
    labels = LabeledQueries(queries, {n: [n] for n in range(300)})
    assert fit(DOCS, 32, queries=labels).fingerprint == fit(DOCS, 32, queries=queries).fingerprint


def test_verifying_allows_for_the_agreement_given_up_and_uses_fresh_queries(tmp_path):
    with CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", k=24, queries=TAUGHT) as docs:
        share, verified = docs.transform.fit.agreement_share, docs.verify(DOCS, queries=TAUGHT)
        assert docs.search(docs.retrieve([7], vectors=True).vectors[0])[0].id == 7
    quality = verified.quality
    assert share < 0.95
    assert (quality.left_out, quality.failures()) == (1200, [])
    assert quality.floor == round(max(0.5 * share, 0.85 * quality.reachable), 3)


def test_refining_follows_the_higher_grades():
    def learned(own, other):
        qrels = {n: {n: own, n + 1000: other} for n in range(500)}
        return fit(DOCS, 24, method="refined", queries=LabeledQueries(TAUGHT[:500], qrels))

    assert accuracy(learned(1, 0.01)) > accuracy(learned(1, 1)) + 0.02


def test_repeats_of_a_query_do_not_narrow_a_plans_range():
    once, often = (plan(DOCS, bytes=32, queries=np.tile(FRESH[:40], (n, 1))) for n in (1, 20))
    assert often.estimate.queries == once.estimate.queries == 10
