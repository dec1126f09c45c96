"""Checking what a user upserts, and keeping what they did not mention."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eigentrim.arrays import as_floats
from eigentrim.errors import InputError
from eigentrim.ids import as_ids, key_of, require_distinct
from eigentrim.stores.batch import Batch, Payload, ShardKey, as_json_values
from eigentrim.stores.protocols.searching import Index


def upsert(
    index: Index,
    ids: Iterable[Any],
    vectors: Any,
    payloads: Sequence[dict[str, Any] | None] | None,
    shard_key: ShardKey,
) -> None:
    listed, rows = as_ids(ids), as_floats(vectors, "vectors")
    rows = np.atleast_2d(rows) if rows.size else rows.reshape(0, index.transform.input_dim)
    for name, count in (
        ("vectors", len(rows)),
        ("payloads", len(listed if payloads is None else payloads)),
    ):
        if count != len(listed):
            raise InputError(f"there are {len(listed):,} ids for {count:,} {name}")
    require_distinct(listed, "the upsert")
    index.transform.check(rows, listed)
    given = [] if payloads is None else list(payloads)
    if not all(payload is None or isinstance(payload, dict) for payload in given):
        raise InputError("each payload must be a dict, or None")
    kept: list[Payload] = [as_json_values(p or {}, i) for p, i in zip(given, listed, strict=False)]
    if not listed:
        return
    index.claim()  # first, since another writer may have saved what is about to be read
    old = index.retrieve(listed, shard_key, vectors=False)
    row_of = {key_of(point_id): row for row, point_id in enumerate(old.ids)}
    places = [row_of.get(key_of(point_id)) for point_id in listed]
    if payloads is None:
        kept = [{} if row is None else old.payload(row) for row in places]
    others = [old.others[row] if old.others and row is not None else {} for row in places]
    index.write(Batch(listed, rows, kept, others, shard_key=shard_key))
    index.arrived(rows)
