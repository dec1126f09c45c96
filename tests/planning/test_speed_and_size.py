import uuid

import faiss
import numpy as np
import pytest

from eigentrim import CompressedCollection, LabeledQueries, fit, plan
from eigentrim.demo import load_sample
from eigentrim.executors import Threads
from eigentrim.fitting.codec_training import _training_for
from eigentrim.fitting.request import Request
from eigentrim.planning.planner import make_plan
from eigentrim.progress import silent
from eigentrim.stores.codecs import Codec
from eigentrim.stores.faiss import costs, ivf
from eigentrim.stores.faiss.codecs import CODECS
from eigentrim.stores.locations import open_source
from eigentrim.stores.probing import best_probes
from tests.support.data import embeddings, near, unit

DOCS = embeddings(3000, 64)
QUERIES = near(DOCS[:600], 0.06)


def overlap(found, true):
    return np.mean([len(set(a) & set(b)) for a, b in zip(found, true, strict=True)]) / 10


def agreement(docs, documents, queries):
    true = np.argsort(-queries @ documents.T)[:, :10].tolist()
    return overlap([[hit.id for hit in hits] for hits in docs.search(queries)], true)


@pytest.fixture
def large(monkeypatch):
    """Time counts as it would on a collection of many more vectors."""
    monkeypatch.setattr(costs, "_SMALL", 1)
    monkeypatch.setattr("eigentrim.stores.faiss.codecs._FEW", 1)
    monkeypatch.setattr(costs, "_PRODUCT_BYTE", {4: 2.5, 8: 45})
    monkeypatch.setattr(costs, "_SCALAR_VALUE", 10)


def test_the_default_is_fast_and_stock_faiss_serves_it(large, tmp_path):
    made = plan(DOCS, bytes=12, queries=QUERIES[:400])
    assert (made.codec.name, made.bytes_per_vector) == ("fastscan", 12)
    assert made.codec.nprobe < made.codec.nlist / 2
    assert made.time is not None
    with CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", transform=made) as docs:
        ours = [[hit.id for hit in hits] for hits in docs.search(QUERIES[400:])]
        stock = faiss.read_index(docs.info()["index_file"]).search(QUERIES[400:], 10)[1]
        assert overlap(ours, stock.tolist()) > 0.98
        assert docs.info()["nprobe"] == made.codec.nprobe


def test_a_server_is_given_no_time():
    assert plan(DOCS[:300], bytes=64, store="qdrant", codec="sq8").time is None


def test_the_estimate_includes_what_probing_loses(tmp_path):
    estimates = []
    for nprobe in (1, 100):
        request = Request(bytes=16, codec="fastscan", nlist=100, nprobe=nprobe)
        queries = LabeledQueries(QUERIES[:400])
        made = make_plan(open_source(DOCS), request, queries, CODECS, Threads(), silent)
        target = f"faiss:{tmp_path / str(nprobe)}"
        with CompressedCollection.migrate(DOCS, target, transform=made) as docs:
            score = made.estimate.score
            assert score.low < agreement(docs, DOCS, QUERIES[400:]) < score.high
        estimates.append(score)
    assert estimates[0].high < estimates[1].low


@pytest.mark.filterwarnings("ignore:the queries look like")
def test_far_queries_get_more_probes_than_near_ones(large):
    close, far = (
        plan(DOCS, bytes=16, codec="fastscan", queries=near(DOCS[:400], noise)).codec
        for noise in (0.01, 0.4)
    )
    assert close.nprobe / close.nlist < far.nprobe / far.nlist


def test_a_sample_of_a_large_collection_without_queries_gets_enough_probes(large):
    rng, codec = np.random.default_rng(0), Codec(name="fastscan", m=16, nlist=64)
    documents = unit(
        rng.normal(size=(1000, 8)) @ rng.normal(size=(8, 256)) / 3 + rng.normal(size=(1000, 256))
    )
    transform = fit(documents, 256, method="none")
    whole, sampled = (
        CODECS.train(codec, _training_for(transform, documents, count, None)).codec.nprobe
        for count in (len(documents), 10 * len(documents))
    )
    assert sampled > whole / 4


def test_probes_stop_where_time_costs_more_than_it_gains():
    ladder, losses = np.array([1, 2, 4, 8, 16]), np.array([0.2, 0.025, 0.012, 0.004, 0])
    assert best_probes(ladder, losses, float, 0.001) == 16
    assert best_probes(ladder, losses, float, 0.01) == 8  # 4 would lose more than the price
    assert best_probes(ladder, losses, float, 0.5) == 2  # 1 would lose too much at any price
    assert best_probes(ladder, losses, float, 0.5, most=0.02) == 4


def test_four_bit_codes_gain_by_residuals_and_keep_their_scores(monkeypatch, tmp_path):
    sample, found = load_sample(), {}
    errors = {}
    for kind, fewest in (("residual", 16), ("plain", 1000)):
        monkeypatch.setattr(ivf, "FEWEST_LEVELLED", fewest)
        options = {"k": 124, "codec": "fastscan", "m": 32, "nprobe": 1000}
        target = f"faiss:{tmp_path / kind}"
        with CompressedCollection.migrate(sample.documents, target, **options) as docs:
            documents = docs.transform.documents(sample.documents)
            queries = docs.transform.queries(sample.test.vectors)
            true = np.argsort(-queries @ documents.T)[:, :10].tolist()
            hits = docs.search(sample.test.vectors, scores="native")
            rows = [[hit.id for hit in best] for best in hits]
            found[kind] = overlap(rows, true)
            cosines = np.take_along_axis(queries @ documents.T, np.array(rows), 1)
            scores = np.array([[hit.score for hit in best] for best in hits])
            errors[kind] = np.abs(scores - cosines).mean()
    assert found["residual"] > found["plain"] + 0.005
    assert errors["residual"] < min(0.08, errors["plain"] + 0.01)


@pytest.mark.parametrize("asked", [{"bytes": 24}, {"keep": 0.6}])
def test_a_codec_that_skewed_lengths_ruin_is_not_chosen(asked, tmp_path):
    rng = np.random.default_rng(0)
    documents = unit(rng.normal(size=(1500, 128))) * rng.lognormal(0, 1.5, (1500, 1)).astype("f4")
    queries, kept = unit(rng.normal(size=(200, 128))), {}
    for name, options in (("planned", asked), ("binary", {"k": 128, "codec": "binary"})):
        target = f"faiss:{tmp_path / name}"
        with CompressedCollection.migrate(documents, target, metric="dot", **options) as docs:
            kept[name] = agreement(docs, documents, queries)
            assert docs.info()["bytes_per_vector"] <= 24
    assert kept["planned"] >= asked.get("keep", kept["binary"] - 0.03)


@pytest.mark.parametrize(
    ("codec", "name"),
    [
        ("fastscan", int),
        ("fastscan", lambda n: str(uuid.uuid5(uuid.NAMESPACE_OID, str(n)))),
        ("opq", lambda n: f"articles/{n}.html"),
        ("sq8", lambda n: 10**12 + 977 * n),
        ("flat", int),
    ],
)
def test_the_size_estimate_is_the_folders(codec, name, tmp_path):
    ids = list(map(name, range(len(DOCS))))
    made = plan(DOCS, ids=ids, bytes=16, codec=codec)
    CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", ids=ids, transform=made).close()
    written = sum(path.stat().st_size for path in tmp_path.iterdir())
    assert made.after.fixed + made.count * made.after.disk == pytest.approx(written, rel=0.1)
