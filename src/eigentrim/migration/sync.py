"""`sync`: make some points of the target what they are in the source."""

from collections.abc import Sequence
from typing import Any

from eigentrim.ids import PointId, key_of
from eigentrim.stores.batch import Batch, ShardKey, same_payload
from eigentrim.stores.protocols.searching import Index
from eigentrim.stores.protocols.sources import Source

_ROUNDS = 50
_AT_ONCE = 1000


def sync(source: Source, target: Index, ids: Sequence[PointId], shard_key: ShardKey = None) -> None:
    """Read, write or delete, then read again, and repeat for whatever changed meanwhile.

    The last to finish of any number of concurrent calls has therefore written the newest state.
    Ids that never come to rest are left to the next pass.
    """
    for at in range(0, len(ids), _AT_ONCE):
        _sync_some(source, target, ids[at : at + _AT_ONCE], shard_key)


def _sync_some(source: Source, target: Index, ids: Sequence[PointId], shard_key: ShardKey) -> None:
    batches = list(source.fetch(ids, shard_key, full=True))
    for _ in range(_ROUNDS):
        written = _by_key(batches)
        for batch in map(Batch.copyable, batches):
            if len(batch):
                target.write(batch)
        if gone := [point_id for point_id in ids if key_of(point_id) not in written]:
            target.erase(gone, shard_key)
        batches = list(source.fetch(ids, shard_key, full=True))
        now = _by_key(batches)
        changed = {key for key in map(key_of, ids) if not _same(written.get(key), now.get(key))}
        if not changed:
            return
        ids = [point_id for point_id in ids if key_of(point_id) in changed]
        rows = ([row for row, i in enumerate(b.ids) if key_of(i) in changed] for b in batches)
        batches = list(map(Batch.take, batches, rows, strict=True))


def _by_key(batches: list[Batch]) -> dict[str, tuple[Any, ...]]:
    return {
        key_of(point_id): (
            batch.payload(row),
            batch.has_vector(row) and batch.vectors[row].tobytes(),
            batch.others and batch.others[row],
        )
        for batch in batches
        for row, point_id in enumerate(batch.ids)
    }


def _same(a: tuple[Any, ...] | None, b: tuple[Any, ...] | None) -> bool:
    if a is None or b is None:
        return a is b
    return a[1:] == b[1:] and same_payload(a[0], b[0])
