"""The peers of a migration: by_hand.py (script | tuned | builtin) URL SOURCE TARGET K"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from qdrant_client import QdrantClient, models

PAGE, SAMPLE, WRITERS = 512, 20_000, 2


def pages(client, name, payloads):
    offset = None
    while True:
        points, offset = client.scroll(
            name, limit=PAGE, offset=offset, with_payload=payloads, with_vectors=True
        )
        yield points, np.array([point.vector for point in points], np.float32)
        if offset is None:
            return


def script(client, source, target, k):
    """What a careful engineer would write: a small sample, no indexing, background writes."""
    sample = np.vstack(
        [
            rows
            for _, (_, rows) in zip(
                range(SAMPLE // PAGE), pages(client, source, False), strict=False
            )
        ]
    )
    mean = sample.mean(axis=0)
    sample -= mean
    basis = np.ascontiguousarray(np.linalg.eigh(sample.T @ sample)[1][:, : -k - 1 : -1])
    loading = models.OptimizersConfigDiff(indexing_threshold=0)
    client.create_collection(
        target, models.VectorParams(size=k, distance="Cosine"), optimizers_config=loading
    )
    with ThreadPoolExecutor(WRITERS) as writers:
        writes = []
        for points, rows in pages(client, source, True):
            ids, payloads = [point.id for point in points], [point.payload for point in points]
            batch = models.Batch(
                ids=ids, vectors=((rows - mean) @ basis).tolist(), payloads=payloads
            )
            writes.append(writers.submit(client.upsert, target, batch))
        for write in writes:
            write.result()


def builtin(client, source, target, k):
    """`QdrantClient.migrate`, which keeps the size. It wants a second server, so this renames."""

    class Renamed:
        def __getattr__(self, method):
            def call(*args, **kwargs):
                if method == "get_collections":
                    return models.CollectionsResponse(collections=[])
                if "collection_name" in kwargs:
                    return getattr(client, method)(*args, **{**kwargs, "collection_name": target})
                return getattr(client, method)(target, *args[1:], **kwargs)

            return call

    from qdrant_client.migrate import migrate

    migrate(client, Renamed(), [source], batch_size=PAGE)


if __name__ == "__main__":
    kind, url, source, target, k = sys.argv[1:]
    # Few would think of it, but refusing gzip spares the server most of its work.
    channel = {"grpc.compression_enabled_algorithms_bitset": 1} if kind == "tuned" else {}
    client = QdrantClient(
        url, prefer_grpc=True, timeout=120, check_compatibility=False, grpc_options=channel
    )
    (builtin if kind == "builtin" else script)(client, source, target, int(k))
