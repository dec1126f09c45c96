"""Opening a source for a target that exists, whose witnesses show how the source was read."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from eigentrim.errors import InputError, warn
from eigentrim.ids import PointId, key_of
from eigentrim.readers.roles import NO_COLUMN
from eigentrim.stores.digests import unchanged
from eigentrim.stores.locations import open_source
from eigentrim.stores.protocols.sources import Source
from eigentrim.stores.state import Origin

_ASKED = 4
"""Of the witnesses; each may cost a row group."""


def reopen_source(location: Any, origin_of: Callable[[], Origin | None], **reading: Any) -> Source:
    """As `open_source`, but by row numbers, or with every shard, if the target was made so."""
    path = Path(location).expanduser() if isinstance(location, str | Path) else None
    there = path and os.path.exists(path)  # noqa: PTH110 (a URL may be too long for a path)
    origin = origin_of() if there and not str(path).endswith(".npy") else None
    if path is None or origin is None or origin.collection:
        return open_source(location, **reading)
    usual: Source | InputError
    try:
        usual = open_source(location, **reading)
        if _is_origin(usual, origin):
            return usual
    except InputError as error:
        usual = error
    numbered = all(isinstance(i, int) and i < origin.count for i, _ in origin.witnesses)
    free = numbered and reading.get("ids") is None and not reading.get("id_column")
    for whole, by_row in product(sorted({False, path.is_dir()}), sorted({False, free})):
        how = {**reading, "id_column": NO_COLUMN} if by_row else reading
        with suppress(InputError):
            source = open_source(path / "*" if whole else path, **how) if whole or by_row else None
            if source and _is_origin(source, origin):
                ways = ["every shard"] * whole
                ways += ["row numbers for ids, and no documents saved beside it"] * by_row
                warn(
                    f"{location} is read as the target was made: with {' and '.join(ways)}; "
                    "to read it in the usual way, choose another target"
                )
                return source
    if isinstance(usual, InputError):
        raise usual
    return usual


def _is_origin(source: Source, origin: Origin) -> bool:
    asked = origin.witnesses[:: len(origin.witnesses) // _ASKED + 1]
    return source.count == origin.count and witnessed(source, asked) == len(asked)


def witnessed(source: Source, witnesses: Sequence[tuple[PointId, int]]) -> int:
    """How many of the points that were sampled at the start are still in this source, unchanged."""
    expected = {key_of(point_id): digest for point_id, digest in witnesses}
    return sum(
        int(unchanged(batch.vectors, [expected[key_of(i)] for i in batch.ids]).sum())
        for batch in source.fetch([point_id for point_id, _ in witnesses])
    )
