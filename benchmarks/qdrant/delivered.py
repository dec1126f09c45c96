"""What `evaluate` reports and the planner simulates, against what the drop-in client gets."""

from benchmarks.common import scratch_names
from benchmarks.qdrant.server import by_row
from eigentrim import CompressedCollection
from eigentrim.stores.qdrant.storage import KINDS


def run(server, data):
    with scratch_names(server.client) as names:
        server.fill(
            source := names("source"), data.documents, hnsw_config={"full_scan_threshold": 1000}
        )
        for at, codec in enumerate(KINDS):
            how = {"k": 128, "codec": codec, "method": "spectemp"}
            name = names(str(at))
            with CompressedCollection.migrate(server.at(source), server.at(name), **how) as docs:
                server.indexed(name)
                reported = (
                    100 * docs.evaluate(by_row(data, data.test)).metrics["ndcg@10"].compressed
                )
            got = float(data.ndcg_of_rows(server.found(name, data.test.vectors)).mean())
            yield {"set": data.name, "codec": codec, "evaluate": reported, "drop-in client": got}
            server.client.delete_collection(name)
