"""How deep to search: the share of an exact search's points found, on training queries."""

import numpy as np

from benchmarks.common import scratch_names
from benchmarks.qdrant.server import ONE_BIT
from eigentrim import fit

_DEPTHS = ((64, 32), (100, 40), (100, 100), (128, 128), (200, 100), (200, 200), (400, 400))
"""`hnsw_ef`, and the candidates that are rescored."""


def run(server, data):
    transform = fit(data.documents, 256, queries=data.train.vectors)
    documents = transform.documents(data.documents)
    queries = transform.queries(data.train.vectors[:600]).tolist()

    def found(name, limit, params):
        searches = [{"query": query, "limit": limit, "params": params} for query in queries]
        replies = server.send("POST", f"{name}/points/query/batch", {"searches": searches})
        return [[point["id"] for point in reply["points"]] for reply in replies]

    for links in (16, 8):
        graph = {"m": links, "full_scan_threshold": 10}
        with scratch_names(server.client) as names:
            vector = {"datatype": "turbo4", "on_disk": True, "quantization_config": ONE_BIT}
            server.fill(name := names("docs"), documents, hnsw_config=graph, **vector)
            exact = found(name, 100, {"exact": True})
            for ef, candidates in _DEPTHS:
                codes = {"rescore": True, "oversampling": max(1, candidates / 100)}
                started = server.cpu_seconds()
                hits = found(name, min(candidates, 100), {"hnsw_ef": ef, "quantization": codes})
                micros = 1e6 * (server.cpu_seconds() - started) / len(queries)
                row = {"set": data.name, "m": links, "hnsw_ef": ef, "candidates": candidates}
                for top in (1, 3, 10, 100):
                    shared = [
                        len({*a[:top]} & {*b[:top]}) for a, b in zip(hits, exact, strict=True)
                    ]
                    row[f"top {top}"] = f"{np.mean(shared) / top:.3f}"
                yield row | {"µs": round(micros)}
