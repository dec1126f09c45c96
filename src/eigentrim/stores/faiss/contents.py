"""What a folder holds, in memory: the index and the records, kept in step, loaded and saved.

The index file goes with the table's first frame. A small save appends a frame with its codes, and
both files are written anew only when many changes have gathered.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from eigentrim.arrays import Floats, Ints
from eigentrim.errors import InputError
from eigentrim.stores.codecs import Footprint
from eigentrim.stores.faiss import format1
from eigentrim.stores.faiss.engine import Engine
from eigentrim.stores.faiss.files import index_in
from eigentrim.stores.faiss.filters.selector import Selector
from eigentrim.stores.faiss.folder import FORMAT, Folder, Manifest
from eigentrim.stores.faiss.frames import LABEL_BYTES, Frame, frames
from eigentrim.stores.faiss.lists import Codes
from eigentrim.stores.faiss.log import Log, own
from eigentrim.stores.faiss.records import ROW_BYTES, Records, Status
from eigentrim.stores.faiss.spelling import Keys
from eigentrim.transform import Transform

_NO_ROWS, _NO_CODES = np.zeros(0, np.int64), np.zeros(0, np.uint8)
_MOST_FRAMES = 2000
"""Opening takes each frame apart."""
_FRAME_WEIGHT = 4
"""A frame's headers take about as much room as this many points."""
_MOST_CHANGED, _MOST_WASTED = 1 / 4, 1 / 3
"""As shares of the live points and bytes. Together they keep a folder under twice its live size."""
_SAVED_ROW_BYTES = 16
"""At most, for a row in the table file."""


