"""Reading the records of format 1: SQLite files, of which an earlier one shadows a later."""

import io
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from eigentrim.errors import InputError, StoreError
from eigentrim.stores.faiss.labelling import Labelling
from eigentrim.stores.faiss.log import Log
from eigentrim.stores.faiss.records import Records
from eigentrim.stores.faiss.spelling import Keys

_AT_ONCE = 2048
_QUERY = "SELECT id, label, status, digest, coalesce(payload, x'') FROM records"


def read(paths: Sequence[Path]) -> tuple[Records, Labelling]:
    try:
        records = Records(Log.new(None) if paths else Log(io.BytesIO(), None))
        return records, _copy(paths, records)
    except OSError as error:
        raise StoreError(
            f"cannot copy the records of {paths[0].parent}, which has format 1, to a temporary "
            f"file: {error}; set TMPDIR to a folder with room"
        ) from error


def _copy(paths: Sequence[Path], records: Records) -> Labelling:
    """Add the live points to `records`. The deleted ones only say which labels are used up."""
    labelling, counted, shadowed = Labelling(), list[int](), set[int]()
    for path in paths:
        uri = f"{path.as_uri()}?mode=ro&immutable=1"
        try:
            with closing(sqlite3.connect(uri, uri=True)) as db:
                cursor = db.execute(_QUERY)
                while rows := cursor.fetchmany(_AT_ONCE):
                    live = [row for row in rows if row[2] and row[1] not in shadowed]
                    if live:
                        ids, *others = zip(*live, strict=True)
                        # Integers beyond 64 bits were kept as blobs of digits.
                        keys = Keys.of([int(i) if type(i) is bytes else i for i in ids])
                        records.add(keys, *others)
                    labels = [row[1] for row in rows]
                    labelling = labelling.beside(labels)
                    given = np.array([row[1] for row in rows if row[0] != row[1]])
                    counted += [int(given.min()), int(given.max())] if len(given) else []
                    shadowed.update(labels if path != paths[-1] else ())
        except sqlite3.Error as error:
            raise InputError(f"{path} is damaged: {error}") from error
    span = (min(counted), max(counted) + 1) if counted else (0, 0)
    return Labelling(unused=labelling.unused, counted=span)
