"""The planner's choices beside the uncompressed collection and Qdrant's own quantisation."""

import time

from qdrant_client import models

from benchmarks.common import scratch_names
from benchmarks.qdrant.server import ONE_BIT, by_row
from eigentrim import CompressedCollection, plan
from eigentrim.stores.codecs import Codec
from eigentrim.stores.qdrant import searching

_RESCORED = {"quantization": {"rescore": True, "oversampling": 4}}


def run(server, data):
    labels, count = by_row(data, data.train), len(data.ids)
    thin = searching.settled(Codec(name="tq4+turbo1", links=8), count)
    best = {"datatype": "turbo4", "hnsw_config": {"m": 8, "full_scan_threshold": 1000}}
    natives = {
        "uncompressed": ({}, None),
        "native 1-bit": ({"on_disk": True, "quantization_config": ONE_BIT}, _RESCORED),
        "native at its best": (
            {"on_disk": True, "quantization_config": ONE_BIT, **best},
            searching.search_params(thin, None, 10),
        ),
    }
    asked = {
        "labels": {"queries": labels},
        "no queries": {},
        "no queries, --method prefix": {"method": "prefix"},
    }
    with scratch_names(server.client) as names:
        searches, rows = {}, {}
        for label, (vector, params) in natives.items():
            server.fill(name := names(str(len(rows))), data.documents, **vector)
            searches[label], rows[label] = (name, params and models.SearchParams(**params)), {}
        source = server.at(searches["uncompressed"][0])
        for label, how in asked.items():
            started, name = time.process_time(), names(str(len(rows)))
            made = plan(source, **how)
            seconds = time.process_time() - started
            with CompressedCollection.migrate(source, server.at(name), transform=made) as docs:
                server.indexed(name)
                evaluated = docs.evaluate(by_row(data, data.test)).metrics["ndcg@10"].compressed
            searches[label] = name, None
            rows[label] = {
                "chose": f"{made.method}, {made.verdict.eigentrim.setting}",
                "evaluate": 100 * evaluated,
                "transform": round(made.verdict.eigentrim.bill.transform / count),
                "modelled CPU": made.verdict.eigentrim.bill.query_cpu,
                "verdict": made.verdict.take,
                "plan s": round(seconds),
            }
        micros = server.query_micros(searches, data.test.vectors)
        for label, (name, params) in searches.items():
            ram, disk = server.vectors_graph_and_ids(name)
            found = server.found(name, data.test.vectors, params)
            yield {
                "set": data.name,
                "setting": label,
                "nDCG@10": float(data.ndcg_of_rows(found).mean()),
                "RAM": round(ram / count),
                "disk": round(disk / count),
                "µs alone": round(micros[label][0]),
                "µs in a batch": round(micros[label][1]),
                **rows[label],
            }
