"""A FAISS index over projected vectors, behind stages that project queries for other readers."""

from pathlib import Path
from typing import Any, Self

import faiss
import numpy as np

from eigentrim.arrays import Floats, Ints
from eigentrim.stores.faiss import fastscan
from eigentrim.stores.faiss.codecs import FaissCoder, Geometry
from eigentrim.stores.faiss.files import read_index
from eigentrim.transform import Transform

_NUDGE = np.float32(1e-20)
"""FastScan finds nothing for a query of exactly zero."""


class Engine:
    """Labels are FAISS's int64 ids. Vectors go in and come out with k dimensions."""

    def __init__(self, whole: Any, geometry: Geometry, transform: Transform) -> None:
        self._whole, self.geometry, self._transform = whole, geometry, transform
        self._inner = fastscan.decodable(faiss.downcast_index(whole.index))
        self._lists: int = getattr(self._inner, "nlist", 0)
        self._rotation: Floats | None = None
        if geometry.rotated:
            stage = faiss.downcast_VectorTransform(whole.chain.at(whole.chain.size() - 1))
            self._rotation = faiss.vector_to_array(stage.A).reshape(stage.d_out, stage.d_in).T

    @classmethod
    def new(cls, coder: FaissCoder, transform: Transform) -> Self:
        inner, rotation = faiss.clone_index(coder.empty), coder.rotation
        if coder.codec.name == "fastscan":
            inner = fastscan.from_product(inner)
        whole = faiss.IndexPreTransform(
            inner if hasattr(inner, "nlist") else faiss.IndexIDMap(inner)
        )
        if rotation is not None:
            whole.prepend_transform(_linear(rotation, np.zeros(rotation.shape[1], np.float32)))
        if transform.normalise:
            whole.prepend_transform(faiss.NormalizationTransform(transform.k))
        whole.prepend_transform(
            _linear(transform.matrix, -transform.query_centre @ transform.matrix)
        )
        if transform.unit_input:
            whole.prepend_transform(faiss.NormalizationTransform(transform.input_dim))
        return cls(whole, coder.geometry, transform)

    @classmethod
    def read(cls, path: Path, mapped: bool, geometry: Geometry, transform: Transform) -> Self:
        return cls(read_index(path, mapped), geometry, transform)

    def write(self, path: Path) -> None:
        self._forget_positions()
        self._whole.ntotal = self._inner.ntotal
        with path.open("wb") as file:  # through Python, so that a full disk is an OSError
            faiss.write_index(self._whole, faiss.PyCallbackIOWriter(file.write))

    def add(self, labels: Ints, vectors: Floats) -> None:
        self._forget_positions()
        if len(labels):
            self._inner.add_with_ids(self._rotate(vectors) * self.geometry.shrink, labels)

    def remove(self, labels: list[int]) -> None:
        self._forget_positions()
        if labels and isinstance(self._inner, faiss.IndexIVFFastScan):
            fastscan.remove(self._inner, np.array(labels, np.int64))
        elif labels:
            self._inner.remove_ids(np.array(labels, np.int64))

    def search(self, queries: Floats, limit: int) -> tuple[Ints, Floats]:
        """Labels, padded with −1, and scores in the transform's stored metric."""
        inner, queries = self._inner, self._rotate(queries)
        scores, labels = inner.search(queries, limit)
        if self._lists and -1 in labels[:, -1].tolist():  # the lists that were probed held too few
            short, everywhere = labels[:, -1] < 0, faiss.SearchParametersIVF(nprobe=self._lists)
            again = queries[short] + _NUDGE
            scores[short], labels[short] = inner.search(again, limit, params=everywhere)
        euclid = self._transform.stored_metric == "euclid"
        if line := self.geometry.cosine_from_distance:
            scores = np.minimum(np.maximum(line[0] - line[1] * scores, -1), 1)  # np.clip is slower
            scores = 2 - 2 * scores if euclid else scores
        return labels, np.sqrt(np.maximum(scores, 0)) if euclid else scores

    def vectors(self, labels: list[int]) -> Floats:
        if not self._lists:
            held = faiss.rev_swig_ptr(self._inner.id_map.data(), self._inner.ntotal)
            rows = np.flatnonzero(np.isin(held, labels))
            row_of = dict(zip(held[rows].tolist(), rows.tolist(), strict=True))
            codes = self._inner.index.reconstruct_batch([row_of[label] for label in labels])
        else:
            self._inner.set_direct_map_type(faiss.DirectMap.Hashtable)
            codes = np.stack([self._inner.reconstruct(label) for label in labels])
        vectors: Floats = codes / self.geometry.shrink
        return vectors if self._rotation is None else vectors @ self._rotation.T

    def _forget_positions(self) -> None:
        """The map that `vectors` builds would slow writes down, and be saved with the codes."""
        if self._lists:
            self._inner.set_direct_map_type(faiss.DirectMap.NoMap)

    def _rotate(self, vectors: Floats) -> Floats:
        return vectors if self._rotation is None else vectors @ self._rotation


def _linear(matrix: Floats, bias: Floats) -> Any:
    stage = faiss.LinearTransform(*matrix.shape, True)
    faiss.copy_array_to_vector(matrix.T.ravel(), stage.A)
    faiss.copy_array_to_vector(bias, stage.b)
    stage.is_trained = True
    return stage
