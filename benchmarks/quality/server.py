"""Qdrant's own quantisation beside the planner's choices, on a real server."""

from pathlib import Path

from qdrant_client import QdrantClient, models

from benchmarks.common import scratch_names
from eigentrim import CompressedCollection, plan


def indexed(data, options, name, client, **how):
    """Small sets fall under the indexing threshold, below which Qdrant builds no codes."""
    docs = CompressedCollection.migrate(
        data.documents, f"{options.qdrant}/collections/{name}", ids=data.ids, **how
    )
    optimisers = models.OptimizersConfigDiff(indexing_threshold=1, default_segment_number=1)
    hnsw = models.HnswConfigDiff(full_scan_threshold=10)
    client.update_collection(name, optimizers_config=optimisers, hnsw_config=hnsw)
    docs.verify(
        data.documents, ids=data.ids, queries=data.train.vectors[:1], keep=0
    )  # waits for the index
    return docs


def _stored(options, name, pattern, count):
    if options.storage is None:
        return None
    files = (Path(options.storage) / "collections" / name).glob(f"*/segments/*/{pattern}")
    return sum(file.stat().st_size for file in files) / count


def run(data, options):
    client, rows = QdrantClient(options.qdrant, check_compatibility=False, timeout=120), []
    settings = {
        f"{c} alone": {"k": data.dim, "method": "none", "codec": c}
        for c in ("sq8", "turbo4", "turbo1", "binary")
    }
    for size in (16, 32):
        made = plan(data.documents, ids=data.ids, queries=data.train, bytes=size, store="qdrant")
        settings[f"--bytes {size}"] = {"transform": made}
    for label, how in settings.items():
        with scratch_names(client) as names:
            docs = indexed(data, options, names("docs"), client, **how)
            info, count, made = docs.info(), len(data.ids), how.get("transform")
            rows.append(
                {
                    "setting": label,
                    "chose": made and f"{made.method}, k={made.k}, {made.codec.name}",
                    "nDCG@10": float(data.ndcg_in(docs).mean()),
                    "low": made and 100 * made.estimate.score.low,
                    "estimate": made and 100 * made.estimate.score.value,
                    "code": info["bytes_per_vector"],
                    "code on disk": _stored(
                        options, names("docs"), "vector_storage*/quantized.data", count
                    ),
                    "graph": info["footprint"]["graph"],
                    "graph on disk": _stored(options, names("docs"), "vector_index*/links*", count),
                    "originals": int(info["footprint"]["originals"]),
                    "originals on disk": _stored(
                        options, names("docs"), "vector_storage*/matrix.dat", count
                    ),
                }
            )
    return rows