class Contents:
    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder, self.manifest, self._labelling = folder, manifest, manifest.labelling
        logs = folder.opened(manifest.files)
        saved = logs[manifest.transform]
        self.transform = Transform.from_json(saved.view[:], f"the transform {saved.path}")
        self._index = logs[manifest.index]
        self._table = logs[manifest.table] if manifest.table else None
        later: list[Frame] = []
        if self._table is None:
            paths = [folder.path / file.name for file in manifest.records]
            self.records, self._labelling = format1.read(paths)
        else:
            first, *later = frames(self._table.view)
            self.records = Records(logs[manifest.records[0]])
            self.records.extend(first.columns)
        self._mapped = self.records.labels_are_rows and not later
        self._read_index()
        self._frames, self._changes = len(later), 0
        """Since the index file was written."""
        if later:
            self._replay(later)
        self._saved_rows, self._dropped = len(self.records.table), list[Ints]()
        self.zeros = self.records.having(Status.ZERO)
        self._selector = Selector(self.records, manifest.state.origin.vector)
        self.unsaved = False
        self.records.shed()

    def _read_index(self) -> None:
        whole = index_in(self._index.file, self._mapped)
        self.engine = Engine(whole, self.manifest.geometry, self.transform)
        if not self.records.labels_are_rows:
            labels, rows = self.engine.lists.all_rows(), self.records.having(Status.INDEXED)
            order = np.argsort(self.records.table["label"][rows])
            labels[labels.argsort()] = rows[order]
            self.engine.lists.rename(labels)

    def _replay(self, later: list[Frame]) -> None:
        records, lists, first = self.records, self.engine.lists, len(self.records.table)
        columns = zip(*(frame.columns for frame in later), strict=True)
        records.extend([np.concatenate(column) for column in columns])
        codes = np.concatenate([frame.codes for frame in later]).reshape(-1, lists.width)
        lists.add(records.having(Status.INDEXED, first), codes)
        self._changes = len(records.table) - first
        self._forget(np.concatenate([frame.dropped for frame in later]))

    def _forget(self, rows: Ints) -> None:
        self.engine.lists.remove(rows[self.records.table["status"][rows] == Status.INDEXED])
        self.records.drop(rows)
        self._changes += len(rows)

    def search(self, queries: Floats, limit: int, where: Any) -> tuple[Ints, Floats]:
        """Rows and scores, as many for each query as there are points to find."""
        indexed, zeros, scan = self.engine.lists.total, self.zeros, None
        if where is not None:
            indexed, zeros, scan = self._selector.selection(where, self.engine)
        if indexed and len(queries):
            rows, scores = self.engine.search(queries, min(limit, indexed), scan)
            if -1 in rows[:, -1].tolist():
                passing = self.rows(where)
                status = self.records.table["status"][passing]
                _complete(rows, scores, passing[status == Status.INDEXED])
        else:
            shape = len(queries), min(limit, indexed)
            rows, scores = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        if not len(zeros):
            return rows, scores
        euclid, zeros = self.transform.metric == "euclid", np.tile(zeros[:limit], (len(rows), 1))
        rows = np.hstack([rows, zeros])
        theirs: Floats = np.full(zeros.shape, 1.0 if euclid else 0.0)
        scores = np.hstack([scores, theirs])
        order = np.argsort(scores if euclid else -scores, kind="stable")[:, :limit]
        return np.take_along_axis(rows, order, 1), np.take_along_axis(scores, order, 1)

    def rows(self, where: Any) -> Ints:
        return self.records.live() if where is None else self._selector.rows(where)

    def write(
        self,
        keys: Keys,
        status: Ints,
        codes: Codes,
        digests: Sequence[int],
        payloads: Sequence[bytes],
    ) -> None:
        """`codes` are those of the indexed points."""
        self._prepare()
        old, kept = self.records.find(keys), np.full(len(status), -1)
        kept[old >= 0] = self.records.table["label"].take(old[old >= 0])
        labels, self._labelling = self._labelling.labels(keys.ids, kept.tolist())
        rows = self.records.add(keys, labels, status.tolist(), digests, payloads)
        self.engine.lists.add(rows[status == Status.INDEXED], codes)
        self.zeros = np.append(self.zeros, rows[status == Status.ZERO])
        self._changes += len(rows)
        self._drop(old[old >= 0])

    def set_payloads(self, keys: Keys, payloads: Sequence[bytes], keep_vectors: bool) -> None:
        rows = self.records.find(keys) if keep_vectors else np.full(len(payloads), -1)
        status = np.full(len(rows), Status.NO_VECTOR.value)
        held: Ints = np.flatnonzero(rows >= 0)
        found: Ints = rows[held]
        status[held] = self.records.table["status"].take(found)
        codes = self.engine.lists.get(rows[status == Status.INDEXED])
        self.write(keys, status, codes, self.records.digests(rows), payloads)

    def erase(self, keys: Keys) -> None:
        self._prepare()
        rows = np.unique(self.records.find(keys))
        self._drop(rows[rows >= 0])

    def _drop(self, rows: Ints) -> None:
        if not len(rows):
            return
        self._forget(rows)
        self._dropped.append(rows[rows < self._saved_rows])
        records = self.records
        self.zeros = self.zeros[records.table["status"][self.zeros] == Status.ZERO]
        wasted = records.dead_bytes + _SAVED_ROW_BYTES * (len(records.table) - records.count)
        live = records.live_bytes + records.count * (self.engine.lists.code_size + LABEL_BYTES)
        if wasted > _MOST_WASTED * live:
            self._compact()

    def _prepare(self) -> None:
        self._selector.forget_answers()
        if self._mapped:
            self._mapped = False
            self._read_index()
        if not self.unsaved and not all(
            log and own(log.path) for log in (self.records.log, self._table)
        ):
            self._compact()
        self.unsaved = True

    def _compact(self) -> None:
        """Move the live records to a new file, which counts from the next save on."""
        old, lists = self.records, self.engine.lists
        self.records, self._table = old.compacted(self._folder.new("records", "bin")), None
        renumbered = np.cumsum(old.table["status"] != Status.DELETED) - 1
        lists.rename(renumbered[lists.all_rows()])
        self.zeros, self._dropped, self._saved_rows = renumbered[self.zeros], [], 0
        self._selector = Selector(self.records, self.manifest.state.origin.vector)
        if old.log.path and all(old.log.path.name != f.name for f in self.manifest.records):
            with suppress(OSError):  # Windows keeps it while it is mapped, until a sweep
                old.log.path.unlink()

    @property
    def whole(self) -> bool:
        """Whether the index file that was saved holds exactly the points that are here."""
        return not (self._frames or self._changes)

    def write_index(self, sink: Callable[[bytes], int], transform: Transform) -> None:
        labels = None if self.records.labels_are_rows else self.records.table["label"]
        self.engine.ask_with(transform)
        self.engine.write(sink, labels)

    def save(self, whole: bool, **members: Any) -> None:
        """With `whole`, the index file will hold every point. `members` are the manifest's."""
        if self.manifest.format < FORMAT:
            self._prepare()
        weight = self._changes + _FRAME_WEIGHT * self._frames
        many = weight > _MOST_CHANGED * self.records.count or self._frames >= _MOST_FRAMES
        if (whole and not self.whole) or (self.unsaved and (many or self._table is None)):
            members["index"] = self._folder.finished(self._rewrite())
        elif self._table and (self._dropped or self._saved_rows < len(self.records.table)):
            first = self._saved_rows
            codes = self.engine.lists.get(self.records.having(Status.INDEXED, first))
            dropped = np.concatenate([_NO_ROWS, *self._dropped])
            self._table.append(Frame(self.records.columns(first), dropped, codes).pieces())
            self._frames += 1
        if self._table:
            members["table"] = self._folder.finished(self._table)
            members["records"] = (self._folder.finished(self.records.log),)
        members |= {"format": FORMAT, "labelling": self._labelling}
        manifest = self.manifest.model_copy(update=members)
        self._folder.publish(manifest, self.manifest)
        self.manifest, self.unsaved = manifest, False
        self._saved_rows, self._dropped = len(self.records.table), []

    def _rewrite(self) -> Log:
        self._index, self._table = (
            self._folder.new("index", "faiss"),
            self._folder.new("table", "bin"),
        )
        self.write_index(self._index.write, self.transform)
        self._table.append(Frame(self.records.columns(), _NO_ROWS, _NO_CODES).pieces())
        self._frames = self._changes = 0
        return self._index

    def footprint(self) -> Footprint:
        """It adds up to the saved files, less the payloads."""
        records, code = self.records, self.engine.lists.code_size
        each = LABEL_BYTES + (records.live_bytes - records.payload_bytes) / max(1, records.count)
        each += self._table.size / max(1, records.count) if self._table else 0
        points = records.count * (code + each) + records.payload_bytes
        fixed = max(0, self._folder.size(self.manifest) - round(points))
        resident = LABEL_BYTES + (0 if records.plain else ROW_BYTES)
        return Footprint(code=code, ids=each, resident=resident, fixed=fixed)

    def close(self) -> None:
        for log in filter(None, (self._index, self._table, self.records.log)):
            log.close()


def _complete(rows: Ints, scores: Floats, candidates: Ints) -> None:
    """FastScan never returns a code with the worst score that its tables can give."""
    for found, values in zip(rows, scores, strict=True):
        if not (count := np.count_nonzero(found >= 0)):
            raise InputError("a query is so long that its distances overflow float32")
        if count < len(found):
            found[count:] = np.setdiff1d(candidates, found[:count])[: len(found) - count]
            values[count:] = values[count - 1]
