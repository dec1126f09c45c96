import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qdrant_client import models

from eigentrim import CompressedCollection, InputError
from tests.support.data import embeddings, fill, matching, near

DOCS = embeddings(3000)
TIMES = [
    "2024-05-31",
    "2024-05-31T00:00:00Z",
    "2024-05-31 00:00",
    "2024-05-31T02:00:00+02:00",
    "2024-05-30T23:59:59.999999999Z",
    "2024-05-30T23:59:59.999999",
    "2024-05-31 01:00:00-0130",
    "2024-05-31T03:00:00+03",
    "2024-06-01T10:30",
    "1500-01-01",
]
TEXTS = ["", "red", "Red", "red wine", "1", "é'; --", "2024-02-30", "2024-05-31T25:00", "20240531"]
INTEGERS = [-1, 0, 1, 2, 2**53 + 1, 2**63 - 1]
PLACES = [{"lon": 13.4, "lat": 52.5}, {"lon": 179, "lat": 0}, {"lon": -179.5, "lat": 1}]
SCALARS = [None, True, False, 1.0, 0.5, 2**64 - 1, *INTEGERS, *TEXTS, *TIMES, *PLACES]
KEYS = ["a", "b", "a.a", "a.b", "a[]", "a[0]", "a[1].b", "a[].a", "a[][]", "a[].b[]", '"c d"', "z"]
COUNT = 400


def value(rng, depth):
    shape = rng.random()
    if depth == 0 or shape < 0.4:
        return SCALARS[rng.integers(len(SCALARS)) if rng.random() < 0.9 else 0]
    if shape < 0.7:
        return [value(rng, depth - 1) for _ in range(rng.integers(4))]
    return payload(rng, depth - 1)


def payload(rng, depth=3):
    return {key: value(rng, depth) for key in ("a", "b", "c d") if rng.random() < 0.8}


def one(**members):
    return st.fixed_dictionaries(members)


def bounds(values):
    return st.dictionaries(st.sampled_from(["lt", "lte", "gt", "gte"]), values, max_size=2)


key, text, integer = map(st.sampled_from, (KEYS, TEXTS + TIMES[:2], INTEGERS))
lists = st.lists(text, max_size=3) | st.lists(integer, max_size=3)
place = st.sampled_from([*PLACES, {"lon": 10, "lat": 60}, {"lon": -170, "lat": -5}])
PARTS = {
    "match": st.one_of(
        one(value=text | integer | st.booleans()),
        *(one(**{how: lists}) for how in ("any", "except")),
        *(one(**{how: text}) for how in ("text", "text_any", "phrase", "prefix")),
    ),
    "range": bounds(integer | st.sampled_from([0.5, 1.0, 1e19])) | bounds(st.sampled_from(TIMES)),
    "values_count": bounds(st.integers(0, 3)),
    "is_empty": st.booleans(),
    "is_null": st.booleans(),
    "geo_radius": one(center=place, radius=st.sampled_from([1.0, 2e5, 1e6])),
    "geo_bounding_box": one(top_left=place, bottom_right=place),
}
names = st.lists(st.sampled_from([*PARTS, "match", "match", "range"]), min_size=1, max_size=2)
of_payload = st.one_of(
    names.flatmap(lambda chosen: one(key=key, **{name: PARTS[name] for name in chosen})),
    one(key=key, match=PARTS["match"]),
    one(key=key, range=PARTS["range"]),
    one(is_empty=one(key=key)),
    one(is_null=one(key=key)),
)


def filters(conditions):
    some = st.lists(conditions, max_size=2)
    quorum = one(conditions=st.lists(conditions, max_size=3), min_count=st.integers(1, 2))
    return st.one_of(
        *(one(**{name: some | conditions}) for name in ("must", "should", "must_not")),
        one(min_should=quorum),
        one(must=some, should=some, must_not=some),
    )


inner = st.recursive(
    of_payload, lambda c: filters(c) | one(nested=one(key=key, filter=filters(c))), max_leaves=4
)
of_point = one(has_id=st.lists(st.integers(0, COUNT + 9))) | one(has_vector=st.just(""))


def test_the_same_points_pass_as_on_a_qdrant_server(server, names, tmp_path):
    rng, client = np.random.default_rng(0), server.client()
    fill(client, names("docs"), DOCS[:COUNT], [payload(rng) for _ in range(COUNT)])
    docs = CompressedCollection.migrate(server.at(names("docs")), f"faiss:{tmp_path}", k=8)

    @settings(max_examples=200)
    @given(filters(inner | of_point))
    def check(where):
        # Qdrant 1.19 skips the check where every condition also picks the candidates, even one
        # that is repeated under must_not. A further condition, which all points pass, prevents it.
        checked = {"must": [where, {"is_empty": {"key": "z"}}]}
        body = {"filter": checked, "limit": COUNT, "with_payload": False}
        path = f"/collections/{names('docs')}/points/scroll"
        reply = client.http.client.request(type_=dict, method="POST", url=path, json=body)
        expected = [point["id"] for point in reply["result"]["points"]]
        assert docs.ids(where) == expected
        assert sorted(docs.search_arrays(DOCS[0], COUNT, filter=where).ids) == expected

    check()


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    docs = CompressedCollection.migrate(DOCS[:60], f"faiss:{tmp_path_factory.mktemp('few')}", k=8)
    docs.delete(range(60))
    payloads = [
        {"a": 1, "at": "2024-05-31T02:00:00+02:00"},
        {"a": 1.0, "at": "2024-06-01"},
        {"a": True},
        {"a": ["1", 1, None]},
        {"a": [[1]]},
        {"a": None},
        {"a": []},
        {},
        {"a": [{"x": 1, "y": 2}, {"x": 2, "y": 1}]},
        {"a": float("nan")},
    ]
    docs.upsert(range(10), DOCS[:10], payloads)
    return docs


