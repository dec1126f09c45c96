"""Predicted RAM and disk against the server's report, on collections of different shapes."""

import json
import uuid

import numpy as np

from benchmarks.common import scratch_names
from benchmarks.qdrant.server import ONE_BIT
from eigentrim import CompressedCollection, plan


def shapes(data):
    """Each is (settings, a point's other members by row, payload indexes, the vector's name)."""
    rng, rows = np.random.default_rng(0), data.documents.tolist()
    words = ["".join(rng.choice(list("etaoinshrdlu"), rng.integers(2, 10))) for _ in range(20_000)]
    dense = {"size": data.dim, "distance": "Cosine"}

    def terms(count):
        return np.minimum(rng.zipf(1.2, count), len(words) - 1)

    def text(count):
        return " ".join(words[at] for at in terms(count))

    def hybrid(n):
        indices = np.unique(terms(80)).tolist()
        sparse = {"indices": indices, "values": rng.random(len(indices)).tolist()}
        payload = {"text": text(80), "tenant": f"t{n % 40}", "year": 1990 + n % 35}
        return {"vector": {"dense": rows[n], "bm25": sparse}, "payload": payload}

    return {
        "vectors alone": ({"vectors": dense}, lambda n: {}, (), None),
        "large payloads": (
            {"vectors": dense},
            lambda n: {"payload": {"text": text(rng.integers(500, 4000))}},
            (),
            None,
        ),
        "hybrid, two payload indexes": (
            {"vectors": {"dense": dense}, "sparse_vectors": {"bm25": {}}},
            hybrid,
            (("tenant", "keyword"), ("year", "integer")),
            None,
        ),
        "three shards, UUIDs, payloads in RAM": (
            {"vectors": dense, "shard_number": 3, "on_disk_payload": False},
            lambda n: {"id": str(uuid.UUID(int=n << 64)), "payload": {"text": text(30)}},
            (),
            None,
        ),
        "quantised float16, a second vector, m = 32": (
            {
                "vectors": {
                    "a": {**dense, "datatype": "float16", "on_disk": True},
                    "b": {"size": 64, "distance": "Dot"},
                },
                "quantization_config": ONE_BIT,
                "hnsw_config": {"m": 32},
            },
            lambda n: {"vector": {"a": rows[n], "b": rows[n][:64]}},
            (),
            "a",
        ),
    }


def run(server, data):
    rows = data.documents.tolist()
    for shape, (settings, more, indexes, vector) in shapes(data).items():
        with scratch_names(server.client) as names:
            source, target = names("source"), names("target")
            points = ({"id": n, "vector": row, **more(n)} for n, row in enumerate(rows))
            server.create(source, settings, points, indexes)
            made = plan(server.at(source), vector=vector)
            sides = server.at(source), server.at(target)
            CompressedCollection.migrate(*sides, transform=made, vector=vector).close()
            server.indexed(target)
            server.send("PATCH", source, json.loads(made.verdict.request.partition("\n")[2]))
            server.indexed(source)
            for side, name in (("native", source), ("eigentrim", target)):
                bill, (ram, disk) = getattr(made.verdict, side).bill, server.totals(name)
                yield {
                    "collection": shape,
                    "setting": side,
                    "RAM, MB": ram / 1e6,
                    "RAM predicted": f"{bill.ram / ram - 1:+.1%}",
                    "disk, MB": disk / 1e6,
                    "disk predicted": f"{bill.disk / disk - 1:+.1%}",
                    "verdict": made.verdict.take,
                }
