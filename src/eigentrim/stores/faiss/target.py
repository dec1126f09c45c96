"""A compressed collection in a FAISS folder, as its migration sees it."""

from collections.abc import Iterator
from contextlib import contextmanager

from eigentrim.ids import PointId
from eigentrim.stores.batch import Batch, Difference, same_payload
from eigentrim.stores.digests import unchanged
from eigentrim.stores.faiss.index import FaissIndex
from eigentrim.stores.faiss.records import Status, digests_of
from eigentrim.stores.state import State


class FaissTarget(FaissIndex):
    threads = 1
    id_order: str | None = None
    server = switch = None

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        self._lock()
        try:
            yield
        finally:
            self._folder.unlock()

    def checkpoint(self, state: State) -> None:
        self.state = state
        self.save()

    def in_use(self) -> str | None:
        return "it has been written to directly" if self.state.phase == "live" else None

    def differences(self, batch: Batch) -> list[Difference]:
        """Codes are lossy, so vectors are compared by the digests of those that were written."""
        found, held = [], self._records.by_id(batch.ids)
        same = unchanged(batch.vectors, digests_of(held))
        for row, (point_id, record) in enumerate(zip(batch.ids, held, strict=True)):
            if record is None or record.status == Status.DELETED:
                found.append(Difference("missing", point_id))
            elif not same[row]:
                found.append(Difference("vector", point_id))
            elif not same_payload(batch.payload(row), record.members()):
                found.append(Difference("payload", point_id))
        return found

    def ids(self) -> Iterator[list[PointId]]:
        return self._records.ids()
