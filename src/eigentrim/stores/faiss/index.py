"""A compressed collection in a FAISS folder, as its users see it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import Any

import numpy as np

from eigentrim.arrays import Floats, Ints, Mask
from eigentrim.errors import CheckFailed, InputError, StoreError
from eigentrim.ids import PointId
from eigentrim.stores.arrivals import Arrivals
from eigentrim.stores.batch import Batch, Payload, ShardKey, payload_json
from eigentrim.stores.codecs import Footprint, require_half_range
from eigentrim.stores.digests import digests, unchanged
from eigentrim.stores.faiss.access import Access
from eigentrim.stores.faiss.contents import Contents
from eigentrim.stores.faiss.export import export
from eigentrim.stores.faiss.folder import FORMAT, Folder, Manifest
from eigentrim.stores.faiss.notes import FolderNotes
from eigentrim.stores.faiss.records import Status
from eigentrim.stores.faiss.spelling import Keys
from eigentrim.stores.protocols.searching import Hit, Neighbours
from eigentrim.stores.protocols.tuning import Ranking, Stored
from eigentrim.transform import Transform, revision

_FAILED = "a write to it failed; open it again to get what was last saved"
FOLLOW_SECONDS = 1.0
"""How often a handle that is in use looks for a new revision."""


class FaissIndex:
    """The first write takes the folder's lock, and catches up with what others have saved."""

    filters: str | None = "qdrant"

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder, self._access = folder, Access()
        self._unusable: str | None = None
        self._seen = b""
        self.notes, self._arrivals = FolderNotes(folder.path), Arrivals()
        self._load(manifest)

    def _load(self, manifest: Manifest) -> None:
        while True:
            try:
                self._contents = Contents(self._folder, manifest)
                break
            except (FileNotFoundError, InputError) as error:
                if (newer := self._folder.manifest()) and newer != manifest:
                    manifest = newer  # a writer has saved meanwhile, and removed a file
                elif isinstance(error, FileNotFoundError):
                    raise InputError(
                        f"{self._folder.path} is damaged: {error.filename} is missing"
                    ) from None
                else:
                    raise
        self.transform = self.migrated = self._contents.transform
        self.codec, self.state = manifest.codec, manifest.state
        self._stamp: object = None
        self.follow()

    def follow(self) -> None:
        self._follow_at = time.monotonic() + FOLLOW_SECONDS
        with self._access:
            if (stamp := self.notes.stamp(revision.NOTE)) != self._stamp:
                text = self.notes.read(revision.NOTE)
                self.transform = revision.revised(self.migrated, text, self._folder.path)
                self._stamp = stamp

    def _keep_up(self, now: bool = False) -> None:
        if now or time.monotonic() > self._follow_at:
            with suppress(InputError, OSError):  # the revision that it has is still right
                self.follow()

    def search(
        self, queries: Floats, limit: int, where: Any = None, native: bool = False
    ) -> list[list[Hit]]:
        self._keep_up()
        with self._access:
            rows, scores = self._find(queries, limit, where, native)
            records, width, rows = self._contents.records, rows.shape[1], rows.ravel()
            ids, payloads = records.ids(rows), records.payloads(rows)
        if not isinstance(scores, list):
            scores = scores.ravel().tolist()
        # Hit(...) would run Python code for each hit, which costs more than finding it.
        hits = list(map(tuple.__new__, repeat(Hit), zip(ids, scores, payloads, strict=True)))
        if len(queries) == 1:
            return [hits]
        return [hits[at * width : at * width + width] for at in range(len(queries))]

    def nearest(
        self, queries: Floats, limit: int, where: Any = None, native: bool = False
    ) -> Neighbours:
        self._keep_up()
        with self._access:
            rows, scores = self._find(queries, limit, where, native)
            ids = self._contents.records.id_array(rows)
        return Neighbours(ids, np.asarray(scores, np.float32).reshape(ids.shape))

    def _find(self, queries: Floats, limit: int, where: Any, native: bool) -> tuple[Ints, Any]:
        """Rows, and scores: a matrix, or for one query perhaps a list."""
        contents = self._usable()
        one = len(queries) == 1 and queries.any()  # which floats serve faster than arrays do
        projected, scale = self.transform.project(queries[0] if one else queries)
        rows, scores = contents.search(projected[None] if one else projected, limit, where)
        if native:
            return rows, scores
        if one:
            return rows, list(map(scale.one_to_original, scores[0].tolist()))
        return rows, scale.to_original(scores)

    def tried(
        self, transform: Transform, queries: Floats, limit: int, alone: bool = False
    ) -> list[Ranking]:
        with self._access:
            rows, scores = self._usable().search(transform.queries(queries), limit, None)
            return list(
                map(Ranking, map(self._contents.records.ids, rows), scores.tolist(), strict=True)
            )

    def stored(self, ids: Sequence[PointId]) -> Stored:
        with self._access:
            records, engine = self._usable().records, self._contents.engine
            rows = records.find(Keys.of(ids))
            rows = rows[rows >= 0]
            rows = rows[records.table["status"][rows] == Status.INDEXED]
            return Stored(records.ids(rows), *engine.as_ranked(engine.lists.get(rows)))

    def arrived(self, vectors: Floats) -> None:
        if self._contents.manifest.pending is None:
            self._arrivals.add(self.migrated, vectors)

    def note_arrivals(self) -> None:
        self._arrivals.save(self.notes, self.migrated, now=True)

    def matching(self, where: Any = None) -> list[PointId]:
        with self._access:
            return self._usable().records.ids(self._contents.rows(where))

    def labels(self) -> dict[int, PointId]:
        with self._access:
            records = self._usable().records
            rows = records.live()
            return dict(zip(records.table["label"][rows].tolist(), records.ids(rows), strict=True))

    def retrieve(
        self, ids: Sequence[PointId], shard_key: ShardKey = None, vectors: bool = True
    ) -> Batch:
        with self._access:
            records, engine = self._usable().records, self._contents.engine
            rows = records.find(Keys.of(ids))
            rows = rows[rows >= 0]
            status = records.table["status"][rows]
            stored = np.zeros((len(rows), self.transform.k if vectors else 0), np.float32)
            if vectors and (indexed := status == Status.INDEXED).any():
                stored[indexed] = engine.decode(engine.lists.get(rows[indexed]))
            found, payloads = records.ids(rows), records.payloads(rows)
        restored = self.transform.restore(stored) if vectors else stored
        return Batch(found, restored, payloads, present=status != Status.NO_VECTOR)

    def existing(self, ids: Sequence[PointId]) -> list[PointId]:
        with self._access:
            records = self._usable().records
            rows = records.find(Keys.of(ids))
            return records.ids(rows[rows >= 0])

    def holds(self, ids: Sequence[PointId], vectors: Floats) -> Mask:
        with self._access:
            records = self._usable().records
            return unchanged(vectors, records.digests(records.find(Keys.of(ids))))

    def claim(self) -> None:
        with self._access.writing():
            self._lock()
            self.state = self.state.model_copy(update={"phase": "live"})

    def write(self, batch: Batch) -> None:
        if not len(batch):
            return
        vectors = self.transform.documents(batch.vectors, batch.ids)
        if self.codec.name == "fp16":
            require_half_range(vectors, batch.ids)
        payloads = [_stored_payload(batch.payload(row), i) for row, i in enumerate(batch.ids)]
        status, engine = np.full(len(batch), Status.INDEXED.value), self._usable().engine
        if engine.geometry.cosine_from_distance:
            status[~vectors.any(axis=1)] = Status.ZERO
        if batch.present is not None:
            status[~batch.present] = Status.NO_VECTOR
        codes = engine.encode(vectors[status == Status.INDEXED])
        keys = Keys.of(batch.ids)
        with self._changing() as contents:
            contents.write(keys, status, codes, digests(batch.vectors), payloads)

    def set_payloads(
        self, ids: Sequence[PointId], payloads: Sequence[Payload], keep_vectors: bool
    ) -> None:
        keys, texts = Keys.of(ids), list(map(_stored_payload, payloads, ids, strict=True))
        self.claim()
        with self._changing() as contents:
            contents.set_payloads(keys, texts, keep_vectors)

    def erase(self, ids: Sequence[PointId], shard_key: ShardKey = None) -> None:
        keys = Keys.of(ids)
        with self._changing() as contents:
            contents.erase(keys)

    def count(self) -> int:
        return self._contents.records.count

    def save(self) -> None:
        """Also brings a folder of an older format up to date, if it may."""
        with self._access.writing():
            if self._usable().manifest.format < FORMAT and not self._folder.locked:
                with suppress(CheckFailed, StoreError):
                    self._lock()
                if self._folder.locked:
                    with self._changing() as contents:
                        contents.save(False, state=self.state)
                    self._folder.unlock()
            self._save(whole=False)

    def _save(self, whole: bool) -> None:
        with self._access.writing():
            contents = self._usable()
            changed = contents.unsaved or self.state != contents.manifest.state
            if changed or (whole and not contents.whole):
                with self._guarded():
                    contents.save(whole, state=self.state)
            self._arrivals.save(self.notes, self.migrated)

    def acquire(self) -> None:
        with self._access.writing():
            self._lock()

    def release(self) -> None:
        with self._access.writing():
            if self._folder.locked:
                self._save(whole=False)
                self._folder.unlock()

    def refresh(self) -> None:
        self._keep_up(now=True)
        if (head := self._folder.head()) != self._seen:
            with self._access.writing():
                if not (self._folder.locked or self._unusable):
                    self._catch_up()
                self._seen = head

    def _catch_up(self) -> None:
        if (newest := self._folder.manifest()) and newest != self._contents.manifest:
            self._load(newest)

    def _lock(self) -> None:
        self._usable()
        if self._folder.locked:
            return
        with self._folder.writing():
            self._folder.lock()
            self._folder.sweep()
            self._catch_up()

    @contextmanager
    def _changing(self) -> Iterator[Contents]:
        with self._access.writing():
            self._lock()
            with self._guarded():
                yield self._contents

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """A change that stops halfway must never be saved, nor keep the next writer out."""
        with self._folder.writing():
            try:
                yield
            except BaseException:
                self._unusable = _FAILED
                self._contents.close()
                raise

    def _usable(self) -> Contents:
        if self._unusable:
            raise StoreError(f"{self._folder.path} cannot be used: {self._unusable}")
        return self._contents

    def footprint(self) -> Footprint:
        return self._contents.footprint()

    def details(self) -> dict[str, Any]:
        with self._access.writing():
            if self._folder.locked and not self._unusable and not self._contents.unsaved:
                self._save(whole=True)
            contents = self._usable() if self._unusable == _FAILED else self._contents
            index = self._folder.path / contents.manifest.index.name
            if not (contents.whole and index.exists() and self.transform is self.migrated):
                index = export(contents, self._folder.path, self.transform)
            size = self._folder.size(contents.manifest)
        return {"store": "faiss", "index_file": str(index), "folder_bytes": size}

    def close(self) -> None:
        """Saves first, unless a migration has let go of the folder without saving."""
        with self._access.writing():
            try:
                if self._folder.locked and not self._unusable:
                    self._save(whole=False)
                if not (self._unusable or self._contents.unsaved):
                    self.note_arrivals()
            finally:
                self._unusable = self._unusable or "it is closed"
                self._contents.close()
                self._folder.unlock()


def _stored_payload(payload: Payload, point_id: PointId) -> bytes:
    return text if payload and (text := payload_json(payload, point_id)) != b"{}" else b""
