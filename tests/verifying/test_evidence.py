"""Evidence that cannot tell a good index from a bad one passes nothing and chooses nothing."""

import numpy as np
import pytest
from qdrant_client import QdrantClient

from eigentrim import (
    CompressedCollection,
    EigentrimWarning,
    InputError,
    LabeledQueries,
    fit,
    plan,
)
from tests.support.data import aliases, embeddings, fill, labelled, near

DOCS = embeddings(1200)
ASKED = near(DOCS[:200], 0.08)


def of_other_queries():
    """Half of these queries find the same few documents, and half are labelled with some."""
    rng, popular = np.random.default_rng(0), np.argsort(-DOCS @ DOCS[1100])[:10]
    asked = np.vstack([near(np.tile(DOCS[1100], (100, 1)), 0.03), ASKED[:100]])
    qrels = {n: [popular[n % 10] if n % 2 else 0, *rng.integers(1200, size=3)] for n in range(200)}
    return LabeledQueries(asked, qrels)


USELESS = {
    "shifted": (LabeledQueries(ASKED, {n: [n + 1] for n in range(200)}), "at chance"),
    "never found": (
        LabeledQueries(ASKED, dict(enumerate((ASKED @ DOCS.T).argmin(axis=1)[:, None].tolist()))),
        "at chance",
    ),
    "shuffled": (of_other_queries(), "at chance"),
    "own": (LabeledQueries(DOCS[:200], {n: [n] for n in range(200)}), "their own answers"),
    "own, embedded again": (labelled(DOCS, 200, noise=0.002), "their own answers"),
}


@pytest.fixture(scope="module")
def ruined(tmp_path_factory):
    return CompressedCollection.migrate(DOCS, f"faiss:{tmp_path_factory.mktemp('ruined')}", k=2)


@pytest.mark.parametrize(("labels", "cause"), USELESS.values(), ids=USELESS)
def test_useless_labels_are_refused_wherever_they_would_count(tmp_path, ruined, labels, cause):
    for use in (
        lambda: ruined.verify(DOCS, queries=labels),
        lambda: plan(DOCS, queries=labels, codec="flat"),
        lambda: fit(DOCS, 8, queries=labels),
        lambda: CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", keep=0.9, queries=labels),
    ):
        with pytest.raises(InputError, match=cause):
            use()
    said = pytest.raises(InputError, match=cause)
    with said if cause == "at chance" else pytest.warns(EigentrimWarning, match=cause):
        ruined.evaluate(labels, DOCS)


def test_labels_at_chance_move_no_alias():
    client = QdrantClient(":memory:")
    fill(client, "docs", DOCS[:400])
    docs = CompressedCollection.migrate((client, "docs"), (client, "small"), k=2)
    with pytest.raises(InputError, match="at chance"):
        docs.cutover((client, "docs"), "app", queries=USELESS["shifted"][0], keep=0)
    assert aliases(client) == {}


def test_a_minority_of_own_answers_does_not_dilute_the_verdict(ruined):
    real = LabeledQueries(ASKED[:120], {n: [n] for n in range(120)})
    mixed = LabeledQueries(np.vstack([ASKED[:120], DOCS[120:200]]), {n: [n] for n in range(200)})
    alone, together = (ruined.verify(DOCS, queries=q).quality.kept for q in (real, mixed))
    assert together == pytest.approx(alone)


def test_labels_that_are_dense_or_all_on_one_topic_are_evidence():
    side = DOCS @ np.linalg.eigh(np.cov(DOCS.T))[1][:, -1] > 0
    classes = {n: np.flatnonzero(side == side[n]).tolist() for n in range(40)}
    one_topic = near(np.tile(DOCS[0], (40, 1)), 0.05), {n: [0] for n in range(40)}
    for labels in (LabeledQueries(ASKED[:40], classes), LabeledQueries(*one_topic)):
        assert fit(DOCS, 8, queries=labels, method="spectemp").k == 8


