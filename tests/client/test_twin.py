"""The same random operations, through the wrapper and through a plain client on a twin."""

import copy
import inspect
import random
from itertools import product

import numpy as np
import pytest
from qdrant_client import AsyncQdrantClient, QdrantClient, models

from eigentrim import (
    AsyncCompressedQdrantClient,
    CompressedCollection,
    CompressedQdrantClient,
    Transform,
)
from tests.support.data import embeddings, matching

DIM, COUNT = 24, 60
POOL = embeddings(4000, DIM)


def lossless(metric):
    """A signed permutation is exact in float16, and shows any vector that is not translated."""
    matrix = np.eye(DIM)[np.random.default_rng(0).permutation(DIM)] * np.resize([1, -1, -1], DIM)
    return Transform(matrix, np.zeros(DIM), np.zeros(DIM), metric, normalise=metric == "cosine")


class Operations:
    """Writes stay off the first ten ids, so that queries can always name those."""

    def __init__(self, seed, name, metric):
        self.rng, self.name, self.metric = random.Random(seed), name, metric
        self.rows = iter(np.random.default_rng(seed).permutation(len(POOL)))

    def vector(self):
        return (POOL[next(self.rows)] * self.rng.uniform(0.5, 2)).tolist()

    def sparse(self):
        return models.SparseVector(
            indices=[0, self.rng.randrange(1, 5)], values=[self.rng.random(), 1.0]
        )

    def vectors(self):
        return {self.name: self.vector(), "words": self.sparse()}

    def ids(self):
        return self.rng.sample(range(10, 2 * COUNT), 3)

    def points(self, ids=None):
        payloads = ({"group": self.rng.randrange(4), "n": self.rng.random()} for _ in range(999))
        return [
            models.PointStruct(id=i, vector=self.vectors(), payload=next(payloads))
            for i in ids or self.ids()
        ]

    def write(self):
        ids, without = (
            self.ids(),
            models.Filter(must_not=[models.HasVectorCondition(has_vector=self.name)]),
        )
        matrix = np.array([self.vector() for _ in ids])
        rows = {self.name: matrix.tolist()} if self.name else matrix.tolist()
        moved = [models.PointVectors(id=self.rng.randrange(10), vector={self.name: self.vector()})]
        batch = [
            models.UpsertOperation(upsert=models.PointsList(points=self.points(ids))),
            models.UpsertOperation(
                upsert=models.PointsBatch(batch=models.Batch(ids=self.ids(), vectors=rows))
            ),
            models.DeleteVectorsOperation(
                delete_vectors=models.DeleteVectors(points=ids[:1], vector=[self.name])
            ),
            models.UpdateVectorsOperation(update_vectors=models.UpdateVectors(points=moved)),
            models.SetPayloadOperation(
                set_payload=models.SetPayload(payload={"bare": 1}, filter=without)
            ),
        ]
        return self.rng.choice(
            [
                ("upsert", {"points": self.points()}),
                ("upsert", {"points": models.Batch(ids=ids, vectors=rows)}),
                ("upload_points", {"points": self.points(), "batch_size": 2, "wait": True}),
                (
                    "upload_collection",
                    {
                        "vectors": {self.name: matrix} if self.name else matrix,
                        "ids": ids,
                        "wait": True,
                    },
                ),
                ("update_vectors", {"points": moved}),
                ("batch_update_points", {"update_operations": batch}),
                ("delete", {"points_selector": ids}),
                ("delete", {"points_selector": models.FilterSelector(filter=without)}),
                ("set_payload", {"payload": {"seen": ids[0]}, "points": matching("group", 1)}),
            ]
        )

    def read(self):
        rng, using = self.rng, self.name or None
        pair = models.ContextPair(positive=self.vector(), negative=rng.randrange(5))
        examples = {"positive": [self.vector(), rng.randrange(5)], "negative": [self.vector()]}
        query = rng.choice(
            [
                self.vector(),
                np.array(self.vector()),
                rng.randrange(10),
                models.NearestQuery(
                    nearest=self.vector(), mmr=models.Mmr(diversity=0.3, candidates_limit=20)
                ),
                models.RecommendQuery(recommend=models.RecommendInput(**examples)),
                models.RecommendQuery(
                    recommend=models.RecommendInput(**examples, strategy="best_score")
                ),
                models.DiscoverQuery(
                    discover=models.DiscoverInput(target=self.vector(), context=[pair])
                ),
            ]
        )
        with_vectors = rng.choice([True, False, [self.name], ["words"]])
        where = rng.choice(
            [
                None,
                matching("group", 2),
                models.Filter(must=[models.HasVectorCondition(has_vector=self.name)]),
            ]
        )
        threshold = {"cosine": 0.4, "dot": 0.5, "euclid": 1.3}[self.metric]
        inner = models.Prefetch(
            query=self.vector(), using=using, limit=20, score_threshold=threshold
        )
        stages = [
            models.Prefetch(
                prefetch=inner, query=self.vector(), using=using, limit=5, filter=where
            ),
            models.Prefetch(query=self.sparse(), using="words", limit=5),
        ]
        request = models.QueryRequest(
            query=self.vector(), using=using, limit=4, with_vector=with_vectors
        )
        search = {
            "query": query,
            "using": using,
            "query_filter": where,
            "with_vectors": with_vectors,
        }
        return rng.choice(
            [
                ("query_points", search),
                ("query_points", search),
                (
                    "query_points",
                    {**search, "query": self.vector(), "score_threshold": threshold, "offset": 1},
                ),
                (
                    "query_points",
                    {
                        "prefetch": stages,
                        "query": models.FusionQuery(fusion="rrf"),
                        "with_vectors": True,
                    },
                ),
                (
                    "query_points",
                    {"query": self.sparse(), "using": "words", "with_vectors": with_vectors},
                ),
                (
                    "query_batch_points",
                    {"requests": [request, request.model_copy(update={"query": 3})]},
                ),
                (
                    "query_points_groups",
                    {**search, "query": self.vector(), "group_by": "group", "group_size": 2},
                ),
                ("scroll", {"scroll_filter": where, "limit": 200, "with_vectors": with_vectors}),
                ("retrieve", {"ids": [rng.randrange(10)], "with_vectors": with_vectors}),
                ("count", {"count_filter": where}),
            ]
        )


