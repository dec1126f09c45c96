"""One suite, over every store and codec."""

import uuid

import numpy as np
import pytest

from eigentrim import CompressedCollection, InputError, fit
from tests.support.data import embeddings, near

FAISS = ["flat", "fp16", "sq8", "sq4", "binary", "ivfpq", "opq", "fastscan"]
QDRANT = ["flat", "fp16", "sq8", "binary", "turbo4", "turbo2", "turbo1", "product16", "product64"]
EVERY = [*(("faiss", c) for c in FAISS), ("embedded", "flat"), *(("server", c) for c in QDRANT)]
EXACT = [("faiss", "flat"), ("embedded", "flat"), ("server", "flat")]
DOCS = embeddings(400)
ODD_IDS = [
    0,
    2**63 - 1,
    2**63,
    2**64 - 1,
    2**70,
    -1,
    "007",
    "7",
    "a b",
    "é\n'; --",
    "",
    str(uuid.UUID(int=5)),
    "ABCDEF01-0000-0000-0000-000000000000",
]


@pytest.fixture
def make(request, tmp_path):
    store, codec = request.param
    if store == "server":
        target = request.getfixturevalue("server").at(request.getfixturevalue("names")("small"))
    elif store == "embedded":
        from qdrant_client import QdrantClient

        target = (QdrantClient(":memory:"), "small")
    else:
        target = f"faiss:{tmp_path / 'small'}"

    def migrate(source=DOCS, **options):
        return CompressedCollection.migrate(source, target, **{"k": 32, "codec": codec, **options})

    migrate.reopen = lambda: CompressedCollection.open(target)
    return migrate


def over(stores):
    return pytest.mark.parametrize("make", stores, indirect=True, ids="-".join)


def best(docs, queries):
    return [hits[0].id for hits in docs.search(queries, limit=1)]


@over(EVERY)
def test_it_finds_changes_and_reopens(make):
    with make() as docs:
        assert np.mean(np.array(best(docs, near(DOCS[:100]))) == np.arange(100)) >= 0.85
        fresh = embeddings(2, seed=9)
        docs.upsert(["new", 3], fresh, [{"kind": "new"}, {"kind": "moved"}])
        docs.delete([5, "never there"])
        docs.save()
    with make.reopen() as docs:
        assert len(docs) == 400
        found = [{hit.id: hit.payload for hit in hits} for hits in docs.search(fresh, limit=3)]
        assert (found[0]["new"], found[1][3]) == ({"kind": "new"}, {"kind": "moved"})
        assert 5 not in [hit.id for hit in docs.search(DOCS[5], limit=400)]
        assert np.mean(np.array(best(docs, DOCS[300:])) == np.arange(300, 400)) >= 0.85
        assert docs.retrieve([7], vectors=True).vectors[0] @ DOCS[7] > 0.7


@over(EVERY)
def test_replacing_some_points_by_themselves_changes_no_vector(make):
    with make() as docs:
        before = docs.retrieve(range(400), vectors=True)
        docs.upsert(range(0, 400, 9), DOCS[::9])
        docs.delete([1, 2])
    with make.reopen() as docs:
        docs.upsert([1, 2], DOCS[1:3])
        after = docs.retrieve(range(400), vectors=True)
    np.testing.assert_allclose(
        *(found.vectors[np.argsort(found.ids)] for found in (after, before)), atol=1e-3
    )


@over([("faiss", codec) for codec in FAISS])
def test_a_zero_query_gets_hits(make):
    with make(DOCS * np.linspace(1, 3, 400)[:, None], metric="dot") as docs:
        assert [hit.score for hit in docs.search(np.zeros(48))] == pytest.approx([0] * 10, abs=1e-3)


