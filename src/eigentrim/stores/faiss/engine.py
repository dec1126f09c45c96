"""A FAISS index over projected vectors, behind stages that project queries for other readers."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Self

import faiss
import numpy as np

from eigentrim.arrays import Floats, Ints, lengths
from eigentrim.stores.faiss import fastscan, scans
from eigentrim.stores.faiss.coder import FaissCoder, Geometry
from eigentrim.stores.faiss.lists import Codes, lists_of
from eigentrim.stores.faiss.scans import Scan
from eigentrim.transform import Transform


class Engine:
    """In memory, a code's id is its row. Vectors go in and come out with k dimensions."""

    def __init__(self, whole: Any, geometry: Geometry, transform: Transform) -> None:
        self._whole, self.geometry = whole, geometry
        self._euclid = transform.stored_metric == "euclid"
        self._inner = fastscan.decodable(faiss.downcast_index(whole.index))
        self.lists = lists_of(self._inner)
        self._coder = self._inner.index if hasattr(self._inner, "id_map") else self._inner
        self._all = scans.whole(self._inner)
        self._rotation: Floats | None = None
        if geometry.rotated:
            stage = faiss.downcast_VectorTransform(whole.chain.at(whole.chain.size() - 1))
            self._rotation = faiss.vector_to_array(stage.A).reshape(stage.d_out, stage.d_in).T
            self._offset = faiss.vector_to_array(stage.b)

    @classmethod
    def new(cls, coder: FaissCoder, transform: Transform) -> Self:
        inner, rotation = faiss.clone_index(coder.empty), coder.rotation
        if isinstance(inner, faiss.IndexIVFPQ) and inner.pq.nbits == 4:
            inner = fastscan.empty_like(inner, faiss.clone_index(inner.quantizer))
        whole = faiss.IndexPreTransform(
            inner if hasattr(inner, "nlist") else faiss.IndexIDMap(inner)
        )
        if rotation is not None:
            whole.prepend_transform(_linear(rotation, coder.geometry.offset(rotation.shape[1])))
        if transform.normalise:
            whole.prepend_transform(faiss.NormalizationTransform(transform.k))
        whole.prepend_transform(_linear(*transform.query_map))
        if transform.unit_input:
            whole.prepend_transform(faiss.NormalizationTransform(transform.input_dim))
        return cls(whole, coder.geometry, transform)

    def ask_with(self, transform: Transform) -> None:
        """Have the stages that other readers use project queries by this revision."""
        stage = faiss.downcast_VectorTransform(self._whole.chain.at(int(transform.unit_input)))
        _fill(stage, *transform.query_map)

    def write(self, sink: Callable[[bytes], int], labels: Ints | None) -> None:
        """With each row's label for its id. Through Python, so that a full disk is an OSError."""
        self._whole.ntotal = self._inner.ntotal
        with nullcontext() if labels is None else self.lists.named(labels):
            faiss.write_index(self._whole, faiss.PyCallbackIOWriter(sink))

    def encode(self, vectors: Floats) -> Codes:
        rows = vectors if self._rotation is None else vectors @ self._rotation
        if not len(rows):
            return np.zeros((0, self.lists.width), np.uint8)
        return self.geometry.encode(self._coder, rows)

    def decode(self, codes: Codes) -> Floats:
        vectors: Floats = self._coder.sa_decode(codes) / self.geometry.shrink
        return vectors if self._rotation is None else vectors @ self._rotation.T

    def as_ranked(self, codes: Codes) -> tuple[Floats, Floats]:
        """(n, k) and (n,): the index ranks by a query's product with the first, plus the second."""
        vectors = self._coder.sa_decode(codes) if len(codes) else np.zeros((0, self._coder.d))
        bias = lengths(vectors) ** 2 / -2 * (self._coder.metric_type == faiss.METRIC_L2)
        if self._rotation is not None:
            vectors, bias = vectors @ self._rotation.T, bias + vectors @ self._offset
        return vectors / self.geometry.shrink, bias / self.geometry.shrink

    def add(self, rows: Ints, vectors: Floats) -> None:
        self.lists.add(rows, self.encode(vectors))

    def probe(self, lists: int) -> None:
        self._inner.nprobe = lists
        self._all = scans.whole(self._inner)

    def among(self, rows: Ints, roomy: bool) -> Scan:
        """A search of these rows alone, which is valid until the next change."""
        return scans.among(self._inner, self.lists, rows, roomy)

    def search(self, queries: Floats, limit: int, among: Scan | None = None) -> tuple[Ints, Floats]:
        """Rows, padded with −1, and scores in the transform's stored metric."""
        if self._rotation is None:
            queries = np.ascontiguousarray(queries)
        else:
            queries = queries.dot(self._rotation)
            queries += self._offset
        scores, rows = (among or self._all).search(queries, limit)
        if line := self.geometry.cosine_from_distance:
            scores = np.minimum(np.maximum(line[0] - line[1] * scores, -1), 1)  # np.clip is slower
            scores = 2 - 2 * scores if self._euclid else scores
        return rows, np.sqrt(np.maximum(scores, 0)) if self._euclid else scores


def _linear(matrix: Floats, bias: Floats) -> Any:
    stage = faiss.LinearTransform(*matrix.shape, True)
    _fill(stage, matrix, bias)
    stage.is_trained = True
    return stage


def _fill(stage: Any, matrix: Floats, bias: Floats) -> None:
    faiss.copy_array_to_vector(matrix.T.ravel(), stage.A)
    faiss.copy_array_to_vector(bias, stage.b)