def plain(value, ties=False):
    """A reply as nested lists and dicts, with floats that compare loosely."""
    if hasattr(value, "model_dump"):
        value = value.model_dump()
    if isinstance(value, dict):
        if ties and "points" in value:
            return plain(sorted(value["points"], key=lambda point: point["id"]))
        return {k: plain(v) for k, v in value.items() if k not in ("version", "operation_id")}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return Close(value) if isinstance(value, float) else value


class Close(float):
    def __eq__(self, other):
        return abs(self - other) < 2e-4

    __hash__ = None


def shape(vectors):
    """The index has settings of its own, which suit the smaller vectors."""
    if isinstance(vectors, dict):
        return {name: shape(params) for name, params in vectors.items()}
    return vectors.model_copy(update={"hnsw_config": None})


async def called(client, method, *args, **kwargs):
    result = getattr(client, method)(*args, **kwargs)
    return await result if inspect.isawaitable(result) else result


@pytest.mark.parametrize(("name", "metric"), [("", "cosine"), ("text", "dot"), ("text", "euclid")])
@pytest.mark.parametrize(
    ("protocol", "kind"),
    [
        *product(["embedded", "rest", "grpc"], ["sync", "async"]),
        *product(["rest", "grpc"], ["proxy"]),
    ],
)
async def test_the_wrapper_answers_as_the_twin_does(
    request, tmp_path, protocol, kind, name, metric
):
    operations, options, names = (
        Operations(len(protocol + kind + metric), name, metric),
        {"path": tmp_path},
        str,
    )
    if protocol != "embedded":
        options = request.getfixturevalue("server").options(prefer_grpc=protocol == "grpc")
        names = request.getfixturevalue("names")
    twin, small, setup = names("twin"), names("small"), QdrantClient(**options)
    params = models.VectorParams(size=DIM, distance=metric.capitalize())
    setup.create_collection(
        twin, {name: params} if name else params, {"words": models.SparseVectorParams()}
    )
    setup.upsert(twin, operations.points(range(COUNT)))
    CompressedCollection.migrate((setup, twin), (setup, small), transform=lossless(metric))
    setup.close()
    if kind == "proxy":
        client = QdrantClient(**options)
        wrapper = request.getfixturevalue("proxy").server.client(prefer_grpc=protocol == "grpc")
    elif kind == "sync":
        wrapper = CompressedQdrantClient(client := QdrantClient(**options))
    else:
        wrapper = AsyncCompressedQdrantClient(client := AsyncQdrantClient(**options))

    seen, expected = (
        await called(wrapper, "get_collection", small),
        await called(client, "get_collection", twin),
    )
    assert shape(seen.config.params.vectors) == shape(expected.config.params.vectors)
    for step in range(120):
        method, arguments = operations.write() if step % 3 == 0 else operations.read()
        untouched, ties = plain(copy.deepcopy(arguments)), "prefetch" in arguments
        through = await called(wrapper, method, small, **arguments)
        assert repr(plain(arguments)) == repr(untouched)
        expected = await called(client, method, twin, **arguments)
        assert plain(through, ties) == plain(expected, ties), (step, method)
    await called(client, "close")