@over(EVERY)
def test_scores_are_on_the_original_scale(make):
    with make() as docs:
        queries, coarse = near(DOCS[:50], 0.1), docs.info()["codec"] == "binary"
        found = zip(queries, docs.search(queries, limit=3), strict=True)
        gaps = [hit.score - DOCS[hit.id] @ query for query, hits in found for hit in hits]
    assert np.abs(gaps).mean() < (0.2 if coarse else 0.1)


@over(EVERY)
def test_zero_and_duplicate_vectors_rank_rightly(make):
    vectors = np.vstack([DOCS, np.zeros((3, 48)), DOCS[:1]])
    with make(vectors) as docs:
        assert len(docs) == 404
        assert {hit.id for hit in docs.search(DOCS[0], limit=2)} == {0, 403}
        found = {hit.id for hits in docs.search(near(DOCS[:50], 0.2), limit=20) for hit in hits}
        assert not found & {400, 401, 402}
        assert docs.verify(vectors, keep=0).ok


@over([*EXACT, ("faiss", "opq")])
def test_any_id_and_payload_comes_back(make):
    payload = {"big": 2**64 - 1, "n": [1, 1.0, None, True], "deep": {"é": {"x": ""}}}
    ids = [*ODD_IDS, *range(100, 500 - len(ODD_IDS))]
    with make(ids=ids) as docs:
        assert docs.verify(DOCS, ids=ids, keep=0).ok
        docs.upsert(ODD_IDS, DOCS[: len(ODD_IDS)], [payload] * len(ODD_IDS))
    with make.reopen() as docs:
        hits = [found[0] for found in docs.search(DOCS[: len(ODD_IDS)], limit=1)]
        assert [hit.id for hit in hits] == ODD_IDS
        assert all(hit.payload == payload for hit in hits)
        assert [type(value) for value in hits[0].payload["n"]] == [int, float, type(None), bool]
        docs.delete(ODD_IDS)
        assert len(docs) == 400 - len(ODD_IDS)


@over([*EXACT, ("faiss", "fastscan")])
def test_arrays_and_id_lists_agree_with_hits(make):
    odd = {"must": [{"key": "odd", "match": {"value": True}}]}
    with make() as docs:
        ids, scores = docs.search_arrays(DOCS[:5], 3)
        assert (ids.dtype, scores.dtype) == (np.int64, np.float32)
        assert ids.tolist() == [[hit.id for hit in hits] for hits in docs.search(DOCS[:5], 3)]
        assert docs.search_arrays(DOCS[:0]).ids.size == len(docs.search(DOCS[:0])) == 0
        docs.upsert([1, "three"], DOCS[[1, 3]], [{"odd": True}] * 2)
        ids, scores = docs.search_arrays(DOCS[3], filter=odd)
        assert ids.tolist() == ["three", 1]
        assert scores == pytest.approx([hit.score for hit in docs.search(DOCS[3], filter=odd)])
        assert (set(docs.ids(odd)), len(docs.ids())) == ({1, "three"}, 401)


@over(EXACT)
def test_an_upsert_keeps_the_payload_that_another_writer_saved(make):
    make().close()
    with make.reopen() as second:
        with make.reopen() as first:
            first.upsert([1], DOCS[:1], [{"v": 2}])
        second.upsert([1], DOCS[1:2])
        assert second.retrieve([1]).payloads == [{"v": 2}]


@over([("faiss", "fp16"), ("server", "fp16")])
@pytest.mark.parametrize("scale", [1e-8, 1e6])
def test_vectors_outside_float16_are_refused_before_anything_is_made(make, scale):
    with pytest.raises(InputError, match="float16's range"):
        make(DOCS * scale, metric="dot")
    with make(DOCS * scale, metric="dot", codec="flat") as docs:
        assert len(docs) == 400


@over(EXACT)
def test_an_upsert_without_payloads_keeps_them(make):
    with make() as docs:
        docs.upsert([1], DOCS[:1], [{"kept": True}])
        docs.upsert([1], embeddings(1, seed=5))
        assert docs.search(embeddings(1, seed=5)[0])[0].payload == {"kept": True}