def on(key, **parts):
    return {"must": [{"key": key, **parts}]}


BOTH = [{"key": key, "match": {"value": 1}} for key in "xy"]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (on("a", match={"value": 1}), [0, 3]),
        (on("a", match={"value": np.int64(1)}), [0, 3]),
        (on("a", match={"value": True}), [2]),
        (on("a", match={"any": ["1", "2"]}), [3]),
        (on("a", match={"except": [1]}), [1, 2, 3, 4, 8]),
        (on("a", range={"gte": 1}), [0, 1, 3]),
        (on("a", values_count={"lt": 1}), [5, 6, 7, 9]),
        (on("a[].x", match={"value": 2}), [8]),
        (on("a.x", match={"value": 2}), []),
        (on("at", range={"lte": datetime(2024, 5, 31, tzinfo=UTC)}), [0]),
        ({"must": [{"is_null": {"key": "a"}}]}, [5, 9]),
        ({"must": [{"is_empty": {"key": "a"}}]}, [5, 6, 7, 9]),
        ({"must": [{"nested": {"key": "a", "filter": {"must": BOTH}}}]}, []),
        ({"must": [{"nested": {"key": "a", "filter": {"should": BOTH}}}]}, [8]),
        ({"must_not": [{"has_id": [0, "1", 30]}], "should": []}, list(range(2, 10))),
    ],
)
def test_values_match_by_qdrants_rules(few, where, expected):
    assert few.ids(where) == expected
    if "np." not in repr(where):
        assert few.ids(models.Filter.model_validate(where)) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"topic": "health"}, "does not take 'topic' in a filter"),
        ("a = 1", "must be an object"),
        (lambda payload: True, "holds a function"),
        (on("a b", match={"value": 1}), "double quotes"),
        (on("a", match={"value": 0.5}), "use a range"),
        (on("a", match={"any": [1, "1"]}), "all texts or all integers"),
        (on("a", matches={"value": 1}), "does not take 'matches'"),
        (on("a", range={"gt": "yesterday"}), "times such as"),
        (on("a", geo_polygon={}), "does not take 'geo_polygon'"),
        (on("a"), "needs a match"),
        ({"must": [{"slice": {"total": 2, "index": 0}}]}, "does not take 'slice'"),
        ({"must": [{"has_id": 3}]}, "list of ids"),
        ({"must": [{"has_id": None}]}, "has_id needs a value"),
    ],
)
def test_what_it_cannot_answer_is_refused(few, where, message):
    with pytest.raises(InputError, match=message):
        few.search(DOCS[0], filter=where)


@pytest.mark.parametrize("codec", ["flat", "sq8", "binary", "opq", "fastscan"])
def test_results_are_full_and_the_nearest_however_few_pass(tmp_path, codec, monkeypatch):
    monkeypatch.setattr("eigentrim.stores.faiss.scans._MOST_DECODED_VALUES", 40 * 32)
    lists = {"nlist": 32, "nprobe": 6} if codec in ("opq", "fastscan") else {}
    docs = CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}", k=24, codec=codec, **lists)
    far = np.argsort(np.argsort(DOCS @ DOCS[0]))
    docs.upsert(range(3000), DOCS, [{"n": n, "far": far[n]} for n in range(3000)])
    queries = near(DOCS[[0] * 12], 0.05)
    ranked = docs.search_arrays(queries, 3000).ids

    def recall(ids, passing):
        best = [row[passing[row]][:10] for row in ranked]
        return sum(len({*a} & {*b}) for a, b in zip(ids, best, strict=True)) / ids.size

    usual = recall(docs.search_arrays(queries).ids, far >= 0)
    for key, values in (("n", np.arange(3000)), ("far", far)):
        for count in (0, 3, 30, 150, 1500):
            ids, scores = docs.search_arrays(queries, filter=on(key, range={"lt": count}))
            assert ids.shape == (12, min(10, count))
            assert (values[ids] < count).all()
            assert (np.diff(scores) <= 0).all()
            assert not count or recall(ids, values < count) >= usual - 0.1


def test_a_filter_follows_writes_and_finds_zero_vectors(tmp_path):
    docs = CompressedCollection.migrate(DOCS[:300], f"faiss:{tmp_path}", k=16, codec="sq8")

    def found():
        return {hit.id for hit in docs.search(DOCS[0], filter=matching("tag", "x"))}

    assert found() == set()
    docs.upsert([1, 2, "zero"], [DOCS[1], DOCS[2], 0 * DOCS[0]], [{"tag": "x"}] * 3)
    assert found() == {1, 2, "zero"}
    docs.upsert([1], DOCS[1], [{"tag": "y"}])
    assert found() == {2, "zero"}
    docs.delete(range(3, 300))  # which renumbers the rows
    docs.delete(["zero"])
    assert found() == {2}


def test_filtering_does_not_load_qdrant_client(few):
    few.save()
    script = (
        "import sys; from eigentrim import CompressedCollection;"
        "docs = CompressedCollection.open(sys.argv[1]);"
        "print(len(docs.search([1.0] * 48, filter={'must': {'has_id': [1]}})),"
        "'qdrant_client' in sys.modules)"
    )
    target = "faiss:" + few.info()["index_file"].rpartition("/")[0]
    assert subprocess.check_output([sys.executable, "-c", script, target]).split() == [
        b"1",
        b"False",
    ]
