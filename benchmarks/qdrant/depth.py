"""How deep to search: the share of an exact search's points found, on training queries."""

import numpy as np

from benchmarks.common import scratch_names
from benchmarks.qdrant.server import ONE_BIT
from eigentrim import fit
from eigentrim.stores.codecs import Codec
from eigentrim.stores.qdrant import searching


def run(server, data):
    transform = fit(data.documents, 256, queries=data.train.vectors)
    documents = transform.documents(data.documents)
    queries = transform.queries(data.train.vectors[:500]).tolist()

    def found(name, limit, params):
        searches = [{"query": query, "limit": limit, "params": params} for query in queries]
        replies = server.send("POST", f"{name}/points/query/batch", {"searches": searches})
        return [{point["id"] for point in reply["points"]} for reply in replies]

    for links in (16, 8):
        codec = searching.settled(Codec(name="tq4+turbo1", links=links), len(documents))
        twice = codec.model_copy(update={"beam": 2 * codec.beam, "oversampling": 8})
        graph = {"m": links, "full_scan_threshold": 10}
        with scratch_names(server.client) as names:
            vector = {"datatype": "turbo4", "on_disk": True, "quantization_config": ONE_BIT}
            server.fill(name := names("docs"), documents, hnsw_config=graph, **vector)
            exact = {limit: found(name, limit, {"exact": True}) for limit in (1, 3, 10, 100)}
            for label, rule in (
                ("Qdrant's defaults", None),
                ("ours", codec),
                ("twice ours", twice),
            ):
                row = {"set": data.name, "m": links, "depth": label}
                for limit, truth in exact.items():
                    started = server.cpu_seconds()
                    hits = found(name, limit, rule and searching.search_params(rule, None, limit))
                    micros = 1e6 * (server.cpu_seconds() - started) / len(queries)
                    share = np.mean([len(a & b) / limit for a, b in zip(hits, truth, strict=True)])
                    row[f"limit {limit}"] = f"{share:.3f}, {micros:.0f} µs"
                yield row