@over(EXACT)
@pytest.mark.parametrize("metric", ["dot", "euclid"])
def test_lengths_are_kept_where_they_matter(make, metric):
    vectors = DOCS * np.random.default_rng(0).uniform(1, 30, (400, 1)).astype(np.float32)
    queries = 3 * near(DOCS[:20], 0.1)
    true = (
        queries @ vectors.T
        if metric == "dot"
        else np.linalg.norm(queries[:, None] - vectors, axis=2)
    )
    with make(vectors, k=48, metric=metric) as docs:
        for hits, scores in zip(docs.search(queries, limit=3), true, strict=True):
            top = np.sort(scores)[::-1][:3] if metric == "dot" else np.sort(scores)[:3]
            assert [scores[hit.id] for hit in hits] == pytest.approx(top, rel=2e-3)
            assert [hit.score for hit in hits] == pytest.approx(top, rel=1e-2)


@over([*EXACT, ("faiss", "sq8")])
@pytest.mark.parametrize("metric", ["cosine", "dot", "euclid"])
def test_unit_vectors_score_in_the_sources_metric(make, metric):
    query = 2 * near(DOCS[:1], 0.1)[0]
    true = {
        "cosine": DOCS @ query / 2,
        "dot": DOCS @ query,
        "euclid": np.linalg.norm(DOCS - query, axis=1),
    }
    with make(metric=metric) as docs:
        hits = docs.search(query)
    assert hits[0].id == 0
    assert [hit.score for hit in hits] == pytest.approx(
        [true[metric][h.id] for h in hits], abs=0.15
    )


@over(EXACT)
def test_it_ranks_exactly_as_the_transform_does(make):
    transform = fit(DOCS, 16, queries=near(DOCS[:300], 0.1) + 0.05)
    queries = near(DOCS[:20], 0.1)
    expected = np.argsort(-transform.queries(queries) @ transform.documents(DOCS).T)[:, :5]
    with make(k=None, transform=transform) as docs:
        assert [[hit.id for hit in hits] for hits in docs.search(queries, 5)] == expected.tolist()
        assert docs.info()["fingerprint"] == transform.fingerprint
        assert docs.info() == make.reopen().info()
        assert len(docs.search(queries[0], limit=10_000)) == 400


@over(EXACT)
@pytest.mark.parametrize(
    ("ids", "vectors", "message"),
    [
        ([1, 2], DOCS[:2, :40], "40 dimensions"),
        ([1, "bad"], [DOCS[9], DOCS[9] * np.nan], "id 'bad' holds NaN"),
        ([1, "1"], DOCS[:2], "duplicate ids"),
        ([1, 2, 3], DOCS[:2], "3 ids for 2 vectors"),
        ([1, 2.5], DOCS[:2], "an id must be"),
    ],
)
def test_a_bad_upsert_changes_nothing(make, ids, vectors, message):
    with make() as docs:
        with pytest.raises(InputError, match=message):
            docs.upsert(ids, vectors)
        assert docs.verify(DOCS).ok


@over(EXACT)
def test_only_the_same_untouched_migration_may_run_again(make):
    make().close()
    make().close()
    with pytest.raises(InputError, match="other options"):
        make(k=16)
    with pytest.raises(InputError, match="another source"):
        make(embeddings(400, seed=3))
    with make.reopen() as docs:
        docs.upsert(["mine"], DOCS[:1])
    with pytest.raises(InputError, match="written to directly"):
        make()
    with make.reopen() as docs:
        assert docs.retrieve(["mine"]).ids == ["mine"]


@over(EXACT)
def test_verify_lists_what_differs_from_a_file(make):
    changed = DOCS.copy()
    changed[7] = DOCS[8]
    with make() as docs:
        result = docs.verify(changed, ids=[*range(399), "other"])
    assert {d[:2] for d in result.differences} == {
        ("vector", 7),
        ("missing", "other"),
        ("extra", 399),
    }
