"""A compressed collection in a FAISS folder, as its migration sees it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from eigentrim.ids import PointId
from eigentrim.stores.batch import Batch, Difference, same_payload
from eigentrim.stores.digests import unchanged
from eigentrim.stores.faiss.index import FaissIndex
from eigentrim.stores.faiss.spelling import Keys
from eigentrim.stores.state import State


class FaissTarget(FaissIndex):
    threads = 1
    id_order: str | None = None
    server = switch = None

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        self.acquire()
        try:
            yield
        finally:
            with self._access.writing():
                try:
                    if self._contents.unsaved and not self._unusable:  # the next writer cuts it off
                        self._load(self._contents.manifest)
                finally:
                    self._folder.unlock()

    def revising(self) -> AbstractContextManager[None]:
        return self.notes.locked()

    def checkpoint(self, state: State) -> None:
        self.state = state
        self._save(whole=state.phase != "copying")

    def in_use(self) -> str | None:
        return "it has been written to directly" if self.state.phase == "live" else None

    def differences(self, batch: Batch) -> list[Difference]:
        """Codes are lossy, so vectors are compared by the digests of those that were written."""
        with self._access:
            records = self._usable().records
            rows = records.find(Keys.of(batch.ids))
            payloads, digests = iter(records.payloads(rows[rows >= 0])), records.digests(rows)
        found, same = [], unchanged(batch.vectors, digests)
        for at, (point_id, row) in enumerate(zip(batch.ids, rows.tolist(), strict=True)):
            if row < 0:
                found.append(Difference("missing", point_id))
            elif not (same_payload(batch.payload(at), next(payloads)) and same[at]):
                found.append(Difference("payload" if same[at] else "vector", point_id))
        return found

    def ids(self) -> Iterator[list[PointId]]:
        records = self._usable().records
        return map(records.ids, records.pages(records.live()))
