"""Having a target's codes and graph built, so that what is measured is what will serve."""

import time

from qdrant_client import models

from eigentrim.errors import CheckFailed
from eigentrim.stores.qdrant.index import QdrantIndex

_INDEXING_SECONDS = 24 * 3600
_UNINDEXED_SHARE = 0.02
_START_SECONDS = 0.15


def await_index(index: QdrantIndex) -> None:
    """Qdrant searches a segment under its indexing threshold as plain floats, until the day that
    it grows past it. So the threshold is lowered for a while; what is built then stays."""
    if index.connection.embedded:
        return
    _await_green(index)
    config, info = index.info.config, index.info
    stored = index.layout.configured[index.layout.stored]
    kilobytes = (info.points_count or 0) * index.transform.k / 2048  # at four bits a value, or more
    usual = config.optimizer_config.indexing_threshold
    lowered = max(1, int(_UNINDEXED_SHARE * kilobytes / max(info.segments_count, 1)))
    has_graph = 8 * kilobytes > (
        getattr(stored.hnsw_config, "full_scan_threshold", None)
        or config.hnsw_config.full_scan_threshold
    )
    alone = len(index.layout.configured) <= 2 and not index.layout.sparse and not index.layout.full
    built = alone and (info.indexed_vectors_count or 0) >= (1 - _UNINDEXED_SHARE) * (
        info.points_count or 0
    )
    if built or not (stored.quantization_config or has_graph) or 0 < (usual or 0) <= lowered:
        return
    try:
        _set_threshold(index, lowered)
        _await_green(index)
    finally:
        _set_threshold(index, 10_000 if usual is None else usual)
    _await_green(index)


def _set_threshold(index: QdrantIndex, kilobytes: int | None) -> None:
    index.update(optimizers_config=models.OptimizersConfigDiff(indexing_threshold=kilobytes))


def _await_green(index: QdrantIndex) -> None:
    deadline, calm = time.monotonic() + _INDEXING_SECONDS, 0
    while True:
        index.refresh()
        status = index.info.status
        if status == models.CollectionStatus.RED or time.monotonic() > deadline:
            cause = index.connection.say(str(index.info.optimizer_status))
            raise CheckFailed(f"{index.name!r} is not indexed: {cause}")
        if status == models.CollectionStatus.GREY:  # optimisation waits for any update
            _set_threshold(index, None)
        if (calm := calm + 1 if status == models.CollectionStatus.GREEN else 0) == 2:
            return
        time.sleep(_START_SECONDS)  # an optimiser takes a moment to start
