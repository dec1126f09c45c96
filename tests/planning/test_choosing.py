import numpy as np
import pytest

from eigentrim import CompressedCollection, InputError, LabeledQueries, fit, plan
from eigentrim.demo import load_sample
from eigentrim.executors import Threads
from eigentrim.fitting import sample
from eigentrim.fitting.cross_validation import CrossValidation
from eigentrim.fitting.fit import prepare
from eigentrim.fitting.request import Request
from eigentrim.progress import silent
from eigentrim.report import write_report
from eigentrim.stores.locations import open_source
from tests.support.data import embeddings, labelled, near, unit

DOCS = embeddings(2000)


def noisy_in_strong_directions(first, count):
    """The strongest directions say nothing about relevance, which only labels can reveal."""
    strong = np.linalg.eigh(np.cov(DOCS.T))[1][:, -8:]
    rows = range(first, first + count)
    noise = np.random.default_rng(first + 2).normal(size=(count, 8)) @ strong.T
    return LabeledQueries(unit(near(DOCS[rows], 0.03) + 0.5 * noise), {n: [n] for n in rows}, rows)


def accuracy(transform, queries):
    found = (transform.queries(queries.vectors) @ transform.documents(DOCS).T).argmax(axis=1)
    return np.mean(
        [str(row) in queries.qrels[name] for row, name in zip(found, queries.ids, strict=True)]
    )


def test_auto_centres_queries_only_when_there_are_enough():
    few, many = (fit(DOCS, 16, queries=near(DOCS[:count]) + 0.1) for count in (199, 200))
    assert few.fingerprint == fit(DOCS, 16, method="spectemp").fingerprint
    np.testing.assert_allclose(
        many.query_centre, unit(near(DOCS[:200]) + 0.1).mean(axis=0), atol=1e-6
    )
    assert "centred" in many.fit.reason


def test_auto_learns_from_labels_where_they_help():
    learned, test = (
        fit(DOCS, 32, queries=noisy_in_strong_directions(0, 600)),
        noisy_in_strong_directions(1000, 500),
    )
    assert learned.method in ("refined", "spectemp+rrc")
    assert "held-out" in learned.fit.reason
    assert accuracy(learned, test) > accuracy(fit(DOCS, 32), test) + 0.15


def test_auto_keeps_to_spectemp_where_labels_are_noise():
    wrong = {n: [row] for n, row in enumerate(np.random.default_rng(0).permutation(2000)[:300])}
    qrels = {n: [n] if n % 2 else rows for n, rows in wrong.items()}
    assert fit(DOCS, 24, queries=LabeledQueries(near(DOCS[:300], 0.1), qrels)).method == "spectemp"


def test_twin_queries_stay_on_one_side_of_every_split():
    paraphrases = near(np.tile(near(DOCS[:40], 0.2), (3, 1)), 0.005)
    same_answer = near(DOCS[100:220], 0.2)
    qrels = {n: [n] if n < 120 else [500 + n % 40] for n in range(240)}
    queries = LabeledQueries(np.vstack([paraphrases, same_answer]), qrels)
    fitter = prepare(open_source(DOCS), Request(k=8), queries, True, Threads(), silent)
    validation = CrossValidation(fitter, fitter.workload, None, True, silent)
    reserved, choosing = (
        {
            divmod(int(fitter.workload.names[q]), 120)[0] * 40 + int(fitter.workload.names[q]) % 40
            for q in side
        }
        for side in (validation.reserved, validation.choosing)
    )
    assert (len(reserved), len(choosing), reserved & choosing) == (20, 60, set())


@pytest.mark.parametrize("store", ["faiss", "qdrant"])
@pytest.mark.parametrize("budget", [4, 16, 40, 1000])
def test_a_plan_fits_its_budget(store, budget):
    made = plan(DOCS[:600], bytes=budget, store=store)
    assert made.bytes_per_vector <= budget
    assert (made.measure, made.method) == ("agreement", "spectemp")


