"""A compressed collection in a FAISS folder, as its users see it."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, repeat
from typing import Any

import numpy as np
from pydantic_core import from_json

from eigentrim.arrays import Floats, Ints, Mask
from eigentrim.errors import InputError, StoreError
from eigentrim.ids import PointId, key_of
from eigentrim.stores.batch import Batch, Payload, ShardKey, payload_json
from eigentrim.stores.codecs import Footprint, require_half_range
from eigentrim.stores.digests import digests, unchanged
from eigentrim.stores.faiss.access import Access
from eigentrim.stores.faiss.codecs import CODECS
from eigentrim.stores.faiss.engine import Engine
from eigentrim.stores.faiss.folder import Folder, Manifest
from eigentrim.stores.faiss.records import (
    Record,
    Records,
    Status,
    digests_of,
    from_column,
    to_column,
)
from eigentrim.stores.protocols.searching import Hit
from eigentrim.transform import Transform


class FaissIndex:
    """Opens memory-mapped. The first write takes the folder's lock and loads the index."""

    filters: str | None = None

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder, self._access = folder, Access()
        self._unusable: str | None = None
        self._load(manifest)

    def _load(self, manifest: Manifest) -> None:
        folder = self._folder
        try:
            self.transform = Transform.load(folder.checked(manifest.transform))
            index = folder.checked(manifest.index)
            self._engine = Engine.read(index, True, manifest.geometry, self.transform)
            self._records = Records(
                [folder.checked(file) for file in manifest.records], manifest.next_label
            )
        except (FileNotFoundError, InputError, sqlite3.OperationalError) as error:
            if (newer := folder.manifest()) and newer != manifest:  # a writer saved meanwhile
                return self._load(newer)
            if isinstance(error, FileNotFoundError):
                raise InputError(f"{folder.path} is damaged: {error.filename} is missing") from None
            raise
        self._manifest, self.codec, self.state = manifest, manifest.codec, manifest.state
        self._count, self._bare = manifest.count, manifest.bare
        self._zeros = self._records.zeros()
        self._mapped, self._changed = True, False
        return None

    def search(
        self, queries: Floats, limit: int, where: Any = None, native: bool = False
    ) -> list[list[Hit]]:
        if where is not None:
            raise InputError("payload filters need a Qdrant collection; FAISS has none")
        one = len(queries) == 1 and queries.any()  # which floats serve faster than arrays do
        projected, scale = self.transform.project(queries[0] if one else queries)
        projected = projected.reshape(len(queries), self.transform.k)
        with self._access:
            self._require_usable()
            labels, scores = self._engine.search(projected, max(1, min(limit, self._count)))
            if self._zeros:
                labels, scores = self._with_zeros(labels, scores)
            real = labels >= 0
            ids, payloads = self._described(labels[real].tolist())
        mapped = (scores if native or one else scale.to_original(scores))[real].tolist()
        if one and not native:
            mapped = map(scale.one_to_original, mapped)
        # Hit(...) would run Python code for each hit, which costs more than finding it.
        hits = map(tuple.__new__, repeat(Hit), zip(ids, mapped, payloads, strict=False))
        return [list(hits)] if one else [list(islice(hits, n)) for n in real.sum(axis=1).tolist()]

    def _described(self, labels: list[int]) -> tuple[list[Any], Iterable[Any]]:
        if self._bare:
            return labels, iter(dict, None)
        rows = list(map(self._records.by_label(sorted(set(labels))).__getitem__, labels))
        ids = [from_column(i) if type(i) is bytes else i for _, i, _ in rows]
        return ids, [from_json(text) if text else {} for _, _, text in rows]

    def _with_zeros(self, labels: Ints, scores: Floats) -> tuple[Ints, Floats]:
        euclid, width = self.transform.metric == "euclid", labels.shape[1]
        zeros = np.tile(sorted(self._zeros)[:width], (len(labels), 1))
        labels = np.hstack([labels, zeros])
        scores = np.hstack([scores, np.full(zeros.shape, 1.0 if euclid else 0.0)])
        order = np.lexsort((scores if euclid else -scores, labels < 0))[:, :width]
        return np.take_along_axis(labels, order, 1), np.take_along_axis(scores, order, 1)

    def retrieve(
        self, ids: Sequence[PointId], shard_key: ShardKey = None, vectors: bool = True
    ) -> Batch:
        with self._access.writing():  # reading vectors back may build a map inside the index
            self._require_usable()
            records = [record for record in self._records.by_id(ids) if record and record.status]
            stored = np.zeros((len(records), self.transform.k), np.float32)
            if rows := [
                at for at, r in enumerate(records) if vectors and r.status == Status.INDEXED
            ]:
                stored[rows] = self._engine.vectors([records[at].label for at in rows])
        return Batch(
            [record.point_id for record in records],
            self.transform.restore(stored) if vectors else stored[:, :0],
            [record.members() for record in records],
            present=np.array([record.status != Status.NO_VECTOR for record in records], bool),
        )

    def existing(self, ids: Sequence[PointId]) -> list[PointId]:
        return [record.point_id for record in self._records.by_id(ids) if record and record.status]

    def holds(self, ids: Sequence[PointId], vectors: Floats) -> Mask:
        return unchanged(vectors, digests_of(self._records.by_id(ids)))

    def claim(self) -> None:
        with self._access.writing():
            self._lock()
            self.state = self.state.model_copy(update={"phase": "live"})

    def write(self, batch: Batch) -> None:
        vectors = self.transform.documents(batch.vectors, batch.ids)
        if self.codec.name == "fp16":
            require_half_range(vectors, batch.ids)
        payloads = [_stored_payload(batch.payload(row), i) for row, i in enumerate(batch.ids)]
        status = np.full(len(batch), Status.INDEXED.value)
        if self._engine.geometry.cosine_from_distance:
            status[~vectors.any(axis=1)] = Status.ZERO
        if batch.present is not None:
            status[~batch.present] = Status.NO_VECTOR
        keys = list(map(key_of, batch.ids))
        with self._changing():
            old = self._records.by_key(keys)
            labels = self._records.labels(batch.ids, keys, old)
            self._forget(list(old.values()))
            ids, signs = map(to_column, batch.ids), digests(batch.vectors)
            self._put(list(map(Record, labels, keys, ids, payloads, signs, status.tolist())))
            numbered, indexed = np.array(labels, np.int64), status == Status.INDEXED
            self._engine.add(numbered[indexed], vectors[indexed])
            self._zeros.update(numbered[status == Status.ZERO].tolist())
            self._count += len(batch)
            self._bare = self._bare and labels == batch.ids and not any(payloads)

    def erase(self, ids: Sequence[PointId], shard_key: ShardKey = None) -> None:
        with self._changing():
            old = list(self._records.by_key(list(map(key_of, ids))).values())
            self._forget(old)
            self._put(
                [record._replace(payload=None, status=Status.DELETED.value) for record in old]
            )

    def _forget(self, records: list[Record]) -> None:
        self._engine.remove([r.label for r in records if r.status == Status.INDEXED])
        self._zeros.difference_update(record.label for record in records)
        self._count -= sum(record.status != Status.DELETED for record in records)

    def _put(self, records: list[Record]) -> None:
        self._records.put(records, lambda: self._folder.new_path("records", "sqlite"))

    def count(self) -> int:
        return self._count

    def save(self) -> None:
        with self._access.writing():
            self._require_usable()
            if not self._changed and self.state == self._manifest.state:
                return
            with self._guarded():
                update = {
                    "count": self._count,
                    "next_label": self._records.next_label,
                    "bare": self._bare,
                }
                files: dict[str, Any] = {}
                if self._changed:
                    index = self._folder.new_path("index", "faiss")
                    self._engine.write(index)
                    known = {file.name: file for file in self._manifest.records}
                    sealed = (
                        known.get(p.name) or self._folder.finished(p) for p in self._records.seal()
                    )
                    files = {"index": self._folder.finished(index), "records": tuple(sealed)}
                manifest = self._manifest.model_copy(
                    update={**update, **files, "state": self.state}
                )
                self._folder.publish(manifest)
            self._manifest, self._changed = manifest, False

    def _lock(self) -> None:
        self._require_usable()
        if self._folder.locked:
            return
        self._folder.lock()
        if (newest := self._folder.manifest()) and newest != self._manifest:
            self._records.close()
            self._load(newest)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._access.writing():
            self._require_usable()
            if self._mapped or not self._folder.locked:
                self._lock()
                index = self._folder.path / self._manifest.index.name
                self._engine = Engine.read(index, False, self._manifest.geometry, self.transform)
                self._mapped = False
            with self._guarded():
                self._changed = True
                yield

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """A change that stops halfway must never be saved over the last good generation."""
        self._unusable = "a write to it failed; open it again to get what was last saved"
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._folder.sweep()
            raise StoreError(
                f"cannot write to {self._folder.path}: {error}; what was last saved is intact"
            ) from error
        self._unusable = None

    def _require_usable(self) -> None:
        if self._unusable:
            raise StoreError(f"{self._folder.path} cannot be used: {self._unusable}")

    def footprint(self) -> Footprint:
        return CODECS.footprint(self.codec, self.transform.input_dim, self.transform.k, self._count)

    def details(self) -> dict[str, Any]:
        paths = [self._folder.path / file.name for file in self._manifest.files]
        return {
            "store": "faiss",
            "index_file": str(paths[1]),
            "folder_bytes": sum(path.stat().st_size for path in paths if path.exists()),
        }

    def close(self) -> None:
        """Saves first, unless a migration has let go of the folder without saving."""
        with self._access.writing():
            try:
                if self._folder.locked and not self._unusable:
                    self.save()
            finally:
                self._unusable = "it is closed"
                self._records.close()
                self._folder.unlock()


def _stored_payload(payload: Payload, point_id: PointId) -> bytes | None:
    return text if payload and (text := payload_json(payload, point_id)) != b"{}" else None
