"""The demo: a sample of Princeton's WordNet 3.0 (see WORDNET_LICENSE.txt), compressed twice."""

import json
from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from qdrant_client import QdrantClient, models

from eigentrim.arrays import Floats
from eigentrim.collection import CompressedCollection
from eigentrim.evaluation.quality import NDCG
from eigentrim.labels import LabeledQueries
from eigentrim.progress import Progress
from eigentrim.stores.protocols.searching import Hit
from eigentrim.transform import Transform


class Row(NamedTuple):
    store: str
    method: str
    k: int
    bytes: int
    ndcg: float


@dataclass(frozen=True)
class Result:
    documents: int
    queries: int
    rows: list[Row]
    query: str
    hits: list[Hit]


@dataclass(frozen=True)
class Sample:
    documents: Floats
    payloads: list[dict[str, str]]
    train: LabeledQueries
    test: LabeledQueries
    test_texts: list[str]


def load_sample() -> Sample:
    with (files(__name__) / "wordnet.npz").open("rb") as file, np.load(file) as arrays:
        texts = json.loads(arrays["texts"].item())
        train, test = (
            LabeledQueries(arrays[split], {n: q["relevant"] for n, q in enumerate(texts[split])})
            for split in ("train", "test")
        )
        documents = arrays["documents"].astype(np.float32)
    return Sample(documents, texts["documents"], train, test, [q["text"] for q in texts["test"]])


def run(progress: Progress) -> Result:
    sample, client = load_sample(), QdrantClient(":memory:")
    count, dim = sample.documents.shape
    client.create_collection(
        "wordnet", models.VectorParams(size=dim, distance=models.Distance.COSINE)
    )
    client.upload_collection("wordnet", sample.documents, sample.payloads, range(count))
    source, rows = (client, "wordnet"), list[Row]()

    def compress(store: str, target: object, **how: Any) -> tuple[Transform, list[Hit]]:
        with CompressedCollection.migrate(source, target, progress=progress, **how) as docs:
            original = None if rows else source
            measure = docs.evaluate(sample.test, original, progress=progress).metrics[NDCG]
            if not rows:
                rows.append(Row("before: Qdrant", "", dim, 4 * dim, measure.uncompressed or 0))
            size, transform = docs.info()["bytes_per_vector"], docs.transform
            rows.append(Row(store, transform.method, transform.k, size, measure.compressed))
            return transform, list(docs.search(sample.test.vectors[0], limit=3))

    fitted, hits = compress("after: Qdrant", (client, "wordnet_small"), k=128, queries=sample.train)
    if find_spec("faiss"):  # choosing a method is most of the work, so it is done once
        with TemporaryDirectory() as folder:
            target = f"faiss:{folder}"
            _, hits = compress("after: FAISS OPQ", target, transform=fitted, codec="opq", m=32)
    return Result(count, len(sample.test), rows, sample.test_texts[0], hits)
