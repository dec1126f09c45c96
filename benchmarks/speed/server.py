"""Migrating, verifying and searching on a real Qdrant server, which should be on this machine."""

import time
from pathlib import Path

import numpy as np
import psutil
from qdrant_client import QdrantClient, models

from benchmarks.common import scratch_names
from benchmarks.speed.tools import BLOCK, cli, process, row, synthetic, synthetic_blocks
from eigentrim import (
    CompressedCollection,
    CompressedQdrantClient,
    LabeledQueries,
)
from eigentrim.arrays import unit
from eigentrim.evaluation.metrics import ndcg
from eigentrim.stores.qdrant.connection import borrow
from eigentrim.stores.qdrant.point import Point
from eigentrim.stores.qdrant.points import Points

PEERS = {"script": "script", "script, gzip off": "tuned", "`QdrantClient.migrate`": "builtin"}
_SLOW_PEERS_VALUES = 320_000_000
UNINDEXED = models.OptimizersConfigDiff(indexing_threshold=0)


def connected(options, kind=QdrantClient, **more):
    shared = {"grpc_port": options.grpc_port, "timeout": 300, "check_compatibility": False}
    return kind(options.qdrant, **shared, **more)


def load(client, name, count, dim):
    """Unindexed, as are its copies then: indexing would take the same two cores from every side."""
    client.create_collection(
        name, models.VectorParams(size=dim, distance="Cosine"), optimizers_config=UNINDEXED
    )
    points, text = Points(borrow(client), name), "lorem ipsum " * 32
    for at, block in enumerate(synthetic_blocks(count, dim)):
        rows = enumerate(block, at * BLOCK)
        points.upsert(
            [
                Point(n, {"": v.tobytes()}, {"text": text, "n": n, "tags": ["a", "b"]})
                for n, v in rows
            ],
            None,
        )
    settle(client, name)


def settle(client, name):
    time.sleep(6)  # past a flush
    while client.get_collection(name).status == "yellow":
        time.sleep(1)


def migration(options):
    client, by_hand = connected(options), Path(__file__).with_name("by_hand.py")
    for count, dim in options.server_sizes:
        with scratch_names(client) as names:
            load(client, names("docs"), count, dim)
            source, target = (f"{options.qdrant}/collections/{names(n)}" for n in ("docs", "small"))
            size, k, peers = f"{count:,} × {dim}", dim // 6, {}
            for peer, kind in PEERS.items():
                if kind == "tuned" or count * dim <= _SLOW_PEERS_VALUES:
                    peers[peer] = process(
                        by_hand, kind, options.qdrant, names("docs"), names(kind), k
                    )
                    client.delete_collection(names(kind))
            copy = cli("migrate", source, target, "--k", k, "--no-reconcile")
            for peer, used in peers.items():
                yield {
                    **row("migrate, fit and copy", size, copy.seconds, peer, used.seconds),
                    "CPU ratio": used.cpu / copy.cpu,
                    "peak MB": round(copy.megabytes),
                }
            stages = {}
            client.delete_collection(names("small"))
            transform = options.scratch / "transform.json"
            cli("fit", source, "--k", k, "-o", transform)

            def note(stage, done, total, stages=stages):
                stages.setdefault(stage, time.perf_counter())

            docs = CompressedCollection.migrate(source, target, transform=transform, progress=note)
            copying = stages["Reconciling"] - stages["Copying"]
            script = peers["script, gzip off"].seconds
            yield row(
                "migrate, with its reconcile pass",
                size,
                copy.seconds + docs.pass_seconds,
                "script, gzip off",
                script,
            )
            yield row("reconcile pass", size, docs.pass_seconds, "our copy", copying)
            np.save(queries := options.scratch / "queries.npy", synthetic(5, dim))
            verify = cli("verify", source, target, "--keep", 0, "--queries", queries)
            yield {
                **row("`eigentrim verify`", size, verify.seconds, "our fit and copy", copy.seconds),
                "peak MB": round(verify.megabytes),
            }


def searching(options):
    count, dim, client = 50_000, 1536, connected(options, prefer_grpc=True)
    server, size = psutil.Process(options.server_pid), f"{count:,} × {dim}"
    queries = unit(next(synthetic_blocks(count, dim))[:1000] + 1.4 * synthetic(1000, dim, seed=1))
    labels, grades = LabeledQueries(queries[:500]), [{n: 1} for n in range(500, 1000)]
    with scratch_names(client) as names:
        load(client, names("docs"), count, dim)
        client.update_collection(
            names("docs"), optimizers_config=models.OptimizersConfigDiff(indexing_threshold=10_000)
        )
        CompressedCollection.migrate(
            (client, names("docs")), (client, names("small")), k=256, queries=labels
        )
        for name in ("docs", "small"):
            settle(client, names(name))
        wrapper, asked = CompressedQdrantClient(client), queries[500:].tolist()

        def measure(through, name, ef):
            requests = [
                models.QueryRequest(query=q, limit=10, params=models.SearchParams(hnsw_ef=ef))
                for q in asked
            ]
            before, replies = sum(server.cpu_times()[:2]), []
            for _ in range(4):
                replies = [
                    r
                    for at in range(0, len(asked), 50)
                    for r in through.query_batch_points(names(name), requests[at : at + 50])
                ]
            cpu = 1e6 * (sum(server.cpu_times()[:2]) - before) / (4 * len(asked))
            return cpu, 100 * ndcg(
                [[p.id for p in reply.points] for reply in replies], grades
            ).mean()

        cpu, score = measure(client, "docs", None)
        for ef in (None, 150, 256, 512):
            our_cpu, our_score = measure(wrapper, "small", ef)
            if our_score >= 0.99 * score:
                break
        yield {
            **row("search, server CPU", size, our_cpu, "uncompressed", cpu, "µs"),
            "nDCG@10": f"{our_score:.1f} against {score:.1f}",
        }