def test_the_estimate_holds_on_the_whole_collection_when_only_a_sample_fits(monkeypatch, tmp_path):
    monkeypatch.setattr(sample, "POOL_VALUES", 48 * 600)
    made = plan(DOCS, bytes=4, queries=labelled(DOCS, 400), method="spectemp")
    docs = CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", transform=made)
    score = docs.evaluate(labelled(DOCS, 500, first=1000)).metrics["ndcg@10"].compressed
    assert made.estimate.score.low < score < made.estimate.score.high
    assert (docs.info()["bytes_per_vector"], made.estimate.queries) == (4, 100)


def test_keep_is_met_and_a_higher_floor_costs_more(tmp_path):
    sizes = []
    for keep in (0.7, 0.98):
        docs = CompressedCollection.migrate(
            DOCS, f"faiss:{tmp_path / str(keep)}", keep=keep, queries=labelled(DOCS, 400, 0.12)
        )
        assert docs.evaluate(labelled(DOCS, 500, 0.12, 1000), DOCS).metrics["ndcg@10"].kept >= keep
        sizes.append(docs.info()["bytes_per_vector"])
    assert sizes[0] < sizes[1] < 4 * 48


def test_a_prefix_wins_where_only_the_first_coordinates_matter():
    rng = np.random.default_rng(0)
    documents = unit(rng.normal(size=(1500, 64)) * np.repeat([1, 2], [16, 48]))
    queries = np.hstack(
        [documents[:400, :16], rng.normal(size=(400, 48)) * documents[:, 16:].std()]
    )
    made = plan(
        documents,
        bytes=16,
        codec="sq8",
        queries=LabeledQueries(queries, {n: [n] for n in range(400)}),
    )
    assert (made.method, made.k) == ("prefix", 16)
    assert made.reason.startswith("Prefix did better")


def test_real_embeddings_beat_the_papers_method_at_equal_bytes(tmp_path):
    sample, scores = load_sample(), {}
    for name, options in (
        ("auto", {"bytes": 16, "queries": sample.train}),
        ("paper", {"k": 16, "codec": "sq8"}),
    ):
        docs = CompressedCollection.migrate(sample.documents, f"faiss:{tmp_path / name}", **options)
        scores[name] = docs.evaluate(sample.test, sample.documents).metrics["ndcg@10"].kept
    assert scores["auto"] > max(0.8, 2 * scores["paper"])


def test_the_report_stands_alone_and_keeps_users_text_as_text(tmp_path):
    names = [f"<script>alert({n})</script>" for n in range(300)]
    queries = LabeledQueries(
        near(DOCS[:300], 0.1), {name: [n] for n, name in enumerate(names)}, names
    )
    write_report(plan(DOCS, bytes=4, queries=queries, curve=True), tmp_path / "r.html", "a <b> c")
    page = (tmp_path / "r.html").read_text()
    assert page.count("<svg") == 4
    assert all(
        text in page for text in ("&lt;script&gt;", "a &lt;b&gt; c", "quantisation alone", "R²")
    )
    assert not any(text in page for text in ("<script", "http", "src="))


def test_an_impossible_budget_is_refused():
    with pytest.raises(InputError, match="fits in 4 bytes"):
        plan(DOCS, bytes=4, store="qdrant", codec="binary")


@pytest.mark.parametrize(("count", "budget", "codec"), [(100, 4, "fastscan"), (300, 16, "opq")])
def test_a_named_product_codec_is_planned_wherever_it_works(count, budget, codec):
    made = plan(embeddings(count, 16), bytes=budget, codec=codec)
    assert (made.codec.name, made.bytes_per_vector) == (codec, budget)


def test_equal_vectors_are_refused_by_their_rank():
    with pytest.raises(InputError, match="rank 0"):
        plan(np.ones((300, 16)), bytes=8)


def test_a_large_mean_hides_no_rank():
    assert fit(embeddings(300, 16) + 100, 12, metric="dot").k == 12