def test_a_few_lucky_labels_do_not_pass_a_ruined_target(ruined):
    asked = near(DOCS, 0.02)
    lucky = [n for n, hits in enumerate(ruined.search(asked, 1)) if hits[0].id == n][:3]
    labels = LabeledQueries(asked[lucky], {n: [n] for n in lucky}, lucky)
    with pytest.warns(EigentrimWarning, match="too few different answers"):
        result = ruined.verify(DOCS, queries=labels)
    assert (result.ok, result.quality.measure) == (False, "agreement")


@pytest.mark.parametrize("repeats", [1, 100])
def test_nor_does_one_lucky_query_however_often_it_is_asked(ruined, repeats):
    asked = near(DOCS, 0.02)
    found = [[hit.id for hit in hits] for hits in ruined.search(asked, 10)]
    tops = np.argsort(-asked @ DOCS.T)[:, :10]
    best = int(np.argmax([len({*a} & {*b}) for a, b in zip(found, tops, strict=True)]))
    answered = next(n for n, ids in enumerate(found) if ids[0] == n)
    labels = {n: [answered] for n in range(repeats)}
    for queries in (
        near(np.tile(asked[best], (repeats, 1)), 1e-6),
        LabeledQueries(near(np.tile(asked[answered], (repeats, 1)), 1e-6), labels),
    ):
        with pytest.warns(EigentrimWarning, match="too few different answers"):
            assert not ruined.verify(DOCS, queries=queries, keep=0.3).ok


@pytest.mark.parametrize("asked", [ASKED[:3], np.tile(ASKED[0], (99, 1)), np.zeros((30, 48))])
@pytest.mark.filterwarnings("ignore:the queries look like")
def test_a_plan_on_a_few_queries_holds_for_others(asked):
    made = plan(DOCS, keep=0.75, queries=asked, codec="flat")
    assert made.k == plan(DOCS, keep=0.75, codec="flat").k


def test_one_label_given_many_times_chooses_nothing():
    labels = LabeledQueries(np.tile(ASKED[0], (99, 1)), {n: [0] for n in range(99)})
    said = pytest.warns(EigentrimWarning, match="1 different labelled")
    with said, pytest.raises(InputError, match="cannot be shown"):
        plan(DOCS, queries=labels, codec="flat")


def test_a_failure_on_few_labels_says_that_it_may_be_chance(tmp_path, ruined):
    fair = CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", k=40)
    assert "may be chance" in fair.verify(DOCS, queries=labelled(DOCS, 25, 0.45)).failures[0]
    assert "chance" not in ruined.verify(DOCS, queries=labelled(DOCS, 100)).failures[0]


@pytest.mark.parametrize(("jitter", "metric"), [(0, "cosine"), (1e-5, "cosine"), (0, "euclid")])
def test_copies_of_one_vector_are_not_perfect_agreement(tmp_path, jitter, metric):
    half = np.vstack([DOCS, near(np.tile(DOCS[0], (1200, 1)), jitter)])
    real = embeddings(300, seed=9)
    options = {"metric": metric, "codec": "sq8"}
    poor = CompressedCollection.migrate(half, f"faiss:{tmp_path}/poor", k=6, **options)
    assert poor.verify(half).quality.kept == pytest.approx(
        poor.evaluate(real, half).agreement, abs=0.06
    )
    chosen = CompressedCollection.migrate(half, f"faiss:{tmp_path}/chosen", keep=0.75, **options)
    assert chosen.evaluate(real, half).agreement >= 0.75


def test_a_collection_of_nothing_but_copies_is_still_measured(tmp_path):
    repeated = np.repeat(DOCS[:100], 20, axis=0)
    assert not CompressedCollection.migrate(repeated, f"faiss:{tmp_path}", k=2).verify(repeated).ok


def test_a_failure_counts_all_the_points_that_it_does_not_name(tmp_path):
    docs = CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", k=8)
    docs.delete(list(range(1100)))
    assert docs.verify(DOCS).failures[0].endswith(" and 1,090 more")
