"""Synthetic embeddings that behave like real ones: a decaying spectrum around a shared offset."""

import numpy as np
from qdrant_client import models

from eigentrim import LabeledQueries


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


def embeddings(count=600, dim=48, seed=0, encoder=0):
    basis = np.linalg.qr(np.random.default_rng(1000 + encoder).normal(size=(dim, dim)))[0]
    rows = np.random.default_rng(seed).normal(size=(count, dim)) / np.arange(2, dim + 2) ** 0.9
    return unit(rows @ basis + 0.4 * basis[-1])


def near(documents, noise=0.02, seed=1):
    return unit(documents + noise * np.random.default_rng(seed).normal(size=documents.shape))


def labelled(documents, count=100, noise=0.08, first=0, ids=None):
    """Query n is a noisy copy of the one document that is relevant to it."""
    ids = range(len(documents)) if ids is None else ids
    rows = range(first, first + count)
    qrels = {f"q{row}": [ids[row]] for row in rows}
    return LabeledQueries(
        near(documents[first : first + count], noise, first + 1), qrels, list(qrels)
    )


def fill(client, name, vectors, payloads=None, ids=None, distance="Cosine", **settings):
    params = models.VectorParams(size=vectors.shape[1], distance=distance)
    client.create_collection(name, params, **settings)
    ids = list(range(len(vectors))) if ids is None else ids
    payloads = payloads or [{"n": n, "group": n % 5} for n in range(len(vectors))]
    for at in range(0, len(ids), 500):
        part = slice(at, at + 500)
        batch = models.Batch(ids=ids[part], vectors=vectors[part].tolist(), payloads=payloads[part])
        client.upsert(name, batch)


def point_alias(client, alias, collection):
    creation = models.CreateAlias(alias_name=alias, collection_name=collection)
    client.update_collection_aliases([models.CreateAliasOperation(create_alias=creation)])


def aliases(client):
    return {alias.alias_name: alias.collection_name for alias in client.get_aliases().aliases}


def dump(client, name, **selection):
    found, offset = {}, None
    while True:
        page, offset = client.scroll(name, limit=500, offset=offset, with_vectors=True, **selection)
        found.update({point.id: point for point in page})
        if offset is None:
            return found


def matching(key, value):
    return models.Filter(
        must=[models.FieldCondition(key=key, match=models.MatchValue(value=value))]
    )
