"""A FAISS index file as a source of vectors: flat, HNSW or IVF, with its own ids."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from eigentrim.arrays import Floats, Ints, block_rows, require_dim
from eigentrim.errors import InputError, warn
from eigentrim.readers.vectors import Block
from eigentrim.scores import Metric

_METRICS: dict[int, Metric] = {faiss.METRIC_INNER_PRODUCT: "dot", faiss.METRIC_L2: "euclid"}


def read_index(path: Path, mapped: bool) -> Any:
    try:
        return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC if mapped else 0)
    except (RuntimeError, MemoryError) as error:
        raise InputError(f"{path} is not a readable FAISS index, or is cut short") from error


def decodable(index: Any) -> Any:
    """FAISS leaves this pointer unset when it reads a FastScan index, and decoding would crash."""
    if isinstance(index, faiss.IndexIVFFastScan) and index.fine_quantizer is None:
        names = ("pq", "aq", "rabitq", "sq")
        index.fine_quantizer = next(getattr(index, name) for name in names if hasattr(index, name))
    return index


class IndexFile:
    def __init__(self, given: Any) -> None:
        """`given` is a path, or an index that is already in memory."""
        path = given if isinstance(given, Path) else "the index"
        index = read_index(given, mapped=True) if isinstance(given, Path) else given
        self._given = given.absolute() if isinstance(given, Path) else given
        self._whole = index  # it owns every part that is unwrapped below
        self.dim: int = index.d
        require_dim(self.dim, str(path))
        if index.metric_type not in _METRICS:
            raise InputError(f"{path}: only inner-product and L2 indexes can be compressed")
        self.metric = _METRICS[index.metric_type]
        self._stages: list[Any] = []
        self._id_map: Ints | None = None
        self._index = index = self._unwrap(index)
        self._list_ends: Ints | None = None
        if isinstance(index, faiss.IndexIVF):
            self._list_ends = np.cumsum([index.invlists.list_size(i) for i in range(index.nlist)])
        self.count = int(index.ntotal if self._list_ends is None else self._list_ends[-1])
        try:
            next(self.blocks(range(min(1, self.count))), None)
        except RuntimeError as error:
            raise InputError(
                f"{path}: the vectors of this {type(index).__name__} cannot be read back; "
                "export the original vectors to .npy"
            ) from error
        reduced = any(stage.d_out < stage.d_in for stage in self._stages)
        if reduced or not isinstance(index, faiss.IndexFlat | faiss.IndexIVFFlat):
            warn(
                f"{path} stores lossy codes ({type(index).__name__}), so its vectors are "
                "approximations; compress the original vectors if you still have them"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return IndexFile, (self._given,)

    def _unwrap(self, index: Any) -> Any:
        while True:
            index = faiss.downcast_index(index) if index is not self._whole else index
            if isinstance(index, faiss.IndexIDMap):
                self._id_map, index = faiss.vector_to_array(index.id_map), index.index
            elif isinstance(index, faiss.IndexPreTransform):
                for at in range(index.chain.size()):
                    self._stages.append(faiss.downcast_VectorTransform(index.chain.at(at)))
                    if isinstance(self._stages[-1], faiss.NormalizationTransform):
                        self.metric = "cosine"
                index = index.index
            elif isinstance(index, faiss.IndexHNSW):
                index = index.storage
            elif isinstance(index, faiss.IndexRefine):
                index = index.refine_index
            else:
                return decodable(index)

    def own_ids(self) -> Ints | None:
        if self._list_ends is None:
            return self._id_map
        lists = self._index.invlists
        parts = [
            faiss.rev_swig_ptr(lists.get_ids(at), size)
            for at in range(lists.nlist)
            if (size := lists.list_size(at))
        ]
        ids: Ints = np.concatenate([np.empty(0, np.int64), *parts])
        return ids if self._id_map is None else self._id_map[ids]

    def blocks(self, rows: Ints | range, payloads: bool = False) -> Iterator[Block]:
        step = block_rows(self.dim)
        for start in range(0, len(rows), step):
            chosen = np.asarray(rows[start : start + step], np.int64)
            vectors = self._vectors(chosen)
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
