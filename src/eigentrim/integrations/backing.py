"""The collection behind a framework's store. Several stores may share one FAISS folder."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from eigentrim.collection import CompressedCollection
from eigentrim.errors import CheckFailed, InputError, StoreError, some
from eigentrim.ids import PointId
from eigentrim.integrations import making
from eigentrim.integrations.conditions import Condition
from eigentrim.migration.options import MigrateOptions
from eigentrim.stores.batch import unpacked
from eigentrim.stores.locations import open_destination
from eigentrim.stores.protocols.searching import Hit

Payload = dict[str, Any]

_AT_ONCE = 2048
_WAIT_SECONDS, _POLL_SECONDS = 30, 0.003


class Backing:
    def __init__(self, given: Any, autosave: bool, options: dict[str, Any]) -> None:
        """With the `options` of `migrate`, a missing collection is made by the first write."""
        if unknown := sorted(options.keys() - MigrateOptions.__optional_keys__):
            raise InputError(f"neither this store nor migrate has the option {some(unknown)}")
        self.autosave, self._options, self._writing = autosave, options, threading.RLock()
        self._opened = given if isinstance(given, CompressedCollection) else None
        self._target = given
        if not (self._opened is not None or options):
            self._opened = CompressedCollection.open(given)

    def current(self) -> CompressedCollection | None:
        """With what others have saved. None until the first write has made it."""
        if (opened := self._opened) is not None:
            opened.refresh()
            return opened
        with self._writing:
            with closing(open_destination(self._target)) as destination:
                exists = destination.open() is not None
            if exists and self._opened is None:
                self._opened = CompressedCollection.open(self._target)
        return self._opened

    @property
    def collection(self) -> CompressedCollection:
        if (collection := self.current()) is None:
            raise InputError(f"{self._target} is made by the first write of embeddings")
        return collection

    @contextmanager
    def changing(self) -> Iterator[CompressedCollection]:
        """No other writer comes between what is read and what is written in here."""
        with self._writing, self._recovering():
            collection = self.collection
            _patiently(collection.acquire)
            try:
                yield collection
            finally:
                if self.autosave:
                    collection.release()
            making.compress_if_due(collection, self._target, self._options)

    @contextmanager
    def _recovering(self) -> Iterator[None]:
        """A failed write ends a handle. If nothing else was unsaved, the next call opens anew."""
        try:
            yield
        except StoreError:
            if self.autosave and making.folder_of(self._target):
                self._opened = None
            raise

    def make_from(self, ids: Sequence[PointId], vectors: Any) -> bool:
        """Unless it exists. Says if these points are now in it, still without their payloads."""
        with self._writing:
            if self.current() is not None or not len(ids):
                return False
            return _patiently(lambda: making.make(self._target, ids, vectors, self._options))

    def upsert(self, ids: Sequence[PointId], vectors: Any, payloads: Sequence[Payload]) -> None:
        self.make_from(ids, vectors)
        with self.changing() as collection:
            collection.upsert(ids, vectors, payloads)

    def delete(self, where: Any) -> int:
        if self.current() is None:
            return 0
        with self.changing() as collection:
            collection.delete(ids := collection.ids(where))
        return len(ids)

    def search(self, vector: Any, limit: int, where: Any) -> list[Hit]:
        """Under Euclid a score is the squared distance, as in the frameworks' own FAISS stores."""
        if (collection := self.current()) is None or limit == 0:
            return []
        hits: list[Hit] = collection.search(vector, limit, filter=where)
        if collection.transform.metric == "euclid":
            return [hit._replace(score=hit.score**2) for hit in hits]
        return hits

    def points(self, where: Any) -> Iterator[tuple[PointId, Payload]]:
        if (collection := self.current()) is not None:
            ids = collection.ids(where)
            for at in range(0, len(ids), _AT_ONCE):
                found = collection.retrieve(ids[at : at + _AT_ONCE])
                yield from ((i, unpacked(found.payload(row))) for row, i in enumerate(found.ids))

    def passing(self, test: Callable[[PointId, Payload], bool], among: Any = None) -> Condition:
        """A filter for what no other can say. It reads every payload that passes `among`."""
        return {"must": [{"has_id": [i for i, payload in self.points(among) if test(i, payload)]}]}

    def embeddings(self, ids: Sequence[PointId]) -> list[list[float] | None]:
        """Stand-ins of the original size."""
        found = self.collection.retrieve(ids, vectors=True)
        held = found.with_vectors()
        return list(map(dict(zip(held.ids, held.vectors.tolist(), strict=True)).get, ids))

    def save(self) -> None:
        if self._opened is not None:
            self._opened.release()


def _patiently[T](write: Callable[[], T]) -> T:
    """Stores that save each change hold a folder only for moments."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(CheckFailed):
            return write()
        time.sleep(_POLL_SECONDS)
    return write()
