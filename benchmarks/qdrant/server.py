"""A server on this machine, seen from outside: its collections, its files and its CPU time."""

import time
from pathlib import Path

import httpx
import numpy as np
from pydantic_core import to_json
from qdrant_client import QdrantClient, models

from eigentrim import CompressedQdrantClient, LabeledQueries

ONE_BIT = {"turbo": {"bits": "bits1", "always_ram": True}}
_ROUNDS, _TIMED = 7, 100


class Server:
    def __init__(self, options):
        self.url, self._pid, self._storage = options.url, options.pid, options.storage
        self.client = QdrantClient(self.url, check_compatibility=False, timeout=600)
        self._over_rest = CompressedQdrantClient(self.client)
        fast = {"prefer_grpc": True, "grpc_port": options.grpc_port, "check_compatibility": False}
        self._over_grpc = CompressedQdrantClient(QdrantClient(self.url, timeout=600, **fast))
        self._http = httpx.Client(base_url=f"{self.url}/collections/", timeout=600)

    def send(self, method, path, body=None):
        content = None if body is None else to_json(body)
        headers = {"content-type": "application/json"}
        reply = self._http.request(method, path, content=content, headers=headers)
        return reply.raise_for_status().json()["result"]

    def at(self, name):
        return f"{self.url}/collections/{name}"

    def create(self, name, settings, points, indexes=()):
        """Load first and index afterwards, with a threshold that small sets reach."""
        optimisers = {**settings.get("optimizers_config", {}), "indexing_threshold": 0}
        self.send("PUT", name, {**settings, "optimizers_config": optimisers})
        for field, schema in indexes:
            self.send(
                "PUT", f"{name}/index?wait=true", {"field_name": field, "field_schema": schema}
            )
        points = list(points)
        for at in range(0, len(points), 500):
            self.send("PUT", f"{name}/points?wait=true", {"points": points[at : at + 500]})
        self.send("PATCH", name, {"optimizers_config": {"indexing_threshold": 100}})
        self.indexed(name)

    def fill(self, name, documents, **vector):
        shape = {"size": documents.shape[1], "distance": "Cosine", **vector}
        points = ({"id": n, "vector": row} for n, row in enumerate(documents.tolist()))
        self.create(name, {"vectors": shape}, points)

    def indexed(self, name):
        calm = 0
        while calm < 4:
            time.sleep(0.25)
            info = self.send("GET", name)
            calm = calm + 1 if info["status"] == "green" else 0
        if info["indexed_vectors_count"] < 0.98 * info["points_count"]:
            raise RuntimeError(f"{name} has no index for some of its points")

    def totals(self, name):
        """The RAM and the disk of a whole collection, by the server's own report."""
        total = self.send("GET", f"{name}/memory")["total"]
        return _ram(total), total["disk_bytes"]

    def vectors_graph_and_ids(self, name):
        """RAM by the server's report, and disk by the blocks that its files really take."""
        report = self.send("GET", f"{name}/memory")
        parts = [v.get(p) for v in report["vectors"] for p in ("storage", "index", "quantized")]
        ram = sum(_ram(part) for part in (*parts, report["other"]["id_tracker"]) if part)
        segments = list((Path(self._storage) / "collections" / name).glob("*/segments/*"))
        patterns = ("vector_*/**/*", "id_tracker*")
        files = [f.stat() for s in segments for p in patterns for f in s.glob(p) if f.is_file()]
        return ram, sum(min(file.st_size, 512 * file.st_blocks) for file in files)

    def found(self, name, queries, params=None, limit=10):
        """One request a query, as an application sends them."""
        replies = (
            self._over_rest.query_points(name, query, search_params=params, limit=limit)
            for query in queries.tolist()
        )
        return [[point.id for point in reply.points] for reply in replies]

    def cpu_seconds(self):
        return time.clock_gettime((~self._pid << 3) | 2)  # Linux's clock for another process

    def query_micros(self, searches, queries):
        """By label, the server's time for a query over gRPC: sent alone, and in a batch.

        Each is the median over rounds that take turns, so that all meet the same noise.
        """
        client, queries = self._over_grpc, queries[:_TIMED].tolist()
        spent = {label: [] for label in searches}
        for _ in range(_ROUNDS):
            for label, (name, params) in searches.items():
                batch = [models.QueryRequest(query=query, params=params) for query in queries]
                times = [self.cpu_seconds()]
                for query in queries:
                    client.query_points(name, query, search_params=params, with_payload=False)
                times.append(self.cpu_seconds())
                client.query_batch_points(name, batch)
                spent[label].append(np.diff([*times, self.cpu_seconds()]) * 1e6 / len(queries))
        return {label: np.median(times, axis=0) for label, times in spent.items()}


def _ram(usage):
    return usage["ram_bytes"] + usage["expected_cache_bytes"]


def by_row(data, queries):
    """The labels, for a collection whose ids are the rows of its documents."""
    row_of = {name: row for row, name in enumerate(data.ids)}
    qrels = {
        query: {row_of[name]: grade for name, grade in grades.items() if name in row_of}
        for query, grades in queries.qrels.items()
    }
    return LabeledQueries(queries.vectors, qrels, queries.ids)
