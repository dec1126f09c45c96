"""A FAISS index file as a source of vectors: flat, HNSW or IVF, with its own ids."""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from eigentrim.arrays import Floats, Ints, block_rows, require_dim
from eigentrim.errors import InputError, warn
from eigentrim.readers import scratch
from eigentrim.readers.text import opened
from eigentrim.readers.vectors import Block, Choose
from eigentrim.scores import Metric
from eigentrim.stores.faiss import fastscan

_METRICS: dict[int, Metric] = {faiss.METRIC_INNER_PRODUCT: "dot", faiss.METRIC_L2: "euclid"}
_UNDO_TOLERANCE = 1e-3


class IndexFile:
    def __init__(self, given: Any) -> None:
        """`given` is a path, or an index that is already in memory."""
        self._name = path = given if isinstance(given, Path) else "the index"
        self._given = given.absolute() if isinstance(given, Path) else given
        self._stamp = self._stamp_now()
        self._mapping: mmap.mmap | None = None
        index = self._read(given) if isinstance(given, Path) else given
        self._whole = index  # it owns every part that is unwrapped below
        if not isinstance(index, faiss.Index) or index.metric_type not in _METRICS:
            raise InputError(
                f"{path}: only indexes of float vectors, by inner product or L2, can be compressed"
            )
        self.dim: int = index.d
        require_dim(self.dim, str(path))
        self.metric = _METRICS[index.metric_type]
        self._stages: list[Any] = []
        self._id_map: Ints | None = None
        self._index = index = self._unwrap(index)
        self._list_ends: Ints | None = None
        if isinstance(index, faiss.IndexIVF):
            if index.invlists is None:
                raise self._unreadable("it was saved without its lists")
            self._list_ends = np.cumsum([index.invlists.list_size(i) for i in range(index.nlist)])
        self.count = int(index.ntotal if self._list_ends is None else self._list_ends[-1])
        if fastscan.misdecodes(index) or not self._reads_back():
            raise self._unreadable(
                f"the vectors of this {type(index).__name__} cannot be read back"
            )
        reduced = any(stage.d_out < stage.d_in for stage in self._stages)
        if reduced or not isinstance(index, faiss.IndexFlat | faiss.IndexIVFFlat):
            warn(
                f"{path} stores lossy codes ({type(index).__name__}), so its vectors are "
                "approximations; compress the original vectors if you still have them"
            )

    def _read(self, path: Path) -> Any:
        """Maps a private copy: saving over a file that is mapped would kill the process."""
        try:
            with opened(path) as file, scratch.copied(file, self) as copy:
                self._mapping = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
            self._require_unchanged()
            self._bytes = data = np.frombuffer(self._mapping, np.uint8)
            reader = faiss.ZeroCopyIOReader(faiss.swig_ptr(data), data.size)
            binary = data[:2].tobytes() == b"IB"
            return None if binary else faiss.read_index(reader, faiss.IO_FLAG_READ_ONLY)
        except InputError:
            raise
        except (RuntimeError, MemoryError, ValueError) as error:
            raise InputError(
                f"{path} is not a readable FAISS index; it may be cut short, or lack its .ivfdata"
            ) from error

    def _require_unchanged(self) -> None:
        if self._stamp_now() != self._stamp:
            raise InputError(f"{self._name} changed while it was being read; use a copy")

    def _reads_back(self) -> bool:
        try:
            next(self.blocks(range(min(1, self.count))), None)
            return _can_be_undone(self._stages)
        except RuntimeError:
            return False

    def _unreadable(self, cause: str) -> InputError:
        return InputError(f"{self._name}: {cause}; export the original vectors to .npy")

    def _stamp_now(self) -> tuple[int, int] | None:
        return scratch.stamp_of(self._given) if isinstance(self._given, Path) else None

    def __reduce__(self) -> tuple[Any, ...]:
        if self._stamp is None:
            return IndexFile, (self._given,)
        return scratch.reopened, (IndexFile, self._stamp, self._given)

    def _unwrap(self, index: Any) -> Any:
        while True:
            index = faiss.downcast_index(index)
            if isinstance(index, faiss.IndexIDMap):
                self._id_map, index = faiss.vector_to_array(index.id_map), index.index
            elif isinstance(index, faiss.IndexPreTransform):
                for at in range(index.chain.size()):
                    self._stages.append(faiss.downcast_VectorTransform(index.chain.at(at)))
                    if isinstance(self._stages[-1], faiss.NormalizationTransform):
                        self.metric = "cosine"
                index = index.index
            elif isinstance(index, faiss.IndexHNSW | faiss.IndexNSG):
                index = index.storage
            elif isinstance(index, faiss.IndexRefine):
                index = index.refine_index
            else:
                return fastscan.decodable(index)

    def own_ids(self, choose: Choose) -> Ints | None:
        if self._list_ends is None:
            return self._id_map
        lists = self._index.invlists
        parts = [
            faiss.rev_swig_ptr(lists.get_ids(at), size)
            for at in range(lists.nlist)
            if (size := lists.list_size(at))
        ]
        ids: Ints = np.concatenate([np.empty(0, np.int64), *parts])
        if self._id_map is None:
            return ids
        if not np.array_equal(np.sort(ids), np.arange(len(self._id_map))):
            raise self._unreadable("removing vectors has put its id map out of step with its lists")
        return self._id_map[ids]

    def blocks(self, rows: Ints | range, payloads: bool = False) -> Iterator[Block]:
        step = block_rows(self.dim)
        for start in range(0, len(rows), step):
            self._require_unchanged()
            chosen = np.asarray(rows[start : start + step], np.int64)
            vectors = self._vectors(chosen)
            if self._mapping and hasattr(mmap, "MADV_DONTNEED"):
                self._mapping.madvise(mmap.MADV_DONTNEED)  # the pages just read leave memory
            for stage in reversed(self._stages):
                vectors = stage.reverse_transform(vectors)
            yield Block(chosen, vectors)

    def _vectors(self, rows: Ints) -> Floats:
        if self._list_ends is None:
            return self._index.reconstruct_batch(rows)  # type: ignore[no-any-return]
        out = np.empty((len(rows), self._index.d), np.float32)
        lists = np.searchsorted(self._list_ends, rows, side="right")
        offsets = rows - np.concatenate([[0], self._list_ends])[lists]
        for row, at, offset in zip(out, lists.tolist(), offsets.tolist(), strict=True):
            self._index.reconstruct_from_offset(at, offset, faiss.swig_ptr(row))
        return out


def _can_be_undone(stages: list[Any]) -> bool:
    """FAISS takes any linear stage from a file for a rotation, and never undoes normalising."""
    shifted = False
    for stage in stages:
        if isinstance(stage, faiss.NormalizationTransform):
            if shifted:
                return False
            continue
        rows = stage.reverse_transform(np.random.default_rng(0).random((2, stage.d_out), "f4"))
        again = stage.reverse_transform(stage.apply(rows))
        if np.abs(again - rows).max() > _UNDO_TOLERANCE * np.abs(rows).max():
            return False
        shifted = shifted or stage.apply(np.zeros_like(rows)).any()
    return True
